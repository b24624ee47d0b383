/* The real clock, timers and log for the directory. */
#include "harbor/self.h"
#include "node/service/handle.h"

struct mesh harbor_mesh;

static uint64_t now_ns(struct directory_host *host)
{
    return clock_now_ns();
}

static uint64_t unix_ms(struct directory_host *host)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
}

static void timer_fired(uv_timer_t *timer)
{
    reminder_ring(timer->data);
}

static void schedule(struct directory_host *host, struct reminder *reminder)
{
    if (!reminder->timer) {
        uv_timer_t *timer = reminder->timer = must_alloc(sizeof *timer);
        uv_timer_init(loop_uv(), timer);
        timer->data = reminder;
    }
    /* Never 0 ms, with which a timer that is set from its own callback would spin. */
    uint64_t now = clock_now_ns();
    uv_update_time(loop_uv());
    uv_timer_start(reminder->timer, timer_fired,
                   (MAX_OF(reminder->due_ns, now) - now) / NS_PER_MS + 1, 0);
}

static void log_line(struct directory_host *host, enum log_level level, const void *kind,
                     const char *line)
{
    char *text = must_format("%s%s", level == LOG_LEVEL_WARNING ? "harbor: " : "", line);
    log_formatted(level, kind, text);
    free(text);
}

static uint32_t counter(struct directory_host *host)
{
    return handle_counter();
}

/* A log service starts before the harbor does, and may claim a name or look at the directory. */
__attribute__((constructor)) static void prepare_mesh(void)
{
    harbor_mesh.host = (struct directory_host){
        .timeout_ns = NS_PER_S,
        .now_ns = now_ns,
        .unix_ms = unix_ms,
        .schedule = schedule,
        .log = log_line,
        .handle_counter = counter,
    };
    mesh_init(&harbor_mesh, &harbor_events);
}
