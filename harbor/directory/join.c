/* Becoming a member, staying one and leaving. Before it joins, a node finds out two things by
 * dialling other nodes: whether the member that has its id is still alive, and whether any node of
 * the mesh is. Silence proves neither, so it waits for the first and assumes the second. */
#include "harbor/directory/internal.h"
#include "node/service/handle.h"

#define RETRY_NS (100 * NS_PER_MS)
#define RESERVE_PERIOD_NS NS_PER_S

static void give_up(struct directory *directory, const struct error *err)
{
    directory->is_leaving = true;
    directory->events->failed(directory->context, err->text);
}

void join_check_membership(struct directory *directory)
{
    int id = directory->lease ? state_find_lease(directory->state, directory->lease) : -1;
    if ((id >= 0) == directory->is_member)
        return;
    directory->is_member = id >= 0;
    if (!directory->is_member) {
        atomic_store(&directory->lease_until_ns, 0);
        if (!directory->is_leaving)
            directory_log(directory->host, LOG_LEVEL_WARNING,
                          "this node was declared down, and joins the mesh again");
        writes_abandon(directory);
        return;
    }
    bool is_first = !directory->has_joined;
    directory->has_joined = true;
    directory->join.id = (uint32_t)id;
    directory->join.replaces = directory->join.all_ended_at = 0;
    directory->rival_since_ns = 0;
    directory->is_surveyed = true;
    directory->command.size = 0;
    directory->last_counter = own_seat(directory)->handle_base;
    directory->progress_ns = directory_now(directory);
    directory->events->joined(directory->context, (uint32_t)id,
                              is_first ? own_seat(directory)->handle_base : 0);
    directory_wake_at(directory, directory->progress_ns);
}

static void probe(struct directory *directory, const struct seat *seat, probe_done *done)
{
    directory->is_probing = true;
    directory->probed_incarnation = seat->incarnation;
    directory->host->probe(directory->host, seat->address, done, directory);
}

/* ---- A member that has this node's id, or with "auto" its address */

static const struct seat *find_rival(const struct directory *directory)
{
    const struct join *join = &directory->join;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = state_member(directory->state, id);
        if (seat && seat->incarnation != join->incarnation && seat->incarnation != join->replaces &&
            (join->id == JOIN_ANY_ID ? strcmp(seat->address, join->address) == 0 : id == join->id))
            return seat;
    }
    return NULL;
}

/* How long a node that has gone may stay a member. */
static uint64_t lingering_ns(const struct directory *directory)
{
    return MAX_OF(directory->host->timeout_ns, directory->store->silence_ns);
}

/* Of a silent rival. A store that has been away restarts every lease, so only the time since then
 * counts. */
static bool has_kept_its_lease(const struct directory *directory, uint64_t now_ns)
{
    uint64_t since_ns = MAX_OF(directory->rival_since_ns, directory->in_reach_since_ns);
    return directory->is_ready && now_ns < directory->renewed_until_ns &&
           now_ns > since_ns + 3 * lingering_ns(directory);
}

static void rival_probed(void *context, bool answered, uint64_t incarnation)
{
    struct directory *directory = context;
    const struct seat *rival = find_rival(directory);
    uint64_t now_ns = directory_now(directory);
    directory->is_probing = false;
    if (answered && incarnation != directory->probed_incarnation) {
        directory->join.replaces = directory->probed_incarnation;
    } else if (rival && rival->incarnation == directory->probed_incarnation) {
        if (!answered && !directory->rival_since_ns) {
            directory->rival_since_ns = now_ns;
            directory_log(directory->host, LOG_LEVEL_INFO,
                          "waiting to join the mesh: the silent node at %s has this harbor id",
                          rival->address);
        }
        bool is_alive = answered || has_kept_its_lease(directory, now_ns);
        struct error err;
        if (is_alive && directory->join.id == JOIN_ANY_ID) {
            fail(&err, "the address %s is taken: a live node of the mesh has it", rival->address);
            give_up(directory, &err);
        } else if (is_alive) {
            fail(&err, "harbor id %u is taken: the node at %s is alive and has it",
                 directory->join.id, rival->address);
            give_up(directory, &err);
        }
        directory->join_at_ns = now_ns + RETRY_NS;
    }
    directory_pump(directory);
}

/* ---- Whether the whole mesh has stopped */

static void survey_again(struct directory *directory, uint64_t delay_ns)
{
    directory->next_seat = 0;
    directory->join_at_ns = directory_now(directory) + delay_ns;
    directory_wake_at(directory, directory->join_at_ns);
}

/* A node that has a lease may only be out of this one's reach, through a firewall or a wrong
 * address. Then the whole tree is at stake, so nothing less than its successor proves its end. */
static bool may_be_alive(const struct directory *directory, uint32_t id, uint64_t answerer)
{
    const struct join *join = &directory->join;
    const struct seat *member = state_member(directory->state, id);
    bool is_predecessor = join->id == id || join->id == JOIN_ANY_ID;
    return member && member->incarnation != join->replaces &&
           (answerer == 0 || (answerer == join->incarnation && !is_predecessor));
}

