/* The frames of docs/wire-protocol.md, to msgpack and back. Reading allocates nothing and takes
 * anyone's bytes; what it returns points into them. No state, so any thread. */
#ifndef HARBOR_LINK_FRAME_H
#define HARBOR_LINK_FRAME_H
#include "harbor/link/link.h"
#include "node/base/buffer.h"
#include "node/codec/reader.h"
#include "node/service/pressure.h"

#define FRAME_NAME_MAX 1024

enum frame_kind {
    /* In numbered records. */
    FRAME_MESSAGE,
    FRAME_BEGIN,
    FRAME_CHUNK,
    FRAME_PAUSE,
    FRAME_RESUME,
    FRAME_FULL,
    FRAME_ROOM,
    FRAME_MOVED,
    FRAME_LOST,
    /* In records with the number 0. */
    FRAME_HEARTBEAT,
    FRAME_GOODBYE,
    /* In the handshake. */
    FRAME_HELLO,
    FRAME_JOIN,
    FRAME_ANSWER,
};

/* Added to a message's type on the wire. */
enum {
    ENVELOPE_CALL = 0x100,
    ENVELOPE_CONTROL = 0x200,
};

/* Not terminated. */
struct slice {
    const char *bytes;
    size_t size;
};

/* A receiver as its sender spelt it: by name if it has one. */
struct target {
    uint32_t handle;
    struct slice name;
};

struct envelope {
    uint32_t type; /* with the ENVELOPE_ flags */
    uint32_t source;
    int32_t session;
    struct target to;
};

/* A call is now with this life of `node`, or was lost on the way there if `incarnation` is 0. */
struct move {
    uint32_t caller;
    int32_t session;
    uint32_t node;
    uint64_t incarnation;
};

struct hello {
    struct slice purpose;
    struct link_hello identity; /* its data is not terminated */
};

enum verdict {
    VERDICT_WELCOME,
    VERDICT_BUSY,  /* another connection serves the session */
    VERDICT_RESET, /* the session that the dialler means is over */
    VERDICT_REJECTED,
};

/* Where one side stands in a session. */
struct standing {
    uint64_t epoch, peer_epoch;
    uint64_t generation;
    uint64_t received;
};

struct frame {
    enum frame_kind kind;
    struct slice bytes; /* the payload of MESSAGE and CHUNK; the cause in GOODBYE and ANSWER */
    uint64_t stream;    /* BEGIN, CHUNK */
    uint32_t size;      /* BEGIN */
    union {
        struct envelope envelope; /* MESSAGE, BEGIN */
        struct {
            struct target target; /* PAUSE, RESUME, FULL, ROOM */
            struct pressure_path path;
        };
        struct move move;
        struct {
            uint64_t stamp_us, echo_us; /* HEARTBEAT */
        };
        struct hello hello;
        struct {
            struct standing standing; /* JOIN, ANSWER */
            uint32_t verdict;
        };
    };
};

/* What opens each record of a session. */
struct record_head {
    uint64_t sequence; /* from 1 up; 0 for a record that is not sent again */
    uint64_t received;
    uint64_t revision;
};

void frame_write(struct buffer *buffer, const struct frame *frame);
/* frame_write() for FRAME_MESSAGE. */
void frame_write_message(struct buffer *buffer, const struct envelope *envelope,
                         const void *payload, size_t size);
void frame_write_head(struct buffer *buffer, const struct record_head *head);

/* False means malformed. Fields that a later release has added at the end are skipped. */
bool frame_read(struct reader *reader, struct frame *frame);
bool frame_read_head(struct reader *reader, struct record_head *head);

/* Equal for equal targets, and all but never for others. */
uint64_t target_key(const struct target *target);
/* A copy whose name, if any, is the caller's to release with target_free(). */
struct target target_copy(const struct target *target);
void target_free(struct target *target);

static inline bool envelope_is_reply(const struct envelope *envelope)
{
    return envelope->type == PTYPE_RESPONSE || envelope->type == PTYPE_ERROR;
}

#endif
