/* Puts large messages together from their chunks, and keeps later messages of the same pair of
 * services behind them. Order is restored here, and not kept by the sender, because only this side
 * knows which names and handles mean the same service. All zero is empty. One thread at a time. */
#ifndef HARBOR_LINK_ASSEMBLY_H
#define HARBOR_LINK_ASSEMBLY_H
#include "harbor/link/frame.h"
#include "node/base/map.h"

struct arrival {
    struct envelope envelope;
    uint32_t destination;    /* what the envelope's target means here, or 0 */
    struct message *message; /* NULL for one that is too large to keep */
};

struct assembly {
    struct map pairs;   /* a queue for each pair that has an unfinished message */
    struct map streams; /* those messages, by the sender's number for them */
    unsigned filling;   /* those that have memory */
};

/* Source and destination. */
uint64_t arrival_pair(const struct arrival *arrival);

/* True means that the arrival has to wait, and that its message was taken over. */
bool assembly_hold(struct assembly *assembly, const struct arrival *arrival);

/* These are false when the peer has broken the protocol. Unless `keep`, the bytes are dropped. */
bool assembly_begin(struct assembly *assembly, const struct arrival *arrival, uint64_t stream,
                    uint32_t size, bool keep);
/* Sets `pair`, for assembly_next(). */
bool assembly_add(struct assembly *assembly, uint64_t stream, struct slice bytes, uint64_t *pair);

/* Takes out the pair's oldest message, if it is whole. The caller owns the message and the target.
 */
bool assembly_next(struct assembly *assembly, uint64_t pair, struct arrival *arrival);

/* Empties it, and shows `dropped` each envelope. */
void assembly_clear(struct assembly *assembly,
                    void (*dropped)(void *context, const struct envelope *envelope), void *context);

#endif