static void seat_probed(void *context, bool answered, uint64_t incarnation)
{
    struct directory *directory = context;
    uint32_t id = directory->next_seat - 1;
    const struct seat *member = state_member(directory->state, id);
    directory->is_probing = false;
    if (!answered && incarnation == PROBE_STRANGER && member) {
        /* A member that no other can link to would be of no use. */
        if (!directory->has_met_stranger)
            directory_log(directory->host, LOG_LEVEL_WARNING,
                          "waiting to join the mesh: node %u at %s has another secret or version",
                          id, member->address);
        directory->has_met_stranger = true;
        survey_again(directory, 10 * RETRY_NS);
    } else if (!answered || incarnation == directory->probed_incarnation) {
        directory->is_surveyed = true;
    } else if (may_be_alive(directory, id, incarnation)) {
        directory->doubted_seat = id;
    }
    directory_pump(directory);
}

/* Dials the nodes that are not known to have ended, one by one. True once there is a verdict. */
static bool survey(struct directory *directory)
{
    if (directory->is_surveyed)
        return true;
    if (directory->next_seat == 0) {
        directory->surveyed_revision = directory->state->revision;
        directory->doubted_seat = 0;
    }
    /* A lone node has no address, and its file has one user at a time. */
    while (directory->join.address[0] && directory->next_seat < DIRECTORY_NODES) {
        const struct seat *seat = directory->state->seats[directory->next_seat++];
        if (seat && seat->incarnation && seat->address[0]) {
            probe(directory, seat, seat_probed);
            return false;
        }
    }
    uint64_t now_ns = directory_now(directory);
    uint32_t doubted =
        directory->state->seats[directory->doubted_seat] ? directory->doubted_seat : 0;
    if (doubted && !directory->doubt_until_ns) {
        directory->doubt_until_ns = now_ns + 2 * lingering_ns(directory) + 2 * NS_PER_S;
        directory_log(directory->host, LOG_LEVEL_INFO,
                      "waiting to join the mesh: node %u is still a member, but is not at %s",
                      doubted, directory->state->seats[doubted]->address);
    }
    if (doubted && now_ns < directory->doubt_until_ns) {
        survey_again(directory, RETRY_NS);
        return false;
    }
    directory->is_surveyed = true;
    directory->join.all_ended_at = doubted ? 0 : directory->surveyed_revision;
    return true;
}

static bool has_free_id(const struct state *state)
{
    for (uint32_t id = 1; id < DIRECTORY_NODES; id++)
        if (!state_member(state, id))
            return true;
    return false;
}

bool join_advance(struct directory *directory)
{
    struct join *join = &directory->join;
    if (directory->is_probing || directory->is_leaving)
        return false;
    if (directory_now(directory) < directory->join_at_ns) {
        directory_wake_at(directory, directory->join_at_ns);
        return false;
    }
    const struct seat *rival = find_rival(directory);
    if (rival && join->address[0] && rival->address[0]) {
        probe(directory, rival, rival_probed);
        return false;
    }
    if (!survey(directory))
        return false;
    if (join->id == JOIN_ANY_ID && !join->replaces && !has_free_id(directory->state)) {
        struct error err;
        fail(&err, "harbor is \"auto\", but all %d ids are taken", DIRECTORY_NODES - 1);
        give_up(directory, &err);
        return false;
    }

    join->is_rejoin = directory->has_joined;
    if (join->is_rejoin)
        join->handle_counter = directory->host->handle_counter(directory->host);
    struct buffer body = {0};
    join_write(join, &body);
    writes_begin_command(directory, COMMAND_SEATS);
    writes_add_operation(directory, OPERATION_JOIN, &body);
    buffer_free(&body);
    directory->join_at_ns = directory_now(directory) + RETRY_NS;
    return true;
}

/* ---- Handles */

static void post_mark(struct directory *directory, enum operation operation, uint32_t mark)
{
    struct buffer body = {0};
    writer_uint64(&body, mark);
    directory_post(directory, operation, body);
}

/* Keeps the directory's mark well ahead of the counter, further the faster services start, so that
 * the next life of this node begins beyond every handle of this one. */
void join_reserve_handles(struct directory *directory)
{
    if (!directory->is_member || directory->is_leaving ||
        (directory->join.id == 0 && !directory->join.durable))
        return;
    uint64_t now_ns = directory_now(directory);
    if (now_ns >= directory->reserve_at_ns && directory->is_ready) {
        uint32_t counter = directory->host->handle_counter(directory->host);
        uint32_t pace = (counter - directory->last_counter) & HANDLE_COUNTER_MASK;
        uint32_t left = (own_seat(directory)->handle_mark - counter) & HANDLE_COUNTER_MASK;
        uint32_t wanted = HANDLES_RESERVED + MIN_OF(pace * 8, HANDLE_COUNTER_MASK / 8);
        bool is_past_mark = left > HANDLE_COUNTER_MASK / 2;
        if (is_past_mark || left < wanted / 4 * 3)
            post_mark(directory, OPERATION_RESERVE, handle_counter_after(counter, wanted));
        directory->last_counter = counter;
    }
    if (now_ns >= directory->reserve_at_ns)
        directory->reserve_at_ns = now_ns + RESERVE_PERIOD_NS;
    directory_wake_at(directory, directory->reserve_at_ns);
}

void directory_leave(struct directory *directory)
{
    enum {
        LATE_STARTERS = 4096
    };
    directory->is_leaving = true;
    uint32_t counter = directory->host->handle_counter(directory->host);
    post_mark(directory, OPERATION_LEAVE, handle_counter_after(counter, LATE_STARTERS));
}
