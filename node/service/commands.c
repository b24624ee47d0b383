#include "node/service/commands.h"

#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/log/log.h"
#include "node/node.h"
#include "node/service/lifecycle.h"
#include "node/service/names.h"

#include <inttypes.h>

struct command {
    struct service *service;
    const char *parameter;
    struct command_result *result;
};

#define ANSWER(command, ...)                                                                       \
    (snprintf((command)->result->text, sizeof(command)->result->text, __VA_ARGS__),                \
     (command)->result->text)

static const char *answer_handle(const struct command *command, uint32_t handle)
{
    return handle ? ANSWER(command, ":%08x", handle) : NULL;
}

/* The first word, as ":hex" or ".name"; 0 for anything else. */
static uint32_t target_of(const struct command *command)
{
    const char *text = command->parameter;
    struct address address = {0};
    if (text[0] == ':' || text[0] == '.')
        route_parse(text, strcspn(text, " "), &address);
    return address.handle;
}

static const char *second_word(const struct command *command)
{
    const char *space = strchr(command->parameter, ' ');
    return space ? space + 1 : "";
}

static const char *give_name(const struct command *command, uint32_t handle)
{
    struct error err;
    const char *name = command->parameter;
    if (name[0] != '.')
        fail(&err, "'%s' is not a local name: it must start with a dot", name);
    else if (names_register(name, strcspn(name, " "), handle, &err) == 0)
        return name + 1;
    log_warning(command->service, "%s", err.text);
    return NULL;
}

static const char *run_reg(const struct command *command)
{
    uint32_t own = service_handle(command->service);
    return *command->parameter ? give_name(command, own) : answer_handle(command, own);
}

static const char *run_name(const struct command *command)
{
    return give_name(command, target_of(&(struct command){.parameter = second_word(command)}));
}

static const char *run_query(const struct command *command)
{
    return answer_handle(command, command->parameter[0] == '.' ? target_of(command) : 0);
}

static const char *run_exit(const struct command *command)
{
    service_end(service_handle(command->service), "the service has exited");
    return NULL;
}

static const char *run_kill(const struct command *command)
{
    service_end(target_of(command), "the service was killed");
    return NULL;
}

static const char *run_launch(const struct command *command)
{
    struct error err;
    uint32_t handle = service_launch(command->parameter, &err);
    if (!handle)
        log_error(command->service, "cannot launch '%s': %s", command->parameter, err.text);
    return answer_handle(command, handle);
}

static const char *run_getenv(const struct command *command)
{
    return config_getenv(command->parameter);
}

static const char *run_setenv(const struct command *command)
{
    struct error err;
    char *key = must_copy(command->parameter, strcspn(command->parameter, " "));
    if (config_setenv(key, second_word(command), &err) != 0)
        log_warning(command->service, "%s", err.text);
    free(key);
    return NULL;
}

static const char *run_starttime(const struct command *command)
{
    return ANSWER(command, "%" PRIu64, clock_start_time());
}

static const char *run_abort(const struct command *command)
{
    node_abort(0);
    return NULL;
}

static const char *run_monitor(const struct command *command)
{
    if (!*command->parameter)
        return answer_handle(command, service_exit_monitor());
    service_set_exit_monitor(target_of(command));
    return NULL;
}

static const char *run_stat(const struct command *command)
{
    struct service *service = command->service;
    const char *what = command->parameter;
    double turn_s = (double)task_lap_so_far_ns() / NS_PER_S;
    if (strcmp(what, "mqlen") == 0)
        return ANSWER(command, "%zu", mailbox_length(&service->mailbox));
    if (strcmp(what, "message") == 0)
        return ANSWER(command, "%" PRIu64, RELAXED_LOAD(&service->stats.messages));
    if (strcmp(what, "cpu") == 0)
        return ANSWER(command, "%f",
                      (double)RELAXED_LOAD(&service->stats.cpu_ns) / NS_PER_S + turn_s);
    if (strcmp(what, "time") == 0)
        return ANSWER(command, "%f", turn_s);
    if (strcmp(what, "endless") == 0)
        return atomic_fetch_and(&service->state, ~SERVICE_ENDLESS) & SERVICE_ENDLESS ? "1" : "0";
    return "";
}

static const char *run_logon(const struct command *command)
{
    observe_set_message_log(target_of(command), true);
    return NULL;
}

static const char *run_logoff(const struct command *command)
{
    observe_set_message_log(target_of(command), false);
    return NULL;
}

static const char *run_signal(const struct command *command)
{
    struct service *target = handle_pin(target_of(command));
    if (!target)
        return NULL;
    if (target->module->signal && service_is(target, SERVICE_STARTED))
        target->module->signal(target, (int)strtol(second_word(command), NULL, 0));
    handle_unpin();
    return NULL;
}

static const struct {
    const char *name;
    const char *(*run)(const struct command *command);
} commands[] = {
    {"STAT", run_stat},           {"REG", run_reg},       {"NAME", run_name},
    {"QUERY", run_query},         {"EXIT", run_exit},     {"KILL", run_kill},
    {"LAUNCH", run_launch},       {"GETENV", run_getenv}, {"SETENV", run_setenv},
    {"STARTTIME", run_starttime}, {"ABORT", run_abort},   {"MONITOR", run_monitor},
    {"LOGON", run_logon},         {"LOGOFF", run_logoff}, {"SIGNAL", run_signal},
};

const char *command_run(struct service *service, const char *name, const char *parameter,
                        struct command_result *result)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].run(&(struct command){service, parameter ? parameter : "", result});
    }
    return NULL;
}
