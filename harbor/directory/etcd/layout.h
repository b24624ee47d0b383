/* The keys under the prefix. Numbers are 16 hex digits, so that keys sort by them. Any thread.
 *
 *     alive/LEASE             goes with a node's lease; a node writes only while it has one
 *     epoch                   its revision is the current epoch; its value, who began that
 *     log/EPOCH/LEASE-NUMBER  a piece (journal.h); their revisions give the order of the log
 *     manifest                JSON: the format, and which snapshot the log continues
 *     snapshot/EPOCH/PART     the directory as it was when that epoch began
 *     tip                     written with each piece, so its revision is the log's end
 *
 * One watch covers the first four. Epochs exist so that one range holds exactly the pieces which
 * a snapshot replaces. */
#ifndef HARBOR_DIRECTORY_ETCD_LAYOUT_H
#define HARBOR_DIRECTORY_ETCD_LAYOUT_H
#include "harbor/directory/etcd/gateway.h"
#include "harbor/directory/etcd/settings.h"

#include <inttypes.h>

#define ETCD_FORMAT 1

#define KEY_HEX "%016" PRIx64
#define KEY_ALIVE "alive/"
#define KEY_EPOCH "epoch"
#define KEY_LOG "log/"
#define KEY_MANIFEST "manifest"
#define KEY_SNAPSHOT "snapshot/"
#define KEY_TIP "tip"

struct full_key {
    char text[ETCD_PREFIX_CAPACITY + 80];
};

struct full_key key_under(const char *prefix, const char *format, ...) PRINTF_LIKE(2);

struct manifest {
    /* Added to etcd's revisions. It comes from the clock when the prefix is first used, so that
     * fencing numbers go on rising after etcd has been emptied. */
    int64_t base;
    int64_t epoch;    /* of the snapshot, or 0 for none */
    int64_t revision; /* the snapshot's own */
    int64_t size;
    /* The next compaction goes up to `mark`, once `history` bytes have been written since. */
    int64_t mark, history;
};

/* The operation that writes it. */
json_t *manifest_put(const char *prefix, const struct manifest *manifest);
/* From a key-value pair of a reply. */
int manifest_read(struct manifest *manifest, const json_t *pair, struct error *err);

#endif
