/* Each piece is one transaction, which takes effect only in the epoch that it names, and only if
 * its key is new: to write the key again would move the piece for those who read it later. */
#include "harbor/directory/etcd/parts.h"

#include "node/base/clock.h"

#include <sodium.h>

#define MIN_TURN_MS 30
#define HEALTHY_BACKLOG_MS 100
#define NODES_PER_BACKLOG 6

enum {
    READ_EPOCH,
    READ_ALIVE
};

/* A command needs its lease to be alive, and an end needs it to be gone. */
static void write_piece(struct etcd_store *store, struct etcd_call *call, const struct piece *piece,
                        etcd_answered *answered)
{
    struct full_key key =
        key_under(store->settings.location.prefix, KEY_LOG KEY_HEX "/" KEY_HEX "-" KEY_HEX,
                  store->epoch, piece->lease, piece->number);
    int64_t lease = piece->number == PIECE_END_OF_LEASE ? 0 : (int64_t)piece->lease;
    struct buffer value = {0};
    piece_write(&value, piece);
    store_txn(store, call,
              json_pack("[oooo]", etcd_if_revision(KEY(store, KEY_EPOCH), store->epoch),
                        etcd_if_revision(key.text, 0),
                        etcd_if_lease(ALIVE_KEY(store, piece->lease), lease),
                        etcd_if_lease(ALIVE_KEY(store, store->lease.id), (int64_t)store->lease.id)),
              json_pack("[oo]", etcd_put(key.text, value.bytes, value.size, 0),
                        etcd_put(KEY(store, KEY_TIP), "", 0, 0)),
              json_pack("[oo]", etcd_get(etcd_key(KEY(store, KEY_EPOCH))),
                        etcd_get(etcd_key(ALIVE_KEY(store, store->lease.id)))),
              answered);
    buffer_free(&value);
}

enum piece_fate {
    PIECE_WRITTEN, /* by this attempt or an earlier one */
    PIECE_TOO_LATE,
    PIECE_LEASE_LOST,
};

static enum piece_fate fate_of(struct etcd_store *store, const json_t *reply, int64_t epoch)
{
    if (etcd_succeeded(reply)) {
        watch_expect(store, etcd_revision(reply));
        return PIECE_WRITTEN;
    }
    if (!etcd_first_pair(etcd_range_reply(reply, READ_ALIVE))) {
        store_start_over(store, "this node's lease in etcd has run out");
        return PIECE_LEASE_LOST;
    }
    int64_t now = etcd_number(etcd_first_pair(etcd_range_reply(reply, READ_EPOCH)), "mod_revision");
    if (now == epoch)
        return PIECE_WRITTEN;
    store->epoch = now;
    return PIECE_TOO_LATE;
}

/* ---- Taking turns */

/* From 1, by lease: among all nodes, or among those that have yet to write. */
static size_t rank_of(const struct etcd_store *store, bool among_newcomers)
{
    size_t rank = 1;
    MAP_EACH (lease, &store->alive)
        rank += lease->id < store->lease.id &&
                !(among_newcomers && map_get(&store->journal.authors, lease->id));
    return rank;
}

/* The first goes at once. If nothing has happened a turn later, the next two go, and then four. */
static uint64_t wait_for_turn_ms(const struct etcd_store *store, size_t rank)
{
    uint64_t turns = 0;
    while (rank >>= 1)
        turns++;
    return turns * MAX_OF(MIN_TURN_MS, 2 * store->client.latency_ms);
}

/* ---- This node's commands */

static size_t next_piece_size(const struct etcd_append *append)
{
    return MIN_OF(append->command.size - append->written, ETCD_PIECE_BYTES);
}

static void on_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply);

static void write_now(uv_timer_t *pause)
{
    struct etcd_store *store = CONTAINER_OF(pause, struct etcd_store, append.pause);
    struct etcd_append *append = &store->append;
    struct piece piece = {.lease = store->lease.id,
                          .number = append->pieces + 1,
                          .bytes = append->command.bytes + append->written,
                          .size = next_piece_size(append)};
    piece.is_last = append->written + piece.size == append->command.size;
    append->epoch = store->epoch;
    append->join_rank = 0;
    write_piece(store, &append->call, &piece, on_written);
}

/* A join makes work for etcd and for every node. One at a time, they come as fast as that is done;
 * all at once, they could hold up renewals until leases ran out and the nodes had to join again. */
static void wait_to_join(struct etcd_store *store, size_t rank)
{
    store->append.join_rank = rank;
    uv_timer_start(&store->append.pause, write_now, wait_for_turn_ms(store, rank), 0);
}

void append_review_join(struct etcd_store *store)
{
    if (store->append.join_rank && rank_of(store, true) < store->append.join_rank)
        wait_to_join(store, rank_of(store, true));
}

