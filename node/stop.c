/* Stopping a node: who asks for it, and the steps that the main thread then takes. */
#include "node/stop.h"

#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/daemon.h"
#include "node/log/log.h"
#include "node/node.h"
#include "node/sched/loop.h"
#include "node/service/c_service.h"
#include "node/service/lifecycle.h"
#include "node/service/names.h"
#include "node/service/pressure.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

/* For each of the steps that follow the programs' own hooks. */
#define GRACE_NS NS_PER_S
/* `timeout` and `make` signal both the process and its group, which is one request. */
#define ECHO_NS (50 * NS_PER_MS)

enum {
    MOST_STOP_STEPS = 8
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
    if (config_text("daemon")) /* whose stderr nobody may be reading any more */
        log_error(NULL, "%s", cause);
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

void stop_when_asked(void)
{
    uint64_t timeout_ns = config_duration_ns("shutdown_timeout");
    if (requested_kind() == STOP_IN_ORDER) {
        daemon_stopping();
        run_phase(STOP_ACCEPTING, GRACE_NS);
        run_phase(STOP_SERVICES, timeout_ns);
    }
    hold_programs();
    run_phase(STOP_SOCKETS, GRACE_NS);
    run_phase(STOP_LINKS, GRACE_NS / 2);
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

/* ---- Signals, on the loop */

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

void stop_watch_signals(void)
{
    loop_call(watch_signals, NULL);
}
