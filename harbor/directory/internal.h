/* What the files behind directory.h ask of each other. */
#ifndef HARBOR_DIRECTORY_INTERNAL_H
#define HARBOR_DIRECTORY_INTERNAL_H
#include "harbor/directory/directory.h"

/* What members tell each other over their links. Each is followed by a revision. */
enum peer_note {
    PEER_CONFIRM = 1, /* I have your command of that revision */
    PEER_BORROW = 2,  /* send me your copy, if it is newer */
    PEER_COPY = 3,    /* then a snapshot */
};

static inline uint64_t directory_now(struct directory *directory)
{
    return directory->host->now_ns(directory->host);
}

static inline void directory_wake_at(struct directory *directory, uint64_t due_ns)
{
    reminder_set(directory->host, &directory->reminder, due_ns);
}

/* Only while `is_member`. */
static inline const struct seat *own_seat(const struct directory *directory)
{
    return directory->state->seats[directory->join.id];
}

/* directory.c. Does all that is due. Every event ends with it. */
void directory_pump(struct directory *directory);
bool directory_note(struct directory *directory, uint32_t node, enum peer_note note,
                    uint64_t revision);

/* join.c */
void join_check_membership(struct directory *directory);
/* Returns whether it has put a command in hand. */
bool join_advance(struct directory *directory);
void join_reserve_handles(struct directory *directory);

/* recover.c. What a node does for the mesh after it was declared down. */
void recover_entry(struct directory *directory, const struct record *record);
/* `old` is the copy that it had until now. */
void recover_lost(struct directory *directory, const struct state *old);

/* writes.c */
void writes_begin_command(struct directory *directory, uint32_t flags);
void writes_add_operation(struct directory *directory, enum operation operation,
                          const struct buffer *body);
/* During a change to the copy. The write puts back what that change has lost, so it goes before
 * the writes that are waiting: those were made in the belief that it was there. */
void writes_recover(struct directory *directory, struct write *write);
void writes_end_change(struct directory *directory);
/* Returns whether it has put a command in hand. */
bool writes_advance(struct directory *directory);
/* Matches the writes under way with what the copy says about this node's commands. */
void writes_reconcile(struct directory *directory);
/* Another member's command has been applied. */
void writes_answer(struct directory *directory, uint32_t author, struct slice bytes);
void writes_confirmed(struct directory *directory, uint32_t node, uint64_t revision);
/* Completes those that every member has, and fails those that have waited too long. */
void writes_settle(struct directory *directory);
void writes_refused(struct directory *directory, const char *cause);
/* Gives up on those under way. */
void writes_abandon(struct directory *directory);
void writes_free(struct directory *directory);

#endif
