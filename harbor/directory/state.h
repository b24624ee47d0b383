/* One copy of the directory, and the rules by which the log changes it. The same entries of the
 * log give the same state on every node. It reads no clock and has no lock. */
#ifndef HARBOR_DIRECTORY_STATE_H
#define HARBOR_DIRECTORY_STATE_H
#include "harbor/directory/command.h"
#include "harbor/directory/entries.h"
#include "harbor/directory/tree/tree.h"

/* Each member is also an entry of this space, so that members are watched as entries are. */
#define MEMBER_SPACE "member"

/* How far the directory's mark is ahead of a node's handle counter. */
#define HANDLES_RESERVED (1U << 17)

/* What is known about a harbor id. */
struct seat {
    /* Of its latest node, member or not. */
    uint64_t incarnation; /* 0 once that is known to have ended */
    char address[DIRECTORY_ADDRESS_MAX + 1];
    uint32_t handle_base, handle_mark;
    uint64_t joined_revision;
    /* While that is a member. */
    uint64_t lease;
    uint64_t serial, serial_revision; /* of its latest command */
    struct buffer results;            /* of that command, for an author who gets a snapshot */
};

struct state {
    uint64_t revision;
    uint64_t origin;     /* the revision at which this mesh began */
    uint64_t last_join;  /* a revision */
    uint64_t last_stamp; /* the highest revision of an entry */
    /* A master went on from this revision of its file with no member to ask. The revisions after
     * it, up to the next one, are lost but for those members' copies. */
    uint64_t gap_from, gap_to;
    /* `true` at each path that has been written since. NULL with no gap, or after too many. */
    struct tree *rewritten;
    uint32_t rewritten_paths;
    bool durable;
    struct seat *seats[DIRECTORY_NODES]; /* NULL for an id that was never used */
    struct entries entries;
    struct tree *tree;
};

/* Who hears of changes. */
struct state_observer {
    struct list news; /* records, as entries.h makes them */
    /* The value at `path` has been replaced. */
    void (*tree_changed)(struct state_observer *observer, struct slice path, struct subtree before,
                         struct subtree after);
};

struct state *state_new(void);
void state_free(struct state *state);

/* NULL unless a member has that id. */
static inline struct seat *state_member(const struct state *state, uint32_t id)
{
    return state->seats[id] && state->seats[id]->lease ? state->seats[id] : NULL;
}

/* The id of the member that has `lease`, or -1. */
int state_find_lease(const struct state *state, uint64_t lease);

/* The two kinds of entry in the log. `observer` may be NULL. state_apply() returns the id of the
 * command's author, or -1 when it had no effect: a repeat, a stranger's, a join that failed. */
int state_apply(struct state *state, uint64_t revision, uint64_t lease, struct slice bytes,
                struct state_observer *observer);
void state_expire(struct state *state, uint64_t revision, uint64_t lease,
                  struct state_observer *observer);

/* The log goes on at `revision`, and may lack what came after the state's own. */
void state_leave_gap(struct state *state, uint64_t revision);

void state_save(const struct state *state, struct buffer *out);
/* No bytes give an empty state. */
struct state *state_restore(uint64_t revision, struct slice snapshot, struct error *err);

/* The handle counter `count` further on, past the low numbers that every life's built-in services
 * take before it has joined. */
uint32_t handle_counter_after(uint32_t counter, uint32_t count);

void join_write(const struct join *join, struct buffer *out);

#endif
