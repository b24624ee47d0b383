/* The hub of the running node: the real clock, loop, log and secrets. */
#include "harbor/link/secret.h"
#include "harbor/link/tcp.h"
#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/node.h"
#include "node/sched/loop.h"
#include "node/sched/task.h"

#include <pthread.h>
#include <sodium.h>

#define FLUSH_POLL_MS 2

static int check_timeout(const char *value, struct error *err)
{
    if (config_duration_ns("node_timeout") < 100 * NS_PER_MS)
        return fail(err, "node_timeout is %s, but must be at least 0.1 seconds", value);
    return 0;
}

const struct config_key link_config_keys[] = {
    {.name = "node_timeout",
     .kind = CONFIG_SECONDS,
     .fallback = "5",
     .check = check_timeout,
     .help = "Seconds of silence after which another node counts as down"},
    {.name = "link_limit",
     .kind = CONFIG_BYTES,
     .fallback = "512MiB",
     .lowest = 1 << 20,
     .highest = INT64_MAX,
     .help = "Bytes queued for one other node at which a send to it raises"},
    {0},
};

static struct {
    pthread_mutex_t lock; /* for making the hub */
    struct link_hub *hub;
    struct link_host host;
    atomic_bool tick_posted;
    struct loop_job tick_job;
    /* On the loop. */
    uv_timer_t timer;
    struct link_secrets secrets;
    char *secret_path;
} node = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t now_ns(struct link_host *host)
{
    return clock_now_ns();
}

static void log_line(struct link_host *host, enum log_level level, const void *kind,
                     const char *line)
{
    log_formatted(level, kind, line);
}

static void fail_call(struct link_host *host, uint32_t caller, int32_t session, const char *cause)
{
    route_fail(0, caller, session, "%s", cause);
}

static void defer(struct link_host *host, struct task *task)
{
    task_defer(task);
}

static void on_tick_job(struct loop_job *job)
{
    atomic_store(&node.tick_posted, false);
    link_hub_tick(node.hub);
}

static void tick_soon(struct link_host *host)
{
    if (!atomic_exchange(&node.tick_posted, true))
        loop_post(&node.tick_job);
}

static void on_timer(uv_timer_t *timer)
{
    link_hub_tick(node.hub);
}

static void tick_at(struct link_host *host, uint64_t when_ns)
{
    uint64_t now = clock_now_ns();
    if (when_ns <= now) {
        tick_soon(host);
        return;
    }
    if (!node.timer.loop)
        uv_timer_init(loop_uv(), &node.timer);
    /* The loop counts whole milliseconds, so one more keeps the timer from firing early. */
    uv_update_time(loop_uv());
    uv_timer_start(&node.timer, on_timer, (when_ns - now) / NS_PER_MS + 2, 0);
}

static void random_bytes(struct link_host *host, void *bytes, size_t size)
{
    randombytes_buf(bytes, size);
}

/* The file is read again for new connections, so that a secret is rotated by editing it. */
static const struct link_secrets *secrets(struct link_host *host)
{
    struct error err;
    if (node.secret_path && secret_read_file(node.secret_path, &node.secrets, &err) != 0)
        log_warning(NULL, "%s; the earlier secret stays in use", err.text);
    return &node.secrets;
}

static void check_flushed(void *flushed)
{
    *(bool *)flushed = link_hub_is_flushed(node.hub);
}

static void say_goodbye(void *unused)
{
    link_hub_stop(node.hub);
}

static void flush(uint64_t deadline_ns)
{
    for (bool flushed = false;; uv_sleep(FLUSH_POLL_MS)) {
        loop_call(check_flushed, &flushed);
        if (flushed || clock_now_ns() >= deadline_ns)
            break;
    }
}

static void stop(uint64_t deadline_ns)
{
    flush(deadline_ns);
    loop_call(say_goodbye, NULL);
}

static void make_hub(struct error *err)
{
    if (sodium_init() < 0) {
        fail(err, "libsodium could not start");
        return;
    }
    if (secret_load(&node.secrets, &node.secret_path, err) != 0)
        return;
    node.tick_job.run = on_tick_job;
    node.host = (struct link_host){
        .incarnation = node_incarnation(),
        .timeout_ns = config_duration_ns("node_timeout"),
        .max_message = route_max_message(),
        .backlog_limit = config_bytes("link_limit"),
        .now_ns = now_ns,
        .log = log_line,
        .fail_call = fail_call,
        .defer = defer,
        .tick_soon = tick_soon,
        .tick_at = tick_at,
        .random = random_bytes,
        .secrets = secrets,
        .listen = link_tcp_listen,
        .dial = link_tcp_dial,
        .write = link_tcp_write,
        .close = link_tcp_close,
    };
    node.hub = link_hub_new(&node.host);
    node_at_stop(STOP_LINKS, flush);
    node_at_stop(STOP_MESH, stop);
}

struct link_hub *link_node_hub(struct error *err)
{
    pthread_mutex_lock(&node.lock);
    if (!node.hub)
        make_hub(err);
    struct link_hub *hub = node.hub;
    pthread_mutex_unlock(&node.lock);
    return hub;
}
