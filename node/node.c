/* Starting a node. */
#include "node/node.h"

#include "node/config/config.h"
#include "node/log/log.h"
#include "node/lua/launch.h"
#include "node/lua/runtime.h"
#include "node/sched/scheduler.h"
#include "node/socket/socket.h"
#include "node/stop.h"

#include <pthread.h>
#include <sodium.h>
#include <uv.h>

const struct config_key node_config_keys[] = {
    {.name = "thread",
     .kind = CONFIG_INTEGER,
     .lowest = 1,
     .highest = SCHEDULER_MAX_WORKERS / 2,
     .help = "The number of workers. By default, the CPUs that the process may use."},
    {.name = "start", .fallback = "main", .help = "The first service, with its arguments."},
    {.name = "bootstrap",
     .fallback = "snlua bootstrap",
     .help = "The service that starts the node's own services and then `start`."},
    {.name = "max_message",
     .kind = CONFIG_BYTES,
     .fallback = "256MiB",
     .lowest = 1024,
     .highest = INT32_MAX,
     .help = "The largest message."},
    {.name = "mailbox_limit",
     .kind = CONFIG_BYTES,
     .fallback = "512MiB",
     .lowest = 1 << 20,
     .highest = INT64_C(64) << 30,
     .help = "What a mailbox may hold before sends to it raise."},
    {.name = "call_timeout",
     .kind = CONFIG_SECONDS,
     .help = "Seconds after which every call fails. By default, none."},
    {.name = "shutdown_timeout",
     .kind = CONFIG_SECONDS,
     .fallback = "10",
     .help = "Seconds that shutdown hooks may take together."},
    {.name = "virtual_time",
     .kind = CONFIG_BOOLEAN,
     .help = "For tests: the clock skips to the next timer when the node is idle."},
    {.name = "profile", .fallback = "true", .help = "Has no effect: statistics are always on."},
    {0},
};

static uint64_t incarnation;

static void choose_incarnation(void)
{
    while (incarnation == 0)
        randombytes_buf(&incarnation, sizeof incarnation);
}

uint64_t node_incarnation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_incarnation);
    return incarnation;
}

static void start_workers(void)
{
    char text[16];
    unsigned cpus = MIN_OF(uv_available_parallelism(), SCHEDULER_MAX_WORKERS / 2);
    snprintf(text, sizeof text, "%u", cpus);
    config_default("thread", text);
    unsigned threads = (unsigned)config_integer("thread");
    pools_configure(MIN_OF(threads, cpus));
    scheduler_set_virtual_time(config_boolean("virtual_time"));
    scheduler_start(&(struct scheduler_options){.cores = MIN_OF(threads, cpus),
                                                .threads = threads,
                                                .overrun = turn_overrun,
                                                .signalled = turn_signalled});
}

static void bootstrap_done(void *context, uint32_t handle, const char *failure)
{
    if (failure)
        node_fail("%s", failure);
}

static void launch_bootstrap(void)
{
    struct error err;
    const char *line = config_text("bootstrap");
    if (strncmp(line, "snlua ", strlen("snlua ")) == 0)
        host_launch(line, bootstrap_done, NULL);
    else if (!service_launch(line, &err))
        node_fail("%s", err.text);
}

void node_run(void)
{
    handle_init();
    handle_set_node((uint32_t)config_integer("harbor"));
    route_init(config_bytes("max_message"), config_bytes("mailbox_limit"));
    send_configure(config_duration_ns("call_timeout"));
    loader_configure();
    search_configure();
    vm_configure();
    start_workers();
    stop_watch_signals();
    sockets_start();
    struct error err;
    if (log_start(&err) == 0)
        launch_bootstrap();
    else
        node_fail("%s", err.text);
    stop_when_asked();
}
