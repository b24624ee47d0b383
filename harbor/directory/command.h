/* What nodes put in the log. These numbers and layouts are stored, so they only ever grow.
 *
 * A command is msgpack values in a row: its serial, its flags, and then for each operation its
 * kind and a bin with the values listed below. A node's serials rise, which is how a command that
 * was submitted twice is known. Each operation has a result, which is a bin too. */
#ifndef HARBOR_DIRECTORY_COMMAND_H
#define HARBOR_DIRECTORY_COMMAND_H
#include "harbor/directory/wire.h"

enum command_flag {
    COMMAND_CONFIRM = 1, /* every member tells the author when it has this */
    COMMAND_TREE = 2,    /* it may change the datacenter */
    COMMAND_SEATS = 4,   /* it may change who is a member, or a node's handles */
};

enum operation {
    OPERATION_JOIN = 1,    /* struct join, field by field */
    OPERATION_LEAVE = 2,   /* the handle mark */
    OPERATION_RESERVE = 3, /* the handle mark */
    OPERATION_ENTRY = 4,   /* action, entry, reclaim -> done, and the entry that is there, if any */
    OPERATION_DISOWN = 5,  /* a service that has ended */
    OPERATION_SET = 6,     /* number of keys, keys, value -> tree_status, the old value */
    OPERATION_CAS = 7,     /* as SET, then the expected value -> the same */
    OPERATION_ASK = 8,     /* ids of the members that are to answer with SEEN */
    OPERATION_SEEN = 9,    /* the id that asked, the revision at which it did */
    /* As SET, then the end of the gap that lost the value. It has no effect after another gap, or
     * where the tree has been written since. */
    OPERATION_RESTORE = 10,
};

enum tree_status {
    TREE_WRITTEN = 0,
    TREE_UNEXPECTED = 1,
    TREE_BLOCKED = 2, /* the path leads through something that is no table */
    TREE_TOO_DEEP = 3,
};

#define JOIN_ANY_ID DIRECTORY_NODES

struct join {
    uint32_t id;
    uint64_t incarnation;
    char address[DIRECTORY_ADDRESS_MAX + 1];
    uint32_t handle_counter; /* where its handles go on, if it rejoins or the id is new */
    bool is_rejoin;
    bool durable;
    uint64_t replaces; /* an incarnation that is known to have ended, or 0 */
    /* Every node that had joined by this revision is known to have ended; or 0. */
    uint64_t all_ended_at;
};

struct command {
    uint64_t serial;
    uint32_t flags;
    struct reader operations;
};

static inline bool command_read(struct slice bytes, struct command *command)
{
    command->operations = slice_reader(bytes);
    return reader_uint64(&command->operations, &command->serial) &&
           reader_uint32(&command->operations, &command->flags);
}

static inline bool command_next(struct command *command, uint32_t *kind, struct reader *body)
{
    struct slice bytes;
    if (!reader_uint32(&command->operations, kind) || !read_slice(&command->operations, &bytes))
        return false;
    *body = slice_reader(bytes);
    return true;
}

#endif