/* etcd sends each piece to every node, and renewals queue behind that work. If all nodes of a large
 * mesh kept a piece in its queue, their leases could run out there. So while etcd is behind, they
 * do most of the waiting themselves. */
static void write_next(struct etcd_store *store)
{
    uint64_t backlog_ms = store->client.backlog_ms;
    uint64_t excess_ms = backlog_ms - MIN_OF(backlog_ms, HEALTHY_BACKLOG_MS);
    uint64_t spread_ms =
        MIN_OF(excess_ms * (store->alive.count / NODES_PER_BACKLOG), store->lease_ns / NS_PER_MS);
    if (store->append.pieces == 0)
        wait_to_join(store, rank_of(store, true));
    else if (spread_ms == 0)
        write_now(&store->append.pause);
    else
        uv_timer_start(&store->append.pause, write_now, randombytes_uniform((uint32_t)spread_ms),
                       0);
}

static void take_next_command(struct etcd_append *append)
{
    buffer_free(&append->command);
    append->command = append->next_command;
    append->next_command = (struct buffer){0};
    append->written = 0;
}

static void on_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = CONTAINER_OF(call, struct etcd_store, append.call);
    struct etcd_append *append = &store->append;
    if (fate_of(store, reply, append->epoch) == PIECE_WRITTEN) {
        append->written += next_piece_size(append);
        append->pieces++;
    }
    if (append->written == append->command.size)
        take_next_command(append);
    if (append->command.size > 0)
        write_next(store);
}

/* The watch may deliver a command before its write is answered, so the next can come early. */
void append_command(struct etcd_store *store, const void *bytes, size_t size)
{
    struct etcd_append *append = &store->append;
    if (size == append->command.size && memcmp(bytes, append->command.bytes, size) == 0)
        return;
    append->next_command.size = 0;
    buffer_append(&append->next_command, bytes, size);
    if (append->command.size == 0) {
        take_next_command(append);
        write_next(store);
    }
}

/* ---- The ends of leases. Every node sees a lease go, and one is enough to write its end. */

static bool is_dropped(const struct etcd_store *store, uint64_t lease)
{
    return !map_get(&store->alive, lease);
}

/* 0 when the log has every end, or will have without this node's help. */
static uint64_t lease_to_end(const struct etcd_store *store)
{
    MAP_EACH (entry, &store->journal.authors)
        if (is_dropped(store, entry->id) && !((struct author *)entry->value)->end_is_written)
            return entry->id;
    return 0;
}

static void on_end_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply);

static void write_an_end(uv_timer_t *timer)
{
    struct etcd_store *store = CONTAINER_OF(timer, struct etcd_store, append.end_timer);
    struct piece end = {.lease = lease_to_end(store), .number = PIECE_END_OF_LEASE, .bytes = ""};
    if (!end.lease || !store->watch.is_open)
        return;
    store->append.ending = end.lease;
    store->append.end_epoch = store->epoch;
    write_piece(store, &store->append.end_call, &end, on_end_written);
}

static void on_end_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = CONTAINER_OF(call, struct etcd_store, append.end_call);
    enum piece_fate fate = fate_of(store, reply, store->append.end_epoch);
    struct author *author = map_get(&store->journal.authors, store->append.ending);
    if (fate == PIECE_WRITTEN && author)
        author->end_is_written = true;
    /* Of several nodes that are at it, only the quickest goes straight on. */
    if (etcd_succeeded(reply))
        write_an_end(&store->append.end_timer);
    else if (fate != PIECE_LEASE_LOST)
        append_ends(store);
}

bool append_ends(struct etcd_store *store)
{
    struct etcd_append *append = &store->append;
    if (!append->may_lack_ends)
        return true;
    size_t lacking = 0;
    MAP_EACH (entry, &store->journal.authors)
        lacking += is_dropped(store, entry->id);
    /* Another node is getting on with it. */
    if (lacking < append->lacking_ends)
        uv_timer_stop(&append->end_timer);
    append->lacking_ends = lacking;
    append->may_lack_ends = lacking > 0;
    if (lacking > 0 && !etcd_is_busy(&append->end_call) &&
        !uv_is_active((uv_handle_t *)&append->end_timer))
        uv_timer_start(&append->end_timer, write_an_end,
                       wait_for_turn_ms(store, rank_of(store, false)), 0);
    return lacking == 0;
}

void append_stop(struct etcd_store *store)
{
    struct etcd_append *append = &store->append;
    etcd_cancel(&append->call);
    uv_timer_stop(&append->pause);
    etcd_cancel(&append->end_call);
    uv_timer_stop(&append->end_timer);
    buffer_free(&append->next_command);
    take_next_command(append);
    append->pieces = 0;
    append->join_rank = 0;
}
