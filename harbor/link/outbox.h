/* All that one session has to send, from when it is queued until the peer acknowledges it. It does
 * no I/O, and has no lock of its own.
 *
 * Frames fill batches, and each batch becomes one record. A large message is a BEGIN frame in a
 * batch, which fixes its place in the order, and then a stream of chunks. Chunks alternate with
 * batches, and pairs of services take turns at them. A record gets its number when it is first
 * taken, and is kept to be taken again after outbox_rewind(). */
#ifndef HARBOR_LINK_OUTBOX_H
#define HARBOR_LINK_OUTBOX_H
#include "harbor/link/frame.h"
#include "node/base/list.h"
#include "node/base/map.h"

/* A larger payload goes in chunks. */
#define OUTBOX_INLINE_MAX ((size_t)16 << 10)
#define OUTBOX_BATCH_BYTES ((size_t)16 << 10)
/* Two records of this size are one write, which the kernel takes as one packet of up to 64 KiB. */
#define OUTBOX_CHUNK_BYTES ((size_t)32000)
/* A record's head, and that of its chunk. */
#define OUTBOX_HEADS_MAX 64
/* Streams that have sent some of their chunks but not all. */
#define OUTBOX_STREAMS_MAX 64

/* The backlog is counted by the size of its messages. The first lane is the batches, and each of
 * the others takes messages up to 16 times as large as the one before. */
enum {
    LANE_SMALL,
    LANES = 5
};

static inline int lane_of(size_t size)
{
    int lane = LANE_SMALL;
    for (size_t most = OUTBOX_INLINE_MAX; size > most && lane < LANES - 1; most *= 16)
        lane++;
    return lane;
}

/* A third node's call that this node has passed on. Its origin must hear how that went. */
struct relay {
    struct relay *next;
    uint32_t caller;
    int32_t session;
};

struct parcel;

struct outbox {
    size_t backlog[LANES];    /* bytes */
    uint64_t batches_opened;  /* so also the number of the newest batch */
    uint64_t batches_taken;   /* the batches up to this one may have reached the peer */
    uint64_t sequence;        /* of the newest record */
    uint64_t acknowledged;    /* the peer has the records up to this one */
    struct list batches;      /* not yet taken; frames go into the last */
    struct list records;      /* taken, and not acknowledged */
    struct list *resend;      /* the first of those to take again, or the head */
    struct parcel *spare;     /* an empty batch with its memory */
    struct map pairs;         /* the last stream of each pair of services */
    struct list turns, later; /* the first stream of each pair: with a turn, and without */
    unsigned turn_count;
    size_t chunk_bytes_out; /* taken, and not acknowledged */
    uint64_t streams_begun;
    bool chunk_is_next;
};

/* What outbox_clear() or outbox_acknowledge() took out. The caller frees the relays. */
struct outbox_yield {
    uint64_t sends;
    uint64_t replies; /* and other news of the peer's calls */
    struct relay *relays;
};

void outbox_init(struct outbox *box);
/* Leaves it as outbox_init() does. */
void outbox_clear(struct outbox *box, struct outbox_yield *lost);
/* Gives back what it keeps only for speed. */
void outbox_trim(struct outbox *box);

/* Takes over `relay`, which may be NULL, and copies `message`, which the caller then frees. */
void outbox_add_small(struct outbox *box, const struct envelope *envelope,
                      const struct message *message, struct relay *relay);
/* Takes over both. */
void outbox_add_large(struct outbox *box, const struct envelope *envelope, struct message *message,
                      struct relay *relay);
void outbox_add_frame(struct outbox *box, const struct frame *frame);

/* The bytes of small messages that follow an unfinished large one of the same pair, and its lane.
 */
size_t outbox_trailing(const struct outbox *box, const struct envelope *envelope, int *lane);

bool outbox_has_record(const struct outbox *box);
/* The size of that record's text, but for OUTBOX_HEADS_MAX. */
size_t outbox_next_size(const struct outbox *box);
/* Appends the text of that record. Fills in the sequence number of `head`. */
void outbox_take(struct outbox *box, struct record_head *head, struct buffer *text);

/* False means that no such record was sent. */
bool outbox_acknowledge(struct outbox *box, uint64_t sequence, struct outbox_yield *arrived);
/* For a new connection: all that is not acknowledged is taken again. */
void outbox_rewind(struct outbox *box);

static inline size_t outbox_backlog(const struct outbox *box)
{
    size_t bytes = 0;
    for (int lane = 0; lane < LANES; lane++)
        bytes += box->backlog[lane];
    return bytes;
}

#endif
