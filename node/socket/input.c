/* A stream's input goes one of three ways: kept for its owner to take, sent as events, or cut into
 * frames for an agent. Each way stops reading while its receiver is behind, and then TCP holds
 * the peer back. */
#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/service/route.h"
#include "node/socket/frames.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define UNTAKEN_MAX (256U << 10)
#define READ_MAX (UNTAKEN_MAX / 2)
/* An owner that reads for itself holds the socket's lock for this much at most. */
#define FETCH_MAX (1U << 20)
/* It makes room for this many times what has come, since a peer may have named the size. */
#define FETCH_TRUST 64
/* Nothing holds a UDP peer back, so bursts get more room. */
#define DATAGRAM_WINDOW (8U << 20)

static bool is_kept(const struct socket *socket)
{
    return socket->owner.handler != NULL && socket->kind != SOCKET_UDP;
}

bool socket_wants_input(const struct socket *socket)
{
    if (socket->broken || socket->input_ended)
        return false;
    /* Unread input would turn the close into a reset, which drops output on its way. */
    if (socket->closing)
        return socket->kind == SOCKET_TCP;
    /* An abandoned connection is read so that its end is noticed, should nobody start it. */
    if (socket->paused || !(socket->started || (socket->abandoned && socket->kind == SOCKET_TCP)))
        return false;
    if (is_kept(socket) && socket->input.size >= UNTAKEN_MAX)
        return false;
    return socket->in_flight < (socket->kind == SOCKET_UDP ? DATAGRAM_WINDOW : STREAM_WINDOW);
}

static void announce_input(struct socket *socket)
{
    if (!socket->input_announced)
        socket_emit(socket, SKYNET_SOCKET_TYPE_DATA, 0, "");
    socket->input_announced = true;
}

static void forward_frame(void *context, const char *payload, size_t size)
{
    struct socket *socket = context;
    if (socket->broken)
        return;
    struct message *message = message_copy(payload, size);
    message_stamp(message, socket->forward_source, PTYPE_CLIENT, socket->id);
    enum send_result result = route_send(NULL, socket->forward_target, message);
    if (result == SEND_FULL || result == SEND_TOO_LARGE)
        socket_cut_off(socket, route_refusal(result));
    else if (result == SEND_NO_SERVICE)
        log_warning(NULL, "a frame from socket %d is dropped: its agent :%08x is gone", socket->id,
                    socket->forward_target);
    /* Many clients of one agent could together fill its mailbox. */
    socket->unreceipted += result == SEND_CROWDED ? STREAM_WINDOW : (uint32_t)size + EVENT_COST;
}

static void pass_on(struct socket *socket, const char *bytes, size_t size)
{
    if (is_kept(socket)) {
        buffer_append(&socket->input, bytes, size);
        announce_input(socket);
    } else if (socket->forward_target) {
        frames_split(&socket->input, bytes, size, forward_frame, socket);
        if (socket->unreceipted >= STREAM_WINDOW / 2) {
            socket_ask_receipt(socket, socket->forward_target, socket->unreceipted);
            socket->unreceipted = 0;
        }
    } else {
        socket_emit_bytes(socket, SKYNET_SOCKET_TYPE_DATA, must_copy(bytes, size), size);
    }
}

static ssize_t read_some(const struct socket *socket, char *bytes, size_t capacity)
{
    if (socket->kind == SOCKET_TCP)
        return recv(socket->fd, bytes, capacity, 0);
    /* Standard input is left blocking, and somebody else may have emptied it. */
    if (poll(&(struct pollfd){.fd = socket->fd, .events = POLLIN}, 1, 0) == 1)
        return read(socket->fd, bytes, capacity);
    errno = EAGAIN;
    return -1;
}

