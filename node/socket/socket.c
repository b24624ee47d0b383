/* Opening, starting and closing sockets, one at a time and with the node. */
#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/node.h"
#include "node/socket/tcp.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* How long a stopping node waits for a peer that takes nothing. */
#define STALL_AT_STOP_NS NS_PER_S
#define STOP_POLL_MS 2

const struct config_key socket_config_keys[] = {
    {"socket_send_limit", CONFIG_BYTES, "64MiB",
     .help = "A write to a connection that has more than this unsent closes it."},
    {"socket_stall_timeout", CONFIG_SECONDS, "60",
     .help = "A peer that takes nothing for this long, with 1 MiB or a close waiting, is cut off. "
             "0 is no limit."},
    {0},
};

size_t socket_default_send_limit;

static int unlock_new(struct socket *socket)
{
    int id = socket->id;
    socket_unlock(socket);
    return id;
}

/* An owner with a handler has learnt as much from the call's result. */
static void confirm(struct socket *socket, int number, const char *text)
{
    if (!socket->owner.handler)
        socket_emit(socket, SKYNET_SOCKET_TYPE_CONNECT, number, text);
}

int socket_listen(struct socket_owner owner, const struct endpoint *endpoint, int backlog,
                  union ip_address *bound, struct error *err)
{
    int fd = tcp_listen(endpoint, backlog, err);
    if (fd < 0)
        return -1;
    socket_tune(fd);
    *bound = (union ip_address){0};
    getsockname(fd, &bound->any, &(socklen_t){sizeof *bound});

    char host[IP_TEXT_CAPACITY];
    struct socket *socket = socket_new(SOCKET_LISTENER, fd, owner);
    socket->address = *bound;
    confirm(socket, ip_port(bound), ip_host_text(bound, host));
    return unlock_new(socket);
}

int socket_connect(struct socket_owner owner, const struct endpoint *endpoint)
{
    struct socket *socket = socket_new(SOCKET_TCP, -1, owner);
    socket->target = memcpy(must_alloc(sizeof *endpoint), endpoint, sizeof *endpoint);
    socket->started = socket->connecting = socket->blocked = true;
    return unlock_new(socket);
}

int socket_borrow(struct socket_owner owner, int fd, struct error *err)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0)
        return fail(err, "cannot bind descriptor %d: %s", fd, strerror(errno));
    if (fd > STDERR_FILENO)
        fcntl(copy, F_SETFL, fcntl(copy, F_GETFL) | O_NONBLOCK);
    struct socket *socket = socket_new(SOCKET_BORROWED, copy, owner);
    socket->started = true;
    confirm(socket, 0, "binding");
    return unlock_new(socket);
}

static enum socket_start_result refuse(int id, struct socket_owner owner, const char *reason,
                                       struct error *err)
{
    fail(err, "%s", reason);
    if (!owner.handler)
        socket_emit_error(owner, id, reason);
    return SOCKET_REFUSED;
}

enum socket_start_result socket_start(int id, struct socket_owner owner, struct error *err)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return refuse(id, owner, "invalid socket", err);
    bool is_resume = socket->started && socket->owner.handle == owner.handle &&
                     (!owner.handler || owner.handler == socket->owner.handler);
    if (socket->closing || (socket->input_ended && (is_resume || socket->input.size == 0))) {
        /* A program that is refused by skynet.socket holds nothing that it could close. */
        if (owner.handler && !is_resume) {
            socket->closing = true;
            socket_touch(socket);
        }
        socket_unlock(socket);
        return refuse(id, owner, "socket closed", err);
    }

    bool was_started = socket->started;
    if (!is_resume) {
        if (owner.handle != socket->owner.handle || owner.handler) {
            socket->forward_target = 0;
            socket_change_receiver(socket);
        }
        socket->owner = owner;
        socket->listed_owner = 0;
        socket->start_deadline_ns = 0;
    }
    socket->started = true;
    socket->paused = socket->abandoned = false;
    if (!socket->connecting)
        confirm(socket, 0, was_started ? "transfer" : "start");
    if (!is_resume)
        socket_replay_input(socket);
    enum socket_start_result result = socket->connecting ? SOCKET_CONNECTING : SOCKET_STARTED;
    socket_touch(socket);
    socket_unlock(socket);
    return result;
}

void socket_pause(int id, bool paused)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    socket->paused = paused;
    socket_touch(socket);
    socket_unlock(socket);
}

bool socket_close(int id, uint32_t caller, enum socket_closing how)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return false;
    bool is_owner = socket->owner.handle == caller;
    if (is_owner || how != SOCKET_FLUSH_OWNED) {
        socket->closing = true;
        socket_flush_gathered(socket);
        if (how == SOCKET_DISCARD)
            socket_break(socket, NULL);
        socket_touch(socket);
    }
    bool will_hear = is_owner && !socket->close_reported;
    socket_unlock(socket);
    return will_hear;
}

bool socket_count(int id, uint64_t *received, uint64_t *unsent)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return false;
    *received = socket->received;
    *unsent = socket->blocked ? socket->output.size : 0;
    socket_unlock(socket);
    return true;
}

static void add_report(struct socket *socket, void *reports)
{
    socket_flush_gathered(socket);
    if (socket->broken || (socket->closing && socket->output.size == 0))
        return;
    struct socket_report report = {
        .id = socket->id,
        .owner = socket->owner.handle,
        .kind = socket->kind,
        .closing = socket->closing,
        .reading = !socket->closing && socket_wants_input(socket),
        .writing = socket->blocked,
        .received = socket->received,
        .sent = socket->sent,
        .unsent = socket->output.size,
        .received_ns = socket->received_ns,
        .sent_ns = socket->sent_ns,
        .address = socket->address,
    };
    buffer_append(reports, &report, sizeof report);
}

void sockets_report(struct buffer *reports)
{
    sockets_each(add_report, reports);
}

/* Its owner is not told, and so can still close it in its own time. */
static void silence_listener(struct socket *socket, void *context)
{
    if (socket->kind == SOCKET_LISTENER)
        socket_break(socket, NULL);
}

static void stop_accepting(uint64_t deadline_ns)
{
    sockets_each(silence_listener, NULL);
}

static void close_for_stop(struct socket *socket, void *is_any_left)
{
    if (!socket->closing) {
        socket->closing = socket->close_reported = true;
        socket_touch(socket);
    }
    *(bool *)is_any_left |= !socket->broken;
}

static void stop_sockets(uint64_t deadline_ns)
{
    watch_set_stall_timeout(STALL_AT_STOP_NS);
    for (;;) {
        bool is_any_left = false;
        sockets_each(close_for_stop, &is_any_left);
        if (!is_any_left || clock_now_ns() >= deadline_ns)
            return;
        uv_sleep(STOP_POLL_MS);
    }
}

static void flush_gathered(struct socket *socket, void *context)
{
    socket_flush_gathered(socket);
}

/* A program may write its farewell and call os.exit(). */
static void flush_at_exit(void)
{
    sockets_each(flush_gathered, NULL);
}

void sockets_start(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    socket_default_send_limit = config_bytes("socket_send_limit");
    watch_set_stall_timeout(config_duration_ns("socket_stall_timeout"));
    node_at_stop(STOP_ACCEPTING, stop_accepting);
    node_at_stop(STOP_SOCKETS, stop_sockets);
    atexit(flush_at_exit);
}
