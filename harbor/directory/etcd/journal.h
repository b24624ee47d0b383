/* The log as etcd holds it, and what a reader has made of it so far. It does no I/O, and is
 * used on the loop.
 *
 * etcd limits the size of a request, so a command is written as numbered pieces, and is delivered
 * at the revision of its last one. A piece whose first write went unanswered may be there twice;
 * its number gives it away. The end of a lease is a piece too, because a key that etcd deletes
 * leaves nothing for a later reader to find. */
#ifndef HARBOR_DIRECTORY_ETCD_JOURNAL_H
#define HARBOR_DIRECTORY_ETCD_JOURNAL_H
#include "harbor/directory/store.h"
#include "node/base/map.h"

/* The most bytes in a piece, and in a part of a snapshot. */
#define ETCD_PIECE_BYTES ((size_t)256 << 10)
#define PIECE_END_OF_LEASE 0

struct piece {
    uint64_t lease;
    uint64_t number; /* from 1 within its lease, or PIECE_END_OF_LEASE */
    bool is_last;    /* of its command */
    const char *bytes;
    size_t size;
};

void piece_write(struct buffer *out, const struct piece *piece);
/* The piece points into `bytes`. */
bool piece_read(struct piece *piece, const void *bytes, size_t size);

/* A lease that has written to the log and not ended there. */
struct author {
    uint64_t pieces;
    struct buffer unfinished;
    bool end_is_written; /* by this node, which has yet to read it back */
};

/* All zero but for `user` is empty. */
struct journal {
    struct store_user *user;
    struct map authors; /* by lease */
};

/* Passes on what the piece completes. False means that the log lacks an earlier piece. */
bool journal_apply(struct journal *journal, uint64_t revision, const struct piece *piece);

/* A snapshot is the journal's own state and then its user's. No bytes are an empty one. */
uint64_t journal_save(struct journal *journal, struct buffer *snapshot);
int journal_restore(struct journal *journal, uint64_t revision, const char *bytes, size_t size,
                    struct error *err);

void journal_clear(struct journal *journal);

#endif