/* Returns 0 when there is nothing, for now or for good. */
static size_t read_into(struct socket *socket, char *bytes, size_t capacity)
{
    ssize_t size = read_some(socket, bytes, capacity);
    socket->has_more = size == (ssize_t)capacity;
    if (size > 0) {
        socket->received += (size_t)size;
        socket->received_ns = clock_program_ns();
        socket->wrote_last = false;
        return (size_t)size;
    }
    if (size == 0) {
        socket->input_ended = true;
        socket_report_close(socket);
        if (socket->output_ended)
            socket_break(socket, NULL);
    } else if (errno != EAGAIN && errno != EINTR) {
        socket_break(socket, strerror(errno));
    }
    return 0;
}

static size_t read_capacity(const struct socket *socket)
{
    if (is_kept(socket) || socket->closing)
        return READ_MAX;
    /* Each two bytes may become a message, but not those that finish a frame. */
    if (socket->forward_target)
        return STREAM_WINDOW / 4 + frames_missing(&socket->input);
    return MAX_OF(STREAM_WINDOW - socket->in_flight, STREAM_WINDOW / 4);
}

void socket_receive(struct socket *socket)
{
    static char scratch[READ_MAX];
    size_t size = read_into(socket, scratch, read_capacity(socket));
    if (size > 0 && !socket->closing)
        pass_on(socket, scratch, size);
}

void socket_replay_input(struct socket *socket)
{
    struct buffer left = socket->input;
    socket->input = (struct buffer){0};
    socket->input_announced = false;
    if (left.size > 0)
        pass_on(socket, left.bytes, left.size);
    buffer_free(&left);
    if (socket->input_ended) {
        socket->close_reported = false;
        socket_report_close(socket);
    }
}

static void move_bytes(struct buffer *to, struct buffer *from)
{
    if (to->size == 0) {
        struct buffer empty = *to;
        *to = *from;
        *from = empty;
    }
    buffer_append(to, from->bytes, from->size);
    buffer_free(from);
}

/* Reading straight into the owner's buffer spares two copies and a turn of the loop. */
static void fetch(struct socket *socket, struct buffer *input, size_t wanted)
{
    size_t missing = wanted - input->size;
    if (input->capacity - input->size < MIN_OF(missing, FETCH_MAX) + READ_MAX)
        buffer_grow(input, MIN_OF(missing, FETCH_TRUST * input->size) + READ_MAX);
    size_t room = MIN_OF(MIN_OF(missing, FETCH_MAX), input->capacity - input->size);
    input->size += read_into(socket, input->bytes + input->size, room);
}

void socket_take(int id, uint32_t handle, struct buffer *input, size_t wanted)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    if (socket->owner.handle == handle && is_kept(socket)) {
        if (socket->input.size >= UNTAKEN_MAX)
            socket_touch(socket);
        move_bytes(input, &socket->input);
        socket->input_announced = false;
        if (input->size < wanted && socket->has_more && !socket->closing &&
            socket_wants_input(socket))
            fetch(socket, input, wanted);
    }
    socket_unlock(socket);
}

void socket_abandon(int id, uint32_t handle, const char *unread, size_t size)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    if (socket->owner.handle == handle && socket->owner.handler) {
        struct buffer input = {0};
        buffer_append(&input, unread, size);
        move_bytes(&input, &socket->input);
        socket->input = input;
        socket->started = socket->paused = false;
        socket->abandoned = true;
        socket_touch(socket);
    }
    socket_unlock(socket);
}

void socket_forward(int id, uint32_t target, uint32_t source)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    uint32_t previous = socket->forward_target;
    socket->forward_target = target;
    socket->forward_source = source;
    if (previous != target) {
        bool is_held = socket->in_flight >= STREAM_WINDOW;
        socket_change_receiver(socket);
        /* The owner may still have frames to pass on, also from before the last change. */
        if (previous == socket->owner.handle || is_held)
            socket_ask_receipt(socket, socket->owner.handle, STREAM_WINDOW);
    }
    socket_unlock(socket);
}
