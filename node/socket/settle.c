/* The loop's side of a socket: it dials, accepts, polls and closes as the socket's flags say. */
#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/socket/tcp.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

static void settle(struct socket *socket);

void socket_tune(int fd)
{
    /* Bursts are gathered before they reach the kernel, so Nagle's delay would buy nothing. */
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

static void on_accepted(void *context, int fd, const union ip_address *peer)
{
    struct socket *listener = context;
    socket_relock(listener);
    struct socket_owner owner = listener->owner;
    socket_unlock(listener);

    struct socket *client = socket_new(SOCKET_TCP, fd, owner);
    int id = client->id;
    client->address = *peer;
    socket_unlock(client);

    /* Programs split this at the last colon, and expect no brackets. */
    char host[IP_TEXT_CAPACITY], text[IP_TEXT_CAPACITY + 8];
    snprintf(text, sizeof text, "%s:%u", ip_host_text(peer, host), ip_port(peer));
    socket_relock(listener);
    bool is_wanted = !listener->closing;
    listener->received++;
    listener->received_ns = clock_program_ns();
    if (is_wanted)
        socket_emit(listener, SKYNET_SOCKET_TYPE_ACCEPT, id, text);
    socket_unlock(listener);

    if (!is_wanted) {
        socket_relock(client);
        client->closing = client->close_reported = true;
        socket_break(client, NULL);
        socket_unlock(client);
    }
}

static void on_dialled(void *context, int fd, int code, const struct error *err)
{
    struct socket *socket = context;
    socket_relock(socket);
    socket->dial = NULL;
    socket->connecting = socket->blocked = false;
    socket->fd = fd;
    if (fd >= 0) {
        char host[IP_TEXT_CAPACITY];
        socket_tune(fd);
        getpeername(fd, &socket->address.any, &(socklen_t){sizeof socket->address});
        if (!socket->closing)
            socket_emit(socket, SKYNET_SOCKET_TYPE_CONNECT, 0,
                        ip_host_text(&socket->address, host));
        socket_flush(socket);
    } else {
        if (!socket->closing) {
            socket_emit(socket, SKYNET_SOCKET_TYPE_ERROR, 0, err->text);
            socket->closing = socket->close_reported = true;
        }
        socket_break(socket, NULL);
    }
    settle(socket);
    socket_unlock(socket);
}

static int events_wanted(const struct socket *socket)
{
    return (socket_wants_input(socket) ? UV_READABLE : 0) | (socket->blocked ? UV_WRITABLE : 0);
}

static void serve(struct socket *socket, int events)
{
    events &= events_wanted(socket);
    if (events & UV_READABLE)
        (socket->kind == SOCKET_UDP ? udp_receive : socket_receive)(socket);
    if (events & UV_WRITABLE)
        socket_flush(socket);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct socket *socket = poll->data;
    socket_relock(socket);
    if (status < 0) {
        /* libuv has stopped polling. The next read or write gives the reason. */
        events = UV_READABLE | UV_WRITABLE;
        socket->polled_events = 0;
    }
    serve(socket, events);
    if (socket->closing || socket->polled_events != events_wanted(socket))
        settle(socket);
    socket_unlock(socket);
}

static void free_poll(uv_handle_t *poll)
{
    free(poll);
}

static void open_poll(struct socket *socket)
{
    /* libuv makes it non-blocking, which on a terminal would reach the log and the shell too. */
    int flags = socket->kind == SOCKET_BORROWED ? fcntl(socket->fd, F_GETFL) : -1;
    uv_poll_t *poll = must_alloc(sizeof *poll);
    int status = uv_poll_init(loop_uv(), poll, socket->fd);
    if (flags >= 0)
        fcntl(socket->fd, F_SETFL, flags);
    if (status == 0) {
        poll->data = socket;
        socket->poll = poll;
        return;
    }
    free(poll);
    if (status == UV_EPERM)
        socket->always_ready = true;
    else
        socket_break(socket, uv_strerror(status));
}

static void update_poll(struct socket *socket)
{
    int events = events_wanted(socket);
    if (events && !socket->poll && !socket->always_ready)
        open_poll(socket);
    if (socket->poll && events != socket->polled_events) {
        uv_poll_start(socket->poll, events, on_ready);
        socket->polled_events = events;
    }
}

static void update_acceptor(struct socket *socket)
{
    bool is_wanted = socket_wants_input(socket);
    if (is_wanted && !socket->acceptor) {
        socket->acceptor = acceptor_start(socket->fd, on_accepted, socket);
    } else if (!is_wanted && socket->acceptor) {
        acceptor_stop(socket->acceptor);
        socket->acceptor = NULL;
    }
}

static void release_descriptor(struct socket *socket)
{
    update_acceptor(socket);
    if (socket->dial)
        dial_cancel(socket->dial);
    if (socket->poll)
        uv_close((uv_handle_t *)socket->poll, free_poll);
    if (socket->fd >= 0)
        close(socket->fd);
    socket->dial = NULL;
    socket->poll = NULL;
    socket->fd = -1;
}

static void advance_close(struct socket *socket)
{
    socket_flush_gathered(socket);
    if (socket->output.size > 0 || socket->broken)
        return;
    if (socket_is_delivered(socket)) {
        socket_break(socket, NULL);
    } else if (!socket->finish_sent) {
        shutdown(socket->fd, SHUT_WR);
        socket->finish_sent = true;
    }
}

static void settle(struct socket *socket)
{
    if (socket->closing)
        advance_close(socket);
    if (socket->broken) {
        release_descriptor(socket);
    } else if (socket->target) {
        socket->dial = dial_start(socket->target, on_dialled, socket);
        free(socket->target);
        socket->target = NULL;
    } else if (socket->kind == SOCKET_LISTENER) {
        update_acceptor(socket);
    } else if (!socket->connecting) {
        update_poll(socket);
    }
    /* Only now, so that whoever waits for it finds the port free. */
    if (socket->closing)
        socket_report_close(socket);
    watch_update(socket);
}

static void run_job(struct loop_job *job)
{
    struct socket *socket = CONTAINER_OF(job, struct socket, job);
    socket_relock(socket);
    socket->job_posted = false;
    if (socket->always_ready)
        serve(socket, UV_READABLE | UV_WRITABLE);
    settle(socket);
    if (socket->always_ready && events_wanted(socket))
        socket_touch(socket);
    if (socket->closing && socket->broken && !socket->job_posted) {
        watch_forget(socket);
        socket_free(socket);
    } else {
        socket_unlock(socket);
    }
}

void socket_touch(struct socket *socket)
{
    if (socket->job_posted)
        return;
    socket->job_posted = true;
    socket->job.run = run_job;
    loop_post(&socket->job);
}
