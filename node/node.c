#include "node/node.h"

#include "node/config/config.h"
#include "node/daemon.h"
#include "node/log/log.h"
#include "node/lua/launch.h"
#include "node/lua/runtime.h"
#include "node/sched/loop.h"
#include "node/sched/scheduler.h"
#include "node/service/c_service.h"
#include "node/service/names.h"
#include "node/service/pressure.h"
#include "node/socket/socket.h"

#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdarg.h>
#include <unistd.h>

/* For each of the steps that follow the programs' own hooks. */
#define GRACE_NS NS_PER_S
/* `timeout` and `make` signal both the process and its group, which is one request. */
#define ECHO_NS (50 * NS_PER_MS)

enum {
    MOST_STOP_STEPS = 8
};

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

enum stop_kind {
    STOP_IN_ORDER,
    STOP_AT_ONCE,
    STOP_WITHOUT_RELEASE
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t requested;
    bool is_requested;
    enum stop_kind kind;
    int status;
    void (*steps[STOP_PHASES][MOST_STOP_STEPS])(uint64_t deadline_ns);
} stop = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static _Atomic bool is_ready;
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

void node_set_ready(void)
{
    pthread_mutex_lock(&stop.lock);
    is_ready = !stop.is_requested;
    pthread_mutex_unlock(&stop.lock);
    if (is_ready)
        daemon_ready();
}

bool node_is_ready(void)
{
    return is_ready;
}

void node_at_stop(enum stop_phase phase, void (*step)(uint64_t deadline_ns))
{
    size_t at = 0;
    pthread_mutex_lock(&stop.lock);
    while (stop.steps[phase][at] && stop.steps[phase][at] != step)
        at++;
    assert(at + 1 < MOST_STOP_STEPS);
    stop.steps[phase][at] = step;
    pthread_mutex_unlock(&stop.lock);
}

/* Returns whether this was the first request. */
static bool request_stop(enum stop_kind kind, int status)
{
    pthread_mutex_lock(&stop.lock);
    bool is_first = !stop.is_requested;
    if (is_first) {
        stop.is_requested = true;
        stop.status = status;
        is_ready = false;
        pthread_cond_signal(&stop.requested);
    }
    stop.kind = MAX_OF(stop.kind, kind);
    pthread_mutex_unlock(&stop.lock);
    return is_first;
}

static enum stop_kind requested_kind(void)
{
    pthread_mutex_lock(&stop.lock);
    while (!stop.is_requested)
        pthread_cond_wait(&stop.requested, &stop.lock);
    enum stop_kind kind = stop.kind;
    pthread_mutex_unlock(&stop.lock);
    return kind;
}

bool node_is_aborting(void)
{
    pthread_mutex_lock(&stop.lock);
    bool is_aborting = stop.kind != STOP_IN_ORDER;
    pthread_mutex_unlock(&stop.lock);
    return is_aborting;
}

void node_stop(int status)
{
    request_stop(STOP_IN_ORDER, status);
}

void node_abort(int status)
{
    request_stop(STOP_AT_ONCE, status);
}

void node_exit(int status)
{
    request_stop(STOP_WITHOUT_RELEASE, status);
    for (;;)
        pause();
}

void node_fail(const char *format, ...)
{
    char cause[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    for (char *end = cause; (end = strpbrk(end, "\n\r\t"));)
        *end = ' ';
    /* Held until the line is out, since the main thread flushes this stream before it exits. */
    flockfile(stderr);
    if (request_stop(STOP_AT_ONCE, EXIT_FAILURE))
        fprintf(stderr, "skyharbor: %s\n", cause);
    funlockfile(stderr);
}

/* ---- Stopping, on the main thread */

static void run_phase(enum stop_phase phase, uint64_t allowed_ns)
{
    uint64_t deadline_ns = clock_now_ns() + allowed_ns;
    for (size_t i = 0;; i++) {
        pthread_mutex_lock(&stop.lock);
        void (*step)(uint64_t) = stop.steps[phase][i];
        pthread_mutex_unlock(&stop.lock);
        if (!step)
            return;
        step(deadline_ns);
    }
}

static uint32_t logger_handle(void)
{
    return names_find(".logger", strlen(".logger"));
}

/* The runtime's own C services, such as the harbor, go on to the last. */
static bool is_programs(struct service *service)
{
    return service->module->named_by_argument || service->module->start == c_service_host.start;
}

/* Holds them all first, or those that end later would log the failure of every call to the rest. */
static void hold_programs(void)
{
    static struct valve for_good;
    valve_init(&for_good);
    for (uint32_t handle = handle_next(0), logger = logger_handle(); handle;
         handle = handle_next(handle)) {
        struct service *service = handle_pin(handle);
        if (!service)
            continue;
        if (handle != logger && is_programs(service))
            valve_hold(&for_good, service);
        handle_unpin();
    }
}

/* So that C services are released and Lua finalizers run, as far as time allows. */
static void end_programs(uint32_t spared)
{
    uint64_t deadline_ns = clock_now_ns() + GRACE_NS;
    for (uint32_t handle = handle_next(0); handle && clock_now_ns() < deadline_ns;
         handle = handle_next(handle)) {
        struct service *service = handle_pin(handle);
        if (!service)
            continue;
        bool ends = handle != spared && is_programs(service);
        handle_unpin();
        if (ends)
            service_end(handle, "the node is stopping");
    }
    while (service_count() > handle_count() && clock_now_ns() < deadline_ns)
        usleep(200);
}

static _Noreturn void leave(int status)
{
    daemon_exit();
    /* Not all streams, whose locks a worker may hold for good in a read. */
    fflush(stdout);
    fflush(stderr);
    _exit(status);
}

static _Noreturn void run_stop(void)
{
    uint64_t timeout_ns = config_duration_ns("shutdown_timeout");
    if (requested_kind() == STOP_IN_ORDER) {
        daemon_stopping();
        run_phase(STOP_ACCEPTING, GRACE_NS);
        run_phase(STOP_SERVICES, timeout_ns);
    }
    hold_programs();
    run_phase(STOP_SOCKETS, GRACE_NS);
    run_phase(STOP_MESH, GRACE_NS);
    bool releases = requested_kind() != STOP_WITHOUT_RELEASE;
    if (releases)
        end_programs(logger_handle());
    log_flush(clock_now_ns() + 2 * GRACE_NS);
    if (releases)
        end_programs(0);
    else
        fcloseall();
    leave(stop.status);
}

/* ---- Starting */

static _Atomic(void (*)(int)) signal_trap;

void node_trap_signals(void (*trapped)(int number))
{
    signal_trap = trapped;
}

static void on_signal(uv_signal_t *watcher, int number)
{
    static uint64_t told_ns;
    void (*trapped)(int) = signal_trap;
    if (trapped) {
        trapped(number);
        return;
    }
    if (number == SIGHUP) {
        log_reopen();
        return;
    }
    if (told_ns && clock_now_ns() - told_ns > ECHO_NS) {
        daemon_exit();
        _exit(128 + number);
    }
    if (told_ns)
        return;
    told_ns = clock_now_ns();
    log_info(NULL, "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    node_stop(EXIT_SUCCESS);
}

static void watch_signals(void *unused)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    static uv_signal_t watchers[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(loop_uv(), &watchers[i]);
        uv_signal_start(&watchers[i], on_signal, numbers[i]);
    }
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
    loop_call(watch_signals, NULL);
    sockets_start();
    struct error err;
    if (log_start(&err) == 0)
        launch_bootstrap();
    else
        node_fail("%s", err.text);
    run_stop();
}
