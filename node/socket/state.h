/* What the files behind socket.h share.
 *
 * A socket is used only under its lock, which it shares with others, so no thread holds two.
 * Any thread may change what a socket should be doing, and then calls socket_touch(). The loop
 * makes it so in settle.c. Only the loop closes a descriptor or frees a socket. */
#ifndef NODE_SOCKET_STATE_H
#define NODE_SOCKET_STATE_H
#include "node/base/list.h"
#include "node/sched/loop.h"
#include "node/socket/output.h"
#include "node/socket/socket.h"

struct socket {
    int id;
    int fd; /* -1 while connecting, and once the loop has let go of it */
    enum socket_kind kind;
    struct socket_owner owner;
    union ip_address address; /* the peer's, or a listener's own */

    bool started, paused, abandoned;
    bool connecting;
    bool closing;      /* to be freed, once its output is delivered or it is broken */
    bool broken;       /* its descriptor is of no more use */
    bool input_ended;  /* by the peer, or by an error */
    bool output_ended; /* writes are refused */
    bool close_reported;
    bool job_posted;
    uint32_t listed_owner;      /* on whose list it is; 0 has the loop list it anew */
    uint64_t start_deadline_ns; /* when it closes unless somebody starts it; or 0 */

    /* Input. */
    bool input_announced;
    bool has_more;       /* probably: the last read filled its room */
    struct buffer input; /* untaken bytes, or an unfinished frame */
    uint32_t forward_target, forward_source;
    /* What the receiver's mailbox holds of this socket's, in bytes; the part of that for which no
     * receipt is on its way; and a count of receivers, by which old receipts are known. */
    uint32_t in_flight, unreceipted, receiver_epoch;

    /* Output. */
    bool blocked; /* the kernel takes no more for now */
    bool flush_requested;
    bool wrote_last; /* nothing has been read since the last write */
    struct output output;
    size_t send_limit, warned_size;

    uint64_t received, sent, received_ns, sent_ns;

    /* The loop's. */
    struct loop_job job;
    uv_poll_t *poll;
    int polled_events;
    bool always_ready; /* a file, which cannot be polled */
    bool finish_sent;
    struct endpoint *target; /* until the dial starts */
    struct dial *dial;
    struct acceptor *acceptor;
    struct list owner_link, watch_link;
    uint64_t delivered, delivered_ns;
};

/* ---- table.c */

/* These return the socket locked. The second gives NULL when there is none. */
struct socket *socket_new(enum socket_kind kind, int fd, struct socket_owner owner);
struct socket *socket_lock(int id);
void socket_relock(const struct socket *socket);
void socket_unlock(const struct socket *socket);
/* On the loop. Unlocks it too. */
void socket_free(struct socket *socket);
/* `visit` runs under each socket's lock in turn. */
void sockets_each(void (*visit)(struct socket *socket, void *context), void *context);

/* ---- events.c */

void socket_emit(struct socket *socket, int type, int number, const char *text);
/* Takes over `bytes`, and charges the socket until the owner has handled them. */
void socket_emit_bytes(struct socket *socket, int type, char *bytes, size_t size);
/* The one event that needs no socket. */
void socket_emit_error(struct socket_owner owner, int id, const char *text);
/* Charges the socket `cost` until `receiver` has handled all that it has been sent so far. */
void socket_ask_receipt(struct socket *socket, uint32_t receiver, uint32_t cost);
/* Forgets what is charged to the socket. */
void socket_change_receiver(struct socket *socket);
void socket_report_close(struct socket *socket);

/* What a message weighs beside its bytes. */
#define EVENT_COST 64
/* A stream is not read while this much is charged to it. A gate handles as much in one go, while
 * its other clients wait. */
#define STREAM_WINDOW (64U << 10)

/* ---- input.c */

bool socket_wants_input(const struct socket *socket);
/* On the loop. One read. */
void socket_receive(struct socket *socket);
/* Hands a new owner what the last one left. */
void socket_replay_input(struct socket *socket);

/* ---- send.c */

/* Writes what the kernel will take. */
void socket_flush(struct socket *socket);
static inline void socket_flush_gathered(struct socket *socket)
{
    if (!socket->blocked)
        socket_flush(socket);
}
/* Gives up on a connection. With a `reason`, the owner gets an ERROR event. */
void socket_break(struct socket *socket, const char *reason);
/* As socket_break(), and logs it. */
void socket_cut_off(struct socket *socket, const char *reason);

/* ---- flusher.c */

void socket_flush_soon(struct socket *socket);

/* ---- udp.c */

void udp_receive(struct socket *socket);
bool udp_send(struct socket *socket, const union ip_address *peer, const void *bytes, size_t size);
void udp_flush(struct socket *socket);

/* ---- settle.c */

void socket_touch(struct socket *socket);
/* For a listener, whose clients inherit it, or a dialled connection. */
void socket_tune(int fd);

/* ---- watch.c, on the loop */

/* Keeps the socket on its owner's list, and under watch while it has a deadline. */
void watch_update(struct socket *socket);
void watch_forget(struct socket *socket);
/* True when a closing connection has nothing left that closing its descriptor could lose. */
bool socket_is_delivered(const struct socket *socket);
/* Any thread. */
void watch_set_stall_timeout(uint64_t ns);

/* ---- socket.c */

/* `socket_send_limit`. Constant after sockets_start(). */
extern size_t socket_default_send_limit;

#endif
