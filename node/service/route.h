/* Sending. Any thread. Every function here takes over the message, whatever its result. */
#ifndef NODE_SERVICE_ROUTE_H
#define NODE_SERVICE_ROUTE_H
#include "node/service/message.h"

struct outlet;
struct service;

enum send_result {
    SEND_OK,
    SEND_CROWDED, /* sent, but its receiver is falling behind: see pressure.h */
    /* For these, nothing was sent and no error follows. */
    SEND_NO_SERVICE,
    SEND_TOO_LARGE, /* over `max_message` */
    SEND_FULL,      /* over `mailbox_limit`, or an outlet's own limit; never for a reply */
};

/* A handle, or else a name, as the outlet understands it. No outlet means a handle anywhere. */
struct address {
    struct outlet *outlet;
    uint32_t handle;
    const char *name; /* terminated; the sender's, so good only during the call */
    size_t name_size;
};

/* Where messages leave the node's mailboxes behind: the harbor, a cluster peer, a proxy. Its
 * functions run on the sender's thread, which may be any thread or the loop. */
struct outlet {
    /* Takes over a message that has no owner and is within `max_message`. A call that it accepts
     * and then cannot deliver gets route_fail(). `sender` is the service whose turn this is, to
     * be paused with valve_hold(), or NULL. */
    enum send_result (*send)(struct outlet *outlet, struct service *sender,
                             const struct address *to, struct message *message);
    /* Optional. The caller has stopped waiting, so nothing need be kept for this call. True
     * means that it was still waiting here, and will never be sent. */
    bool (*forget)(struct outlet *outlet, const struct address *to, uint32_t caller,
                   int32_t session);
    /* Optional. Writes the target as errors show it, such as "@bank on node db". */
    void (*describe)(struct outlet *outlet, const struct address *to, char *text, size_t capacity);
    /* Optional. The handle that a name stands for, if a message may go straight there without
     * overtaking one that the outlet holds; otherwise 0. */
    uint32_t (*resolve)(struct outlet *outlet, const char *name, size_t size);
    /* Optional. As `resolve`, under any lock and with no regard to what the outlet holds. */
    uint32_t (*find)(struct outlet *outlet, const char *name, size_t size);
};

/* The one hook: `outlet` gets all messages for other nodes' handles and for global names. It is
 * set once, before the start service exists, and lasts for good. */
void route_set_harbor(struct outlet *outlet);

/* `sender` is the service whose turn this is, or NULL. On SEND_CROWDED it is being paused. */
enum send_result route_send(struct service *sender, uint32_t destination, struct message *message);
enum send_result route_send_to(struct service *sender, const struct address *to,
                               struct message *message);

/* As route_send() with no sender, but a call that is refused gets its error. */
enum send_result route_deliver(uint32_t destination, struct message *message);

/* Ends the call that `caller` made with `session`. The caller raises "call failed: TARGET: CAUSE",
 * where `from` is the service at fault, or 0 when there is none. */
void route_fail(uint32_t from, uint32_t caller, int32_t session, const char *format, ...)
    PRINTF_LIKE(4);

/* For a message that its receiver cannot use: fails a call, and logs anything else. This one
 * leaves the message with the caller. */
void route_reject(const struct service *receiver, const struct message *message, const char *cause);

/* Reads ":hex", ".local" or a global name. False means that the local name has no owner. */
bool route_parse(const char *text, size_t size, struct address *address);

/* The handle that such a text stands for now, or 0. Unlike route_parse(), it may be called under
 * the locks of an outlet. */
uint32_t route_find(const char *text, size_t size);

/* Tells the outlet behind `to`, if any, that the caller has stopped waiting. True means that the
 * call was never sent. */
bool route_forget(const struct address *to, uint32_t caller, int32_t session);

/* Writes a target as errors show it: "BANK (:02000011 on node 2)". `answerer` may be 0. */
void route_describe(const struct address *to, uint32_t answerer, char *text, size_t capacity);

/* Whether a local service's mailbox is at `mailbox_limit`. */
bool route_is_full(uint32_t handle);

/* A refusal in words. */
const char *route_refusal(enum send_result result);

/* `max_message`, in bytes. */
size_t route_max_message(void);

/* For node_run(), before any service exists. */
void route_init(size_t max_message, size_t mailbox_limit);

#endif
