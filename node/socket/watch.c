/* What ends a socket that nobody closes: the end of its owner, or a peer that takes nothing. */
#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/service/service.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#define SWEEP_MS 100
#define STALL_BYTES (1U << 20)
/* A connection outlives its owner this long, for its id may be on its way to another service. */
#define HANDOVER_NS NS_PER_S
#define ABANDONED_HANDOVER_NS (30 * NS_PER_S)

struct owner_end {
    struct loop_job job;
    uint32_t handle;
};

static _Atomic uint64_t stall_timeout_ns;

/* On the loop. */
static struct map owners; /* handle -> the head of a list of its sockets */
static struct list watched = LIST_INITIALIZER(watched);
static uv_timer_t sweep_timer;

void watch_set_stall_timeout(uint64_t ns)
{
    stall_timeout_ns = ns;
}

static size_t kernel_queue(const struct socket *socket, unsigned long which)
{
    int size = 0;
    if (socket->kind == SOCKET_TCP && socket->fd >= 0)
        ioctl(socket->fd, which, &size);
    return (size_t)size;
}

bool socket_is_delivered(const struct socket *socket)
{
    if (socket->input_ended)
        return true;
    /* The FIN counts as a byte until it is acknowledged. */
    if (socket->finish_sent)
        return kernel_queue(socket, SIOCOUTQ) <= 1;
    return kernel_queue(socket, SIOCOUTQ) == 0 && kernel_queue(socket, SIOCINQ) == 0;
}

static void begin_close(struct socket *socket)
{
    socket->closing = true;
    socket_touch(socket);
}

static void orphan(struct socket *socket)
{
    if (socket->abandoned)
        socket->start_deadline_ns = clock_now_ns() + ABANDONED_HANDOVER_NS;
    else if (socket->kind == SOCKET_TCP && !socket->connecting)
        socket->start_deadline_ns = clock_now_ns() + HANDOVER_NS;
    else
        socket->closing = true;
    socket->started = false;
    socket_touch(socket);
}

static void orphan_sockets(struct loop_job *job)
{
    struct owner_end *end = CONTAINER_OF(job, struct owner_end, job);
    struct list *sockets = map_remove(&owners, end->handle);
    for (struct list *link; sockets && (link = list_shift(sockets));) {
        struct socket *socket = CONTAINER_OF(link, struct socket, owner_link);
        socket_relock(socket);
        if (socket->owner.handle == end->handle)
            orphan(socket);
        socket_unlock(socket);
    }
    free(sockets);
    free(end);
}

static void on_owner_ended(uint32_t handle)
{
    struct owner_end *end = must_alloc(sizeof *end);
    *end = (struct owner_end){.job.run = orphan_sockets, .handle = handle};
    loop_post(&end->job);
}

static void list_under_owner(struct socket *socket)
{
    uint32_t handle = socket->listed_owner = socket->owner.handle;
    list_remove(&socket->owner_link);
    struct list *sockets = map_get(&owners, handle);
    if (!sockets) {
        if (!service_on_end(handle, on_owner_ended)) {
            orphan(socket);
            return;
        }
        sockets = must_alloc(sizeof *sockets);
        list_init(sockets);
        map_put(&owners, handle, sockets);
    }
    list_append(sockets, &socket->owner_link);
}

static void check_progress(struct socket *socket, uint64_t now_ns)
{
    if (!socket->closing && socket->output.size < STALL_BYTES) {
        socket->delivered_ns = now_ns;
        return;
    }
    uint64_t delivered = socket->sent - kernel_queue(socket, SIOCOUTQ);
    if (delivered != socket->delivered) {
        socket->delivered = delivered;
        socket->delivered_ns = now_ns;
    } else if (stall_timeout_ns && now_ns - socket->delivered_ns > stall_timeout_ns) {
        socket_cut_off(socket, "the peer has stopped reading");
    }
}

static void sweep(uv_timer_t *timer)
{
    uint64_t now_ns = clock_now_ns();
    LIST_EACH (link, &watched) {
        struct socket *socket = CONTAINER_OF(link, struct socket, watch_link);
        socket_relock(socket);
        if (socket->start_deadline_ns && now_ns >= socket->start_deadline_ns && !socket->closing)
            begin_close(socket);
        else if (socket->finish_sent && socket_is_delivered(socket))
            socket_break(socket, NULL);
        else if (!socket->broken)
            check_progress(socket, now_ns);
        socket_unlock(socket);
    }
    if (list_is_empty(&watched))
        uv_timer_stop(timer);
}

void watch_update(struct socket *socket)
{
    if (socket->listed_owner != socket->owner.handle)
        list_under_owner(socket);
    if (socket->abandoned && socket->input_ended && !socket->start_deadline_ns)
        socket->start_deadline_ns =
            clock_now_ns() + (socket->input.size > 0 ? ABANDONED_HANDOVER_NS : HANDOVER_NS);

    bool has_output = (socket->closing || socket->blocked) && !socket->broken;
    if (!has_output && !socket->start_deadline_ns) {
        list_remove(&socket->watch_link);
    } else if (list_is_empty(&socket->watch_link)) {
        socket->delivered_ns = clock_now_ns();
        list_append(&watched, &socket->watch_link);
        if (!sweep_timer.loop)
            uv_timer_init(loop_uv(), &sweep_timer);
        if (!uv_is_active((uv_handle_t *)&sweep_timer))
            uv_timer_start(&sweep_timer, sweep, SWEEP_MS, SWEEP_MS);
    }
}

void watch_forget(struct socket *socket)
{
    list_remove(&socket->owner_link);
    list_remove(&socket->watch_link);
}
