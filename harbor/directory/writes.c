/* A write is `queued`, then `sent` in the one command that the node has in hand, then `applied`
 * to the local copy, where it waits for the other members. They confirm over their links; one
 * whose link is cut is asked through the log instead. */
#include "harbor/directory/internal.h"

#include <stdio.h>

#define BATCH_BYTES (256 << 10)
#define UPLOAD_BYTES_PER_S (4 << 20)
#define ASK_AFTER_NS (100 * NS_PER_MS)

static struct write *write_of(struct list *link)
{
    return CONTAINER_OF(link, struct write, link);
}

static void finish(struct write *write, const char *error)
{
    struct buffer result = write->result;
    struct reader in = slice_reader(slice_of_buffer(&result));
    list_remove(&write->link);
    buffer_free(&write->body);
    write->done(write, error, &in);
    buffer_free(&result);
}

/* Puts the writes of `from`, which it empties, before those that are queued. */
static void requeue(struct directory *directory, struct list *from)
{
    while (!list_is_empty(from)) {
        struct list *last = from->previous;
        list_remove(last);
        list_append(directory->queued.next, last);
    }
}

static void add_write(struct directory *directory, struct list *list, struct write *write)
{
    write->since_ns = directory_now(directory);
    write->result = (struct buffer){0};
    list_append(list, &write->link);
}

void writes_recover(struct directory *directory, struct write *write)
{
    add_write(directory, &directory->recoveries, write);
}

void writes_end_change(struct directory *directory)
{
    requeue(directory, &directory->recoveries);
}

void directory_queue(struct directory *directory, struct write *write)
{
    add_write(directory, &directory->queued, write);
}

void directory_write(struct directory *directory, struct write *write)
{
    directory_queue(directory, write);
    directory_pump(directory);
}

static void discard(struct write *write, const char *error, struct reader *result)
{
    free(write);
}

void directory_post(struct directory *directory, enum operation operation, struct buffer body)
{
    struct write *write = must_alloc(sizeof *write);
    *write = (struct write){.operation = operation, .body = body, .patient = true, .done = discard};
    directory_write(directory, write);
}

void entry_change_write(const struct entry_change *change, struct buffer *body)
{
    writer_uint64(body, change->action);
    entry_write(&change->entry, body);
    writer_boolean(body, change->reclaim);
}

struct entry_outcome entry_outcome_read(const char *error, struct reader *result)
{
    struct entry_outcome outcome = {.error = error};
    if (!error && read_boolean(result, &outcome.done) && !entry_read(result, &outcome.entry))
        outcome.entry = (struct entry){0};
    return outcome;
}

/* ---- Into the log */

void writes_begin_command(struct directory *directory, uint32_t flags)
{
    if (directory->command.capacity > 2 * BATCH_BYTES)
        buffer_free(&directory->command);
    writer_uint64(&directory->command, ++directory->serial);
    writer_uint64(&directory->command, flags);
}

void writes_add_operation(struct directory *directory, enum operation operation,
                          const struct buffer *body)
{
    writer_uint64(&directory->command, operation);
    write_slice(&directory->command, slice_of_buffer(body));
}

static uint32_t flags_of(const struct write *write)
{
    enum operation kind = write->operation;
    bool is_tree = kind == OPERATION_SET || kind == OPERATION_CAS || kind == OPERATION_RESTORE;
    return (write->confirm ? COMMAND_CONFIRM : 0) | (is_tree ? COMMAND_TREE : 0) |
           (kind == OPERATION_LEAVE || kind == OPERATION_RESERVE ? COMMAND_SEATS : 0);
}

/* The latest of this node's commands that the member is known to have. */
static uint64_t member_has(const struct directory *directory, uint32_t id)
{
    const struct seat *seat = state_member(directory->state, id);
    if (!seat || id == directory->join.id || seat->lease == directory->store->first_reader)
        return UINT64_MAX;
    return MAX_OF(directory->confirmed[id], seat->joined_revision);
}

/* When to ask about the oldest applied write. One late member may have a cut link. Many mean that
 * the mesh is busy, and their answers would make it busier. */
static uint64_t ask_due_ns(const struct directory *directory)
{
    const struct write *write = write_of(directory->applied.next);
    uint64_t late = 0;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++)
        late += directory->state->seats[id] && member_has(directory, id) < write->revision;
    uint64_t delay_ns = MIN_OF(late * ASK_AFTER_NS, directory->host->timeout_ns);
    uint64_t since_ns = MAX_OF(write->since_ns, directory->asked_ns);
    return since_ns + MAX_OF(delay_ns, 4 * (since_ns - write->since_ns));
}

