/* A message has one owner at a time, who may be on any thread: first its sender, then a mailbox
 * or an outlet, then its handler.
 *
 * The header of an inline message lies behind its payload, in the same block. So a message costs
 * one allocation, and yet `data` is what free() takes, as C services expect of a payload. */
#ifndef NODE_SERVICE_MESSAGE_H
#define NODE_SERVICE_MESSAGE_H
#include "node/base/base.h"
#include "node/base/cell.h"
#include "node/base/inbox.h"
#include "node/skynet.h"

#include <string.h>

/* A call of this type gets no reply but the error that ends it, when its receiver ends. A
 * message that is no call takes back the one with its source and session. */
#define PTYPE_WATCH 254
#define PTYPE_TRACE 12

enum message_flag {
    MESSAGE_CALL = 1,     /* its source waits for a reply or an error; crosses links */
    MESSAGE_INLINE = 2,   /* the header lies in the block at `data` */
    MESSAGE_ERRAND = 4,   /* it is the head of a struct errand */
    MESSAGE_ADMITTED = 8, /* it has crossed a link, so a full mailbox takes it, as SEND_CROWDED */
};

struct message;

/* Keeps alive what a payload needs: bytes that many messages share, or frozen values. */
struct message_owner {
    /* Any thread, once for each message. */
    void (*release)(struct message_owner *owner);
    /* Optional. Returns a block from malloc that says the same as the payload, in bytes that
     * refer to nothing. Without it, a copy of the payload does. */
    void *(*expand)(const struct message *message, size_t *size);
};

struct message {
    struct inbox_item link;
    void *data;                  /* the message's own, unless it has an owner and is not inline */
    struct message_owner *owner; /* usually NULL */
    const void *earlier;         /* for the mailbox to prefetch; it may be long gone */
    uint32_t size;
    uint32_t source;
    int32_t session;
    uint8_t type;
    uint8_t flags;
};

static inline bool message_fits_cell(size_t header_at)
{
    return header_at + sizeof(struct message) <= CELL_BYTES;
}

static inline size_t message_header_at(size_t size)
{
    return (size + 8) & ~(size_t)7;
}

/* Puts a terminator and a header behind a payload, in a block such as message_new() takes. */
static inline struct message *message_behind(char *block, size_t size)
{
    block[size] = '\0';
    struct message *message = (struct message *)(block + message_header_at(size));
    *message = (struct message){.data = block, .size = (uint32_t)size, .flags = MESSAGE_INLINE};
    return message;
}

/* An inline message whose payload the caller writes; a terminator follows it. */
static inline struct message *message_new(size_t size)
{
    assert(size <= UINT32_MAX);
    size_t header_at = message_header_at(size);
    char *block =
        message_fits_cell(header_at) ? cell_new() : must_alloc(header_at + sizeof(struct message));
    return message_behind(block, size);
}

static inline struct message *message_copy(const void *bytes, size_t size)
{
    struct message *message = message_new(size);
    if (size > 0)
        memcpy(message->data, bytes, size);
    return message;
}

/* Takes over a block from malloc, or NULL. With an `owner`, the bytes stay the owner's. */
static inline struct message *message_wrap(void *data, size_t size, struct message_owner *owner)
{
    assert(size <= UINT32_MAX);
    struct message *message = cell_new();
    *message = (struct message){.data = data, .size = (uint32_t)size, .owner = owner};
    return message;
}

/* Fills in the header, and returns `message`. */
static inline struct message *message_stamp(struct message *message, uint32_t source, int type,
                                            int32_t session)
{
    message->source = source;
    message->type = (uint8_t)type;
    message->session = session;
    return message;
}

static inline bool message_is_reply(const struct message *message)
{
    return message->type == PTYPE_RESPONSE || message->type == PTYPE_ERROR;
}

static inline void message_free(struct message *message)
{
    struct message_owner *owner = message->owner;
    if (!(message->flags & MESSAGE_INLINE)) {
        if (!owner)
            free_of_size(message->data, message->size);
        cell_free(message);
    } else if (message_fits_cell((size_t)((char *)message - (char *)message->data))) {
        cell_free(message->data);
    } else {
        free_of_size(message->data, message->size);
    }
    if (UNLIKELY(owner))
        owner->release(owner);
}

/* Takes a message and returns an equal one with no owner, whose bytes may be kept, shown to a
 * program or sent to another node. */
struct message *message_detach(struct message *message);

#endif
