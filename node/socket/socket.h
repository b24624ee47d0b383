/* Services' sockets. Any thread but the loop.
 *
 * A socket is known by an id, which comes round again only after 2^31 others. It has one owner,
 * a service, who gets its events; any service may write to it or close it. The loop reads, and a
 * writer calls the kernel itself. A socket stays until it is closed or its owner ends, and gives
 * each owner one CLOSE event at most: when the peer has finished, or else when it is closed. */
#ifndef NODE_SOCKET_SOCKET_H
#define NODE_SOCKET_SOCKET_H
#include "node/base/buffer.h"
#include "node/skynet_socket.h"
#include "node/socket/endpoint.h"

struct service;

/* The fields are those of a skynet_socket_message. */
struct socket_event {
    int type, id, number;
    char *bytes; /* from malloc, and the handler's; or NULL */
    const char *text;
};

struct socket_owner {
    uint32_t handle;
    /* Runs in the service's turn. With one, a stream keeps its input for socket_take(), and a DATA
     * event only says that there is some. Without, events are PTYPE_SOCKET messages. */
    void (*handler)(struct service *service, const struct socket_event *event);
};

/* For node_run(), before any service exists. Raises the descriptor limit. */
void sockets_start(void);

/* ---- Opening. These return the id, or -1. Only socket_connect() looks a name up in the
 * background; the others block on it. An owner with no handler gets a CONNECT event from
 * socket_listen(), socket_borrow() and socket_start(). */

/* Accepts nobody until it is started. */
int socket_listen(struct socket_owner owner, const struct endpoint *endpoint, int backlog,
                  union ip_address *bound, struct error *err);
/* A CONNECT event follows, or else an ERROR event after which the socket is gone. */
int socket_connect(struct socket_owner owner, const struct endpoint *endpoint);
/* Reads and writes a descriptor that stays the caller's. */
int socket_borrow(struct socket_owner owner, int fd, struct error *err);
/* Either may be NULL: the address to bind, and where socket_send() sends. */
int socket_udp(struct socket_owner owner, const struct endpoint *own, const struct endpoint *peer,
               struct error *err);
int socket_udp_aim(int id, const struct endpoint *peer, struct error *err);

/* ---- Reading */

enum socket_start_result {
    SOCKET_STARTED,
    SOCKET_CONNECTING,
    SOCKET_REFUSED, /* an owner with no handler is also told by an ERROR event */
};

/* Makes `owner` the owner and starts, or resumes, reading or accepting. */
enum socket_start_result socket_start(int id, struct socket_owner owner, struct error *err);
void socket_pause(int id, bool paused);

/* Appends the input so far to `input`, if `handle` is the owner. Reading stops while much is left
 * untaken, and the next DATA event comes only after this call. `wanted` is the size of `input` that
 * the owner waits for, or 0. */
void socket_take(int id, uint32_t handle, struct buffer *input, size_t wanted);

/* Stops reading until the next socket_start(), whose owner gets `unread` first. */
void socket_abandon(int id, uint32_t handle, const char *unread, size_t size);

/* From the owner. Cuts the input into frames (frames.h), and sends each to the local service
 * `target` as a PTYPE_CLIENT message from `source`, with the id as its session. Frames that were
 * sent to the owner itself are handled before the next goes to anybody else. */
void socket_forward(int id, uint32_t target, uint32_t source);

/* ---- Writing. False means that the socket is closed, or that a datagram was refused. */

enum socket_priority {
    SOCKET_URGENT,
    SOCKET_BULK, /* waits while anything urgent does */
};

bool socket_send(int id, const void *bytes, size_t size, enum socket_priority priority);
bool socket_send_to(int id, const union ip_address *peer, const void *bytes, size_t size);
/* Replaces `socket_send_limit` for one socket. */
void socket_set_send_limit(int id, size_t bytes);

/* A datagram's sender as programs hold it: a tag, the port and the address. */
#define PACKED_ADDRESS_CAPACITY 19
/* 0 for a bad tag. */
size_t packed_address_size(const char *packed);
bool packed_address_read(const char *packed, size_t size, union ip_address *address);

/* ---- Closing. True means that a CLOSE event will follow for the service `caller`. */

enum socket_closing {
    SOCKET_FLUSH,      /* what was written is still sent */
    SOCKET_DISCARD,    /* only what the kernel takes at once is */
    SOCKET_FLUSH_OWNED /* as SOCKET_FLUSH, but nothing happens unless `caller` is the owner */
};

bool socket_close(int id, uint32_t caller, enum socket_closing how);

/* ---- Looking on */

enum socket_kind {
    SOCKET_LISTENER,
    SOCKET_TCP,
    SOCKET_UDP,
    SOCKET_BORROWED
};

struct socket_report {
    int id;
    uint32_t owner;
    enum socket_kind kind;
    bool closing, reading, writing;
    uint64_t received; /* bytes, or a listener's clients */
    uint64_t sent, unsent;
    uint64_t received_ns, sent_ns; /* on clock_program_ns() */
    union ip_address address;      /* the peer's, or a listener's own */
};

/* False means that there is no such socket. Writes that are being gathered count as sent. */
bool socket_count(int id, uint64_t *received, uint64_t *unsent);

/* Appends a struct socket_report for each open socket. */
void sockets_report(struct buffer *reports);

#endif