/* Lists the members that are overdue, and those whose link will not confirm the next command. */
static void list_asked(struct directory *directory, uint32_t flags, struct buffer *ids)
{
    bool is_overdue =
        !list_is_empty(&directory->applied) && directory_now(directory) >= ask_due_ns(directory);
    if (directory->join.id == 0 || (!is_overdue && !(flags & COMMAND_CONFIRM)))
        return;
    uint64_t awaited = is_overdue ? write_of(directory->applied.next)->revision : 0;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        bool is_indirect = flags & COMMAND_CONFIRM && directory->is_indirect[id];
        if (directory->state->seats[id] &&
            member_has(directory, id) < (is_indirect ? UINT64_MAX : awaited))
            writer_uint64(ids, id);
    }
    if (is_overdue)
        directory->asked_ns = directory_now(directory);
}

bool writes_advance(struct directory *directory)
{
    uint32_t flags = 0, count = 0;
    size_t bytes = 0;
    LIST_EACH (link, &directory->queued) {
        struct write *write = write_of(link);
        bytes += write->body.size + WRITER_HEADER_MAX;
        if (count > 0 && bytes > BATCH_BYTES)
            break;
        flags |= flags_of(write);
        write->serial = directory->serial + 1;
        write->position = count++;
        list_remove(link);
        list_append(&directory->sent, link);
    }
    struct buffer asked = {0};
    list_asked(directory, flags, &asked);
    if (count == 0 && asked.size == 0)
        return false;
    writes_begin_command(directory, flags);
    LIST_EACH (link, &directory->sent)
        writes_add_operation(directory, write_of(link)->operation, &write_of(link)->body);
    if (asked.size > 0)
        writes_add_operation(directory, OPERATION_ASK, &asked);
    buffer_free(&asked);
    return true;
}

/* ---- Out of the log */

static void take_results(struct directory *directory)
{
    const struct seat *seat = own_seat(directory);
    struct reader results = slice_reader(slice_of_buffer(&seat->results));
    uint32_t position = 0;
    directory->command.size = 0;
    directory->progress_ns = directory_now(directory);
    LIST_EACH (link, &directory->sent) {
        struct write *write = write_of(link);
        struct slice result = {0};
        while (position <= write->position && read_slice(&results, &result))
            position++;
        write->result.size = 0;
        buffer_append(&write->result, result.bytes, result.size);
        write->revision = seat->serial_revision;
        write->since_ns = directory->progress_ns;
        list_remove(link);
        list_append(&directory->applied, link);
    }
}

/* A master that restarts goes on from the newest copy that it can find. That has every write that
 * was confirmed, but may lack others that this node had seen in the log. They are made again. */
static void take_back_lost(struct directory *directory)
{
    uint64_t kept = own_seat(directory)->serial;
    struct list *applied = &directory->applied;
    directory->command.size = 0;
    requeue(directory, &directory->sent);
    while (!list_is_empty(applied) && write_of(applied->previous)->serial > kept) {
        struct list *last = applied->previous;
        list_remove(last);
        list_append(directory->queued.next, last);
    }
}

void writes_reconcile(struct directory *directory)
{
    if (!directory->is_member)
        return;
    uint64_t serial = own_seat(directory)->serial;
    if (directory->command.size > 0 && serial == directory->serial)
        take_results(directory);
    else if (serial < directory->applied_serial)
        take_back_lost(directory);
    directory->applied_serial = serial;
}

void writes_confirmed(struct directory *directory, uint32_t node, uint64_t revision)
{
    directory->confirmed[node] = MAX_OF(directory->confirmed[node], revision);
}

static void answer_ask(struct directory *directory, uint32_t author, struct reader *ids)
{
    for (uint32_t id; read_node_id(ids, &id);) {
        if (id != directory->join.id)
            continue;
        struct buffer body = {0};
        writer_uint64(&body, author);
        writer_uint64(&body, directory->state->revision);
        directory_post(directory, OPERATION_SEEN, body);
        return;
    }
}

void writes_answer(struct directory *directory, uint32_t author, struct slice bytes)
{
    struct command command;
    struct reader body;
    uint32_t kind, asker;
    uint64_t revision;
    if (!command_read(bytes, &command))
        return;
    if (command.flags & COMMAND_CONFIRM && directory->lease != directory->store->first_reader)
        directory_note(directory, author, PEER_CONFIRM, directory->state->revision);
    while (command_next(&command, &kind, &body)) {
        if (kind == OPERATION_ASK) {
            answer_ask(directory, author, &body);
        } else if (kind == OPERATION_SEEN && read_node_id(&body, &asker) &&
                   asker == directory->join.id && reader_uint64(&body, &revision)) {
            directory->is_indirect[author] |= directory->confirmed[author] < revision;
            writes_confirmed(directory, author, revision);
        }
    }
}

/* ---- Ends */

