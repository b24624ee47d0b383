/* The log's settings, and the service named ".logger": ours, or the user's `logservice`. */
#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/log/output.h"
#include "node/lua/launch.h"
#include "node/node.h"
#include "node/service/module.h"
#include "node/service/names.h"

#include <unistd.h>

#define LOGGER_NAME ".logger"
/* A Lua logger's start may wait for services that the boot has yet to launch, or for ever. */
#define LOGGER_START_NS NS_PER_S
#define EXIT_FLUSH_NS NS_PER_S

static bool logger_is_ours(void)
{
    return strcmp(config_text("logservice"), "logger") == 0;
}

/* A program with a logger of its own may have had these keys first, and may keep them. */
static int check_level(const char *value, struct error *err)
{
    if (log_level_named(value) >= 0 || !logger_is_ours())
        return 0;
    return fail(err, "it must be \"debug\", \"info\", \"warning\" or \"error\"");
}

static int check_format(const char *value, struct error *err)
{
    if (strcmp(value, "text") == 0 || strcmp(value, "json") == 0 || !logger_is_ours())
        return 0;
    return fail(err, "it must be \"text\" or \"json\"");
}

static int check_service(const char *value, struct error *err)
{
    if (strcmp(value, "snlua") != 0 || config_text("logger"))
        return 0;
    return fail(err, "set logger to the name of the Lua service");
}

const struct config_key log_config_keys[] = {
    {.name = "logger",
     .help = "The log file; without it, stdout. With a `logservice`, that service's argument."},
    {.name = "logger_level",
     .fallback = "info",
     .check = check_level,
     .is_common_word = true,
     .help = "The lowest level that is logged: debug, info, warning or error."},
    {.name = "logger_format",
     .fallback = "text",
     .check = check_format,
     .is_common_word = true,
     .help = "text, or json for one object a line."},
    {.name = "logger_rotate",
     .kind = CONFIG_BYTES,
     .fallback = "0",
     .help = "The size at which the log file is rotated; 0 for never."},
    {.name = "logger_keep",
     .kind = CONFIG_INTEGER,
     .fallback = "10",
     .lowest = 1,
     .highest = 1000,
     .help = "How many rotated log files are kept."},
    {.name = "logservice",
     .fallback = "logger",
     .check = check_service,
     .help = "The C service that gets the log's lines; snlua for the Lua service in `logger`."},
    {.name = "logpath", .help = "The folder for the files of the console's `logon`."},
    {0}};

/* ---- Ours */

static void handle_message(struct service *service, struct message *message)
{
    message = message_detach(message);
    if (message->type == PTYPE_TEXT)
        log_relay(service, message->source, message->data, message->size);
    else if (message->type == PTYPE_SYSTEM)
        log_reopen();
    if (message->flags & MESSAGE_CALL)
        route_fail(service_handle(service), message->source, message->session,
                   "the logger takes text, and answers no calls");
    message_free(message);
}

static int start_logger(struct service *service, const char *arguments, struct error *err)
{
    service->handler = handle_message;
    return 0;
}

const struct module logger_module = {.name = "logger", .start = start_logger};

/* ---- The user's */

static _Atomic enum {
    STARTING,
    STARTED,
    FAILED
} lua_logger;

static void lua_logger_done(void *context, uint32_t handle, const char *cause)
{
    if (!handle)
        node_fail("the logger %s did not start: %s", config_text("logger"),
                  cause ? cause : "it exited");
    lua_logger = handle ? STARTED : FAILED;
}

static uint32_t launch_users_logger(struct error *err)
{
    const char *service = config_text("logservice"), *argument = config_text("logger");
    char *line = argument ? must_format("%s %s", service, argument) : must_strdup(service);
    uint32_t handle;
    if (strcmp(service, "snlua") == 0) {
        fail(err, "%s", line);
        handle = host_launch(line, lua_logger_done, NULL);
    } else {
        lua_logger = STARTED;
        handle = service_launch(line, err);
    }
    free(line);
    return handle;
}

/* For a C module that calls exit(), and so passes over the node's own stop. */
static void flush_at_exit(void)
{
    log_flush(clock_now_ns() + EXIT_FLUSH_NS);
}

int log_start(struct error *err)
{
    log_begin_queueing();
    atexit(flush_at_exit);
    if (logger_is_ours() && !module_is_on_path("logger")) {
        uint32_t handle = log_to_file(err) == 0 ? service_launch("logger", err) : 0;
        return handle ? names_register(LOGGER_NAME, strlen(LOGGER_NAME), handle, err) : -1;
    }

    struct error cause;
    uint32_t handle = launch_users_logger(&cause);
    if (!handle) {
        log_to_stderr();
        return fail(err, "the logger did not start: %s", cause.text);
    }
    /* This fails for one that has ended already, and then its lines go to stderr. */
    names_register(LOGGER_NAME, strlen(LOGGER_NAME), handle, &cause);
    for (uint64_t end_ns = clock_now_ns() + LOGGER_START_NS;
         lua_logger == STARTING && clock_now_ns() < end_ns;)
        usleep(100);
    log_to_service(handle);
    return lua_logger == FAILED ? fail(err, "the logger did not start") : 0;
}
