/* The first write after a read goes straight to the kernel, for a peer is waiting for it. Those
 * that follow are gathered: see flusher.c. */
#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/log/log.h"

#include <errno.h>
#include <limits.h>

#define BATCH_BYTES (16U << 10)
#define FIRST_WARNING_BYTES (1U << 20)
#define PARTS_PER_WRITE 64

static void end_output(struct socket *socket)
{
    socket->output_ended = true;
    socket->blocked = false;
    output_drop(&socket->output, socket->output.size);
    socket_touch(socket);
}

void socket_break(struct socket *socket, const char *reason)
{
    if (reason && !socket->closing && !socket->broken) {
        struct error err;
        char peer[IP_TEXT_CAPACITY];
        if (socket->address.any.sa_family)
            fail(&err, "%s: %s", ip_text(&socket->address, peer), reason);
        else
            fail(&err, "%s", reason);
        socket_emit(socket, SKYNET_SOCKET_TYPE_ERROR, 0, err.text);
    }
    socket->broken = socket->input_ended = true;
    end_output(socket);
}

void socket_cut_off(struct socket *socket, const char *reason)
{
    char peer[IP_TEXT_CAPACITY];
    log_warning(NULL, "socket %d of :%08x to %s is closed with %zu bytes unsent: %s", socket->id,
                socket->owner.handle, ip_text(&socket->address, peer), socket->output.size, reason);
    /* A reset frees the kernel's share at once, and tells the peer that the stream is cut short. */
    struct linger reset = {.l_onoff = 1};
    if (socket->kind == SOCKET_TCP && socket->fd >= 0)
        setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    socket_break(socket, reason);
}

/* Returns how much was written. Less than all leaves the socket blocked, or its output ended. */
static size_t write_parts(struct socket *socket, struct iovec *parts, int count)
{
    ssize_t written;
    if (socket->kind == SOCKET_BORROWED)
        written = writev(socket->fd, parts, count);
    else if (count == 1)
        written = send(socket->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL);
    else
        written = sendmsg(socket->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                          MSG_NOSIGNAL);

    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        /* The peer's last words may still be unread. Reading comes to the end by itself. */
        if (socket->input_ended || socket->closing)
            socket_break(socket, NULL);
        else
            end_output(socket);
        return 0;
    }
    size_t size = written < 0 ? 0 : (size_t)written, offered = 0;
    for (int i = 0; i < count; i++)
        offered += parts[i].iov_len;
    socket->sent += size;
    socket->sent_ns = clock_program_ns();
    socket->blocked = size < offered;
    return size;
}

static void report_backlog(struct socket *socket)
{
    size_t size = socket->output.size;
    if (size == 0 ? socket->warned_size == 0
                  : size < MAX_OF(FIRST_WARNING_BYTES, 2 * socket->warned_size))
        return;
    socket->warned_size = size;
    if (!socket->closing && !socket->output_ended)
        socket_emit(socket, SKYNET_SOCKET_TYPE_WARNING, (int)MIN_OF((size + 1023) / 1024, INT_MAX),
                    "");
}

void socket_flush(struct socket *socket)
{
    if (socket->fd < 0 || socket->output.size == 0)
        return;
    bool was_blocked = socket->blocked;
    socket->blocked = false;
    if (socket->kind == SOCKET_UDP)
        udp_flush(socket);
    while (socket->output.size > 0 && !socket->blocked) {
        struct iovec parts[PARTS_PER_WRITE];
        int count = output_peek(&socket->output, parts, PARTS_PER_WRITE);
        output_drop(&socket->output, write_parts(socket, parts, count));
    }
    report_backlog(socket);
    if (socket->blocked != was_blocked)
        socket_touch(socket);
}

static void send_stream(struct socket *socket, const char *bytes, size_t size,
                        enum socket_priority priority)
{
    bool gathers = (socket->wrote_last || socket->output.size > 0) && size < BATCH_BYTES;
    socket->wrote_last = true;
    if (gathers && !socket->blocked) {
        memcpy(output_add(&socket->output, SOCKET_URGENT, size), bytes, size);
        (socket->output.size < BATCH_BYTES ? socket_flush_soon : socket_flush)(socket);
        return;
    }

    /* The limit counts what was there before, so that one piece of any size can be sent. */
    if (!socket->blocked || socket->output.size > socket->send_limit)
        socket_flush(socket);
    if (socket->output.size > socket->send_limit)
        socket_cut_off(socket, "the peer does not keep up, and socket_send_limit is reached");
    size_t written = 0;
    if (!socket->blocked && !socket->output_ended) {
        written = write_parts(socket, &(struct iovec){(void *)bytes, size}, 1);
        priority = SOCKET_URGENT;
        if (socket->blocked)
            socket_touch(socket);
    }
    if (socket->blocked) {
        memcpy(output_add(&socket->output, priority, size - written), bytes + written,
               size - written);
        report_backlog(socket);
    }
}

bool socket_send(int id, const void *bytes, size_t size, enum socket_priority priority)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return false;
    bool accepted = !socket->closing && !socket->output_ended && socket->kind != SOCKET_LISTENER;
    if (accepted && socket->kind == SOCKET_UDP) {
        accepted = udp_send(socket, &socket->address, bytes, size);
    } else if (accepted && size > 0) {
        send_stream(socket, bytes, size, priority);
        accepted = !socket->output_ended;
    }
    socket_unlock(socket);
    return accepted;
}

void socket_set_send_limit(int id, size_t bytes)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    socket->send_limit = bytes;
    socket_unlock(socket);
}