static void fail_write(struct directory *directory, struct write *write, const char *fate)
{
    char text[sizeof directory->away.text + 128];
    const char *cause = !directory->is_ready    ? directory->away.text
                        : !directory->is_member ? "this node was declared down"
                                                : "it does not answer";
    snprintf(text, sizeof text, "the directory is out of reach: %s (%s)", cause, fate);
    finish(write, text);
}

/* A store that is in reach gets longer: a silent member takes one timeout to go, a large command
 * takes a while, and the store may be slow to say either. */
static uint64_t patience_of(const struct directory *directory)
{
    uint64_t timeout_ns = directory->host->timeout_ns;
    uint64_t upload_ns = directory->command.size / UPLOAD_BYTES_PER_S * NS_PER_S;
    return directory->is_ready ? 2 * timeout_ns + 5 * NS_PER_S + upload_ns : timeout_ns;
}

static void complete_confirmed(struct directory *directory, uint64_t now_ns)
{
    uint64_t all_have = UINT64_MAX;
    uint32_t slowest = 0;
    for (uint32_t id = 0; directory->join.id != 0 && id < DIRECTORY_NODES; id++) {
        if (directory->state->seats[id] && member_has(directory, id) < all_have) {
            all_have = member_has(directory, id);
            slowest = id;
        }
    }
    uint64_t patience_ns = patience_of(directory);
    while (!list_is_empty(&directory->applied)) {
        struct write *write = write_of(directory->applied.next);
        if (!write->confirm || write->revision <= all_have) {
            finish(write, NULL);
        } else if (now_ns >= write->since_ns + patience_ns) {
            char text[128];
            snprintf(text, sizeof text, "node %u has not confirmed the write (outcome unknown)",
                     slowest);
            finish(write, text);
        } else {
            uint64_t ask_at_ns = ask_due_ns(directory);
            if (ask_at_ns > now_ns)
                directory_wake_at(directory, ask_at_ns);
            directory_wake_at(directory, write->since_ns + patience_ns);
            return;
        }
    }
}

/* Time in the queue counts only while nothing moves. */
static void expire(struct directory *directory, struct list *writes, uint64_t now_ns,
                   const char *fate)
{
    LIST_EACH (link, writes) {
        struct write *write = write_of(link);
        if (write->patient)
            continue;
        uint64_t due_ns = MAX_OF(write->since_ns, directory->progress_ns) + patience_of(directory);
        if (now_ns < due_ns) {
            directory->expire_at_ns = MIN_OF(directory->expire_at_ns, due_ns);
            return;
        }
        fail_write(directory, write, fate);
    }
}

void writes_settle(struct directory *directory)
{
    if (list_is_empty(&directory->applied) && list_is_empty(&directory->sent) &&
        list_is_empty(&directory->queued))
        return;
    uint64_t now_ns = directory_now(directory);
    if (!list_is_empty(&directory->applied))
        complete_confirmed(directory, now_ns);
    if (now_ns >= directory->expire_at_ns) {
        directory->expire_at_ns = now_ns + directory->host->timeout_ns;
        expire(directory, &directory->sent, now_ns, "outcome unknown");
        expire(directory, &directory->queued, now_ns, "not sent");
    }
    directory_wake_at(directory, directory->expire_at_ns);
}

/* Takes the writes out of `from` before any is failed, since `done` may make another. Those of
 * this node's own making do no harm when repeated, and are queued again. */
static void fail_all(struct directory *directory, struct list *from, uint32_t only_flags,
                     const char *error)
{
    struct list failed = LIST_INITIALIZER(failed);
    LIST_EACH (link, from) {
        const struct write *write = write_of(link);
        if (only_flags ? flags_of(write) & only_flags : !write->patient) {
            list_remove(link);
            list_append(&failed, link);
        }
    }
    requeue(directory, from);
    while (!list_is_empty(&failed))
        finish(write_of(failed.next), error);
}

void writes_refused(struct directory *directory, const char *cause)
{
    struct command command;
    if (!command_read(slice_of_buffer(&directory->command), &command))
        return;
    directory->command.size = 0;
    bool was_pumping = directory->is_pumping;
    directory->is_pumping = true;
    if (command.flags & COMMAND_TREE) {
        fail_all(directory, &directory->sent, COMMAND_TREE, cause);
    } else {
        while (!list_is_empty(&directory->sent))
            finish(write_of(directory->sent.next), cause);
    }
    directory->is_pumping = was_pumping;
}

void writes_abandon(struct directory *directory)
{
    static const char error[] = "this node was declared down (outcome unknown)";
    directory->command.size = 0;
    fail_all(directory, &directory->sent, 0, error);
    fail_all(directory, &directory->applied, 0, error);
}

void writes_free(struct directory *directory)
{
    requeue(directory, &directory->sent);
    requeue(directory, &directory->applied);
    while (!list_is_empty(&directory->queued))
        finish(write_of(directory->queued.next), "the node has stopped");
    buffer_free(&directory->command);
}
