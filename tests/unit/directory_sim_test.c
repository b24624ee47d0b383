/* Four nodes count up keys of the datacenter, show each other what they read and compete for a
 * name, under random faults. A ledger checks the directory's promises after every change.
 *
 * SIM_SEEDS sets the number of runs and SIM_SEED the first; SIM_TRACE shows what happens. */
#include "node/service/handle.h"
#include "tests/sim/directory_node.h"
#include "tests/sim/fake_noise.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define NODES 4
#define STEPS 50
#define TIMEOUT_NS (5 * NS_PER_S)

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition) && !world.violation.text[0]) {                                            \
            fail_with(&world.violation, __VA_ARGS__);                                              \
            sim_trace(world.sim, "VIOLATION: %s", world.violation.text);                           \
        }                                                                                          \
    } while (0)
/* cmocka has a macro of that name. */
#define fail_with (fail)

enum bug {
    BUG_NONE,
    BUG_WRITES_DO_NOT_WAIT,
    BUG_READS_IGNORE_THE_LEASE,
    BUG_READS_IGNORE_THE_SENDER,
    BUG_LEASES_END_EARLY,
    BUG_SURVIVORS_KEEP_QUIET,
    BUG_DISK_NEVER_SYNCS,
    BUG_FULL_DISK_IS_FORGOTTEN,
    BUGS
};

struct node {
    struct sim_node sim;
    unsigned pending;
    uint64_t issued, acknowledged; /* the count under its key, which is its id */
    uint64_t owed;                 /* acknowledged, and only with members that the master lacks */
    uint32_t highest_handle;
    bool may_repeat_handles;
    unsigned membership, name_held_in; /* a count of joins */
};

struct request {
    struct write write;
    struct node *node;
    uint64_t count;
    unsigned membership;
};

static struct {
    struct sim *sim;
    struct node nodes[NODES];
    enum bug bug;
    bool is_gentle, is_durable;
    uint64_t calm_from_ns, fence, gap_from, gap_to;
    uint64_t (*save)(struct store_user *user, struct buffer *snapshot);
    struct error violation;
} world;

static struct {
    uint64_t writes, failed_writes, reads, messages, claims, rejoins, crashes, lost_files,
        owed_writes;
} totals;

#define EACH_NODE(each) for (struct node *each = world.nodes; each < world.nodes + NODES; each++)

static uint64_t roll(uint64_t bound)
{
    return sim_random(world.sim, bound);
}

static struct directory *directory_of(const struct node *node)
{
    return node->sim.life ? &node->sim.life->mesh.directory : NULL;
}

static struct node *node_of(struct mesh *mesh)
{
    return CONTAINER_OF(sim_node_of(mesh), struct node, sim);
}

static bool is_leased(const struct node *node)
{
    return directory_of(node) && sim_now(world.sim) < directory_of(node)->lease_until_ns;
}

static bool may_read(const struct node *node)
{
    if (!directory_of(node))
        return false;
    if (world.bug == BUG_READS_IGNORE_THE_LEASE)
        return directory_of(node)->is_member && !directory_of(node)->is_behind;
    if (world.bug == BUG_READS_IGNORE_THE_SENDER)
        return is_leased(node);
    return directory_is_current(directory_of(node), sim_now(world.sim));
}

static uint64_t count_in(const struct node *reader, uint32_t id)
{
    char key = (char)id;
    struct subtree root = subtree_of(directory_of(reader)->state->tree);
    struct reader value = slice_reader(subtree_child(root, (struct slice){&key, 1}).bytes);
    uint64_t count = 0;
    reader_uint64(&value, &count);
    return count;
}

/* ---- The ledger */

static void check_reads(void)
{
    unsigned holders = 0;
    EACH_NODE (reader) {
        holders += is_leased(reader) && reader->name_held_in == reader->membership;
        for (uint32_t id = 1; may_read(reader) && id <= NODES; id++, totals.reads++)
            CHECK(count_in(reader, id) >= world.nodes[id - 1].acknowledged,
                  "node %u reads %" PRIu64 " for key %u after a write of %" PRIu64 " has returned",
                  reader->sim.id, count_in(reader, id), id, world.nodes[id - 1].acknowledged);
    }
    CHECK(holders <= 1, "%u nodes hold the name under a lease", holders);
}

static bool request_ended(struct request *request, const char *error)
{
    request->node->pending--;
    CHECK(!error || !world.is_gentle || !request->node->sim.life, "a write failed: %s", error);
    totals.failed_writes += error != NULL;
    return !error;
}

static void counted(struct write *write, const char *error, struct reader *result)
{
    struct request *request = CONTAINER_OF(write, struct request, write);
    struct node *node = request->node;
    sim_trace(world.sim, "node %u wrote %" PRIu64 ": %s", node->sim.id, request->count,
              error ? error : "done");
    if (request_ended(request, error)) {
        uint64_t status = TREE_BLOCKED, old = 0;
        if (reader_uint64(result, &status) && !reader_uint64(result, &old))
            old = 0;
        CHECK(status == TREE_WRITTEN && old >= node->acknowledged && old < request->count,
              "node %u's write of %" PRIu64 " replaced %" PRIu64 ", after %" PRIu64, node->sim.id,
              request->count, old, node->acknowledged);
        bool is_in_gap = write->revision > world.gap_from && write->revision < world.gap_to;
        *(is_in_gap ? &node->owed : &node->acknowledged) = request->count;
        totals.writes++;
        check_reads();
    }
    free(request);
}

static void claimed(struct write *write, const char *error, struct reader *result)
{
    struct request *request = CONTAINER_OF(write, struct request, write);
    struct entry_outcome outcome = entry_outcome_read(error, result);
    if (request_ended(request, error) && outcome.done && is_leased(request->node) &&
        request->membership == request->node->membership) {
        sim_trace(world.sim, "node %u has the name, with fence %" PRIu64, request->node->sim.id,
                  outcome.entry.revision);
        CHECK(outcome.entry.revision >= world.fence, "the fencing number has fallen");
        world.fence = outcome.entry.revision;
        request->node->name_held_in = request->membership;
        totals.claims++;
        check_reads();
    }
    free(request);
}

/* A master that dies takes with it what only it had, and a message from it may say so. */
static enum send_result shown(struct mesh *mesh, uint32_t destination, struct message *message)
{
    struct node *node = node_of(mesh);
    struct shown {
        uint64_t revision, counts[NODES];
    } seen;
    memcpy(&seen, message->data, sizeof seen);
    bool is_same_log = seen.revision >> 24 == mesh->directory.state->revision >> 24;
    for (uint32_t id = 1; may_read(node) && is_same_log && id <= NODES; id++)
        CHECK(count_in(node, id) >= seen.counts[id - 1],
              "node %u reads less for key %u than node %u had seen", node->sim.id, id,
              handle_node(message->source));
    totals.messages++;
    message_free(message);
    return SEND_OK;
}

static void joined(struct mesh *mesh, uint32_t id, uint32_t handle_base)
{
    struct node *node = node_of(mesh);
    node->membership++;
    totals.rejoins += handle_base == 0;
    CHECK(handle_base || !world.is_gentle, "node %u was declared down", id);
    CHECK(!handle_base || node->may_repeat_handles || handle_base > node->highest_handle,
          "node %u repeats its handles", id);
    if (handle_base) {
        node->highest_handle = node->sim.handle_counter = handle_base;
        node->may_repeat_handles = false;
    }
}

/* A master that could reach no member at its restart lacks writes until one is back. */
static void progressed(struct mesh *mesh)
{
    if (mesh->directory.state->gap_to > world.gap_to) {
        world.gap_from = mesh->directory.state->gap_from;
        world.gap_to = mesh->directory.state->gap_to;
        EACH_NODE (node) {
            node->owed = node->acknowledged;
            node->acknowledged = MIN_OF(node->acknowledged, count_in(node_of(mesh), node->sim.id));
            totals.owed_writes += node->owed - node->acknowledged;
        }
    }
    check_reads();
}

static void failed(struct mesh *mesh, const char *cause)
{
    CHECK(false, "node %u gave up: %s", node_of(mesh)->sim.id, cause);
}

static void entry_changed(struct mesh *mesh, const struct entry *entry, bool gone, bool may_return)
{
}

static void entry_lost(struct mesh *mesh, const struct entry *entry)
{
}

static void tree_changed(struct mesh *mesh, struct slice path, struct subtree before,
                         struct subtree after)
{
}

static void reach_changed(struct mesh *mesh, uint32_t node, const char *cause)
{
}

static const struct mesh_events events = {
    joined, entry_changed, entry_lost, tree_changed, progressed, failed, reach_changed, shown,
};

/* ---- What programs do */

static struct request *new_request(struct node *node, enum operation operation,
                                   void (*done)(struct write *, const char *, struct reader *))
{
    struct request *request = must_zalloc(sizeof *request);
    request->write = (struct write){
        .operation = operation, .confirm = world.bug != BUG_WRITES_DO_NOT_WAIT, .done = done};
    request->node = node;
    request->membership = node->membership;
    node->pending++;
    return request;
}

static void count_up(void *context)
{
    struct node *node = context;
    struct request *request = new_request(node, OPERATION_SET, counted);
    writer_uint64(&request->write.body, 1);
    writer_uint64(&request->write.body, node->sim.id);
    writer_uint64(&request->write.body, request->count = ++node->issued);
    directory_write(directory_of(node), &request->write);
}

static void claim(void *context)
{
    struct node *node = context;
    struct request *request = new_request(node, OPERATION_ENTRY, claimed);
    struct entry name = {slice_of("name"), slice_of("BANK")};
    name.owner = node->sim.id << HANDLE_NODE_SHIFT | directory_of(node)->last_counter;
    entry_change_write(&(struct entry_change){ENTRY_CLAIM, name}, &request->write.body);
    directory_write(directory_of(node), &request->write);
}

static void show(void *context)
{
    struct node *node = context;
    uint32_t to = (node->sim.id + (uint32_t)roll(NODES - 1)) % NODES + 1;
    if (!may_read(node))
        return;
    uint64_t seen[1 + NODES] = {directory_of(node)->state->revision};
    for (uint32_t id = 1; id <= NODES; id++)
        seen[id] = count_in(node, id);
    struct message *message = message_copy(seen, sizeof seen);
    message_stamp(message, node->sim.id << HANDLE_NODE_SHIFT | 1, PTYPE_TEXT, 0);
    router_send(node->sim.life->mesh.router, NULL, to << HANDLE_NODE_SHIFT | 1, message);
}

static void work(struct node *node)
{
    if (!directory_of(node) || !directory_of(node)->has_joined)
        return;
    node->highest_handle = node->sim.handle_counter += (uint32_t)roll(1000);
    for (uint64_t i = roll(4); i > 0; i--)
        sim_after(node->sim.machine, roll(10 * NS_PER_MS), count_up, node);
    for (uint64_t i = roll(4); i > 0; i--)
        sim_after(node->sim.machine, roll(20 * NS_PER_MS), show, node);
    if (roll(4) == 0)
        sim_after(node->sim.machine, roll(10 * NS_PER_MS), claim, node);
}

/* ---- Faults */

static uint64_t save_nothing(struct store_user *user, struct buffer *snapshot)
{
    return snapshot ? world.save(user, snapshot) : 0;
}

static void start(struct node *node)
{
    /* Only chance keeps handles apart then. */
    if (node->sim.is_file_behind)
        EACH_NODE (each)
            each->may_repeat_handles = true;
    sim_node_start(&node->sim, &events);
    struct store_user *user = &directory_of(node)->user;
    world.save = user->save;
    if (world.bug == BUG_SURVIVORS_KEEP_QUIET)
        user->save = save_nothing;
}

static void crash(struct node *node, bool loses_power)
{
    sim_node_crash(&node->sim, loses_power);
    node->membership++;
    totals.crashes++;
    EACH_NODE (each)
        each->owed = 0;
}

static void store_closed(void)
{
}

/* As harbor/service.c stops a node, which may run out of time at any point. */
static void stop(struct node *node)
{
    struct directory *directory = directory_of(node);
    directory_leave(directory);
    for (uint64_t left = roll(100); left > 0 && directory->is_member && directory->is_ready; left--)
        sim_run(world.sim, NS_PER_MS);
    directory->store->close(directory->store, store_closed);
    sim_run(world.sim, roll(30 * NS_PER_MS));
    crash(node, false);
}

static void heal_all(void)
{
    EACH_NODE (from) {
        EACH_NODE (to)
            sim_heal(from->sim.machine, to->sim.machine);
        if (from->sim.machine->paused)
            sim_resume(from->sim.machine);
        from->sim.disk_is_full = false;
    }
    world.calm_from_ns = MIN_OF(world.calm_from_ns, sim_now(world.sim) + 2 * TIMEOUT_NS);
}

/* Unless the tree is durable, it is only promised to outlive the loss of one node at a time. */
static bool may_crash(const struct node *victim)
{
    const struct directory *master = directory_of(&world.nodes[0]);
    if (world.is_durable)
        return true;
    if (!master || !master->is_member || world.nodes[0].sim.machine->paused)
        return false;
    unsigned others = 0;
    EACH_NODE (node) {
        const struct seat *seat = state_member(master->state, node->sim.id);
        bool lives = directory_of(node) && directory_of(node)->has_joined;
        others += node != victim && lives;
        if (seat && !(lives && seat->incarnation == directory_of(node)->join.incarnation))
            return false;
    }
    return others > 0;
}

static void lose_master_and_file(void)
{
    struct node *master = &world.nodes[0];
    EACH_NODE (node)
        if (!may_read(node) || !directory_of(node)->is_ready)
            return;
    crash(master, false);
    master->sim.file.size = master->sim.synced_file.size = 0;
    master->sim.is_file_behind = false;
    totals.lost_files++;
    sim_run(world.sim, roll(2 * TIMEOUT_NS));
    start(master);
    sim_run(world.sim, NS_PER_S);
}

static void isolate(struct node *lonely)
{
    EACH_NODE (node) {
        sim_cut(node->sim.machine, lonely->sim.machine);
        sim_cut(lonely->sim.machine, node->sim.machine);
    }
    world.calm_from_ns = UINT64_MAX;
}

/* The master comes back while no other node can reach it. */
static void restart_master_alone(bool loses_power, uint64_t duration_ns)
{
    struct node *master = &world.nodes[0];
    crash(master, loses_power);
    master->sim.disk_is_full = false;
    isolate(master);
    start(master);
    sim_run(world.sim, duration_ns);
}

/* The file comes to name no node that lives. */
static void replace_followers_on_full_disk(void)
{
    world.nodes[0].sim.disk_is_full = true;
    world.calm_from_ns = UINT64_MAX;
    for (struct node *node = world.nodes + 1; node < world.nodes + NODES; node++) {
        if (node->sim.life)
            crash(node, false);
        start(node);
    }
    sim_run(world.sim, NS_PER_S);
}

static void inflict(void)
{
    struct node *a = &world.nodes[roll(NODES)], *b = &world.nodes[roll(NODES)];
    uint64_t fault = world.is_gentle ? roll(2) * 100 : roll(15);
    if (fault == 0) {
        sim_reset(a->sim.machine, b->sim.machine);
    } else if (fault == 100) {
        sim_cut(a->sim.machine, b->sim.machine);
        sim_run(world.sim, roll(2 * NS_PER_S));
        heal_all();
        sim_run(world.sim, NS_PER_S);
    } else if (fault <= 2) {
        sim_cut(a->sim.machine, b->sim.machine);
        world.calm_from_ns = UINT64_MAX;
    } else if (fault == 3 && a->sim.life && !a->sim.machine->paused) {
        sim_pause(a->sim.machine);
        world.calm_from_ns = UINT64_MAX;
    } else if (fault == 4 || fault == 5) {
        a = fault == 4 ? a : world.nodes;
        bool is_orderly = !a->sim.machine->paused && roll(3) == 0;
        if (a->sim.life && may_crash(a) && is_orderly)
            stop(a);
        else if (a->sim.life && may_crash(a))
            crash(a, roll(2));
    } else if (fault == 6 && world.is_durable && roll(4) == 0) {
        EACH_NODE (node)
            if (node->sim.life)
                crash(node, true);
    } else if (fault == 7 && sim_now(world.sim) >= world.calm_from_ns) {
        lose_master_and_file();
    } else if (fault == 8 && world.is_durable) {
        world.nodes[0].sim.disk_is_full = true;
        world.calm_from_ns = UINT64_MAX;
    } else if (fault == 9 || fault == 10) {
        heal_all();
    } else if (fault == 11) {
        if (world.is_durable && roll(2))
            replace_followers_on_full_disk();
        bool loses_power = roll(2);
        if (world.nodes[0].sim.life && may_crash(world.nodes))
            restart_master_alone(loses_power, roll(2 * TIMEOUT_NS));
    } else if (fault > 11) {
        EACH_NODE (node)
            if (!node->sim.life && roll(3))
                start(node);
    }
}

/* ---- A run */

static void check_recovery(void)
{
    heal_all();
    EACH_NODE (node)
        if (!node->sim.life)
            start(node);
    sim_run(world.sim, 3 * TIMEOUT_NS);
    world.is_gentle = true;
    EACH_NODE (node) {
        CHECK(count_in(node, node->sim.id) >= node->owed, "node %u's write of %" PRIu64 " is lost",
              node->sim.id, node->owed);
        count_up(node);
    }
    sim_run(world.sim, NS_PER_S);
    const struct state *first = directory_of(world.nodes)->state;
    EACH_NODE (node) {
        const struct state *state = directory_of(node)->state;
        struct list differences = LIST_INITIALIZER(differences);
        entries_compare(&first->entries, &state->entries, &differences);
        CHECK(may_read(node), "node %u has not recovered", node->sim.id);
        CHECK(node->pending == 0 && node->acknowledged == node->issued, "node %u's writes hang",
              node->sim.id);
        CHECK(state->revision == first->revision &&
                  subtree_equals(subtree_of(state->tree), subtree_of(first->tree)) &&
                  list_is_empty(&differences),
              "node %u's copy differs", node->sim.id);
        for (struct list *link; (link = list_shift(&differences));)
            free(CONTAINER_OF(link, struct record, link));
    }
}

static void begin_run(uint64_t seed, enum bug bug)
{
    memset(&world, 0, sizeof world);
    world.sim = sim_new(seed);
    world.bug = bug;
    world.is_gentle = seed % 8 == 0;
    world.is_durable = seed % 2 == 1;
    sim_set_delay(world.sim, (1 + roll(10)) * NS_PER_MS);
    sim_set_stragglers(world.sim, seed % 3 == 0);
    for (uint32_t id = 1; id <= NODES; id++) {
        char name[16];
        snprintf(name, sizeof name, "node%u", id);
        world.nodes[id - 1] = (struct node){
            .sim = {sim_machine(world.sim, name), id, world.is_durable,
                    bug == BUG_LEASES_END_EARLY && id == 1 ? TIMEOUT_NS / 2 : TIMEOUT_NS,
                    .disk_never_syncs = bug == BUG_DISK_NEVER_SYNCS,
                    .disk_hides_failure = bug == BUG_FULL_DISK_IS_FORGOTTEN},
            .membership = 1,
        };
        start(&world.nodes[id - 1]);
    }
    sim_run(world.sim, 2 * NS_PER_S);
}

/* Returns the first broken promise, or NULL. */
static const char *end_run(void)
{
    if (!world.violation.text[0])
        check_recovery();
    EACH_NODE (node) {
        if (node->sim.life)
            sim_node_crash(&node->sim, false);
        buffer_free(&node->sim.file);
        buffer_free(&node->sim.synced_file);
    }
    sim_free(world.sim);
    return world.violation.text[0] ? world.violation.text : NULL;
}

static const char *simulate(uint64_t seed, enum bug bug)
{
    begin_run(seed, bug);
    for (int step = 0; step < STEPS && !world.violation.text[0]; step++) {
        EACH_NODE (node)
            work(node);
        sim_run(world.sim, roll(30 * NS_PER_MS));
        inflict();
        sim_run(world.sim, roll(roll(8) ? 300 * NS_PER_MS : 8 * NS_PER_S));
    }
    return end_run();
}

static uint64_t number_from(const char *variable, uint64_t fallback)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void promises_hold_under_faults(void **state)
{
    uint64_t first = number_from("SIM_SEED", 1);
    uint64_t count = number_from("SIM_SEEDS", getenv("SIM_SEED") ? 1 : 300);
    for (uint64_t seed = first; seed < first + count; seed++) {
        const char *violation = simulate(seed, BUG_NONE);
        if (violation)
            fail_msg("SIM_SEED=%" PRIu64 ": %s", seed, violation);
    }
    print_message("%" PRIu64 " writes, %" PRIu64 " failed; %" PRIu64 " reads, %" PRIu64
                  " messages, %" PRIu64 " claims; %" PRIu64 " crashes, %" PRIu64
                  " lost files, %" PRIu64 " rejoins, %" PRIu64 " writes lacked by a master\n",
                  totals.writes, totals.failed_writes, totals.reads, totals.messages, totals.claims,
                  totals.crashes, totals.lost_files, totals.rejoins, totals.owed_writes);
    if (count >= 100)
        assert_true(totals.failed_writes && totals.claims && totals.rejoins && totals.lost_files);
}

static void planted_bugs_are_found(void **state)
{
    for (enum bug bug = BUG_NONE + 1; bug < BUGS; bug++) {
        uint64_t seed = 1;
        while (!simulate(seed, bug))
            if (++seed > 5000)
                fail_msg("bug %d goes unnoticed", bug);
        print_message("bug %d, seed %" PRIu64 ": %s\n", bug, seed, world.violation.text);
    }
}

static void a_seed_replays(void **state)
{
    uint64_t reads[3] = {totals.reads};
    for (int run = 1; run <= 2; run++) {
        simulate(7, BUG_NONE);
        reads[run] = totals.reads;
    }
    assert_int_equal(reads[1] - reads[0], reads[2] - reads[1]);
}

/* ---- Orders of events that random faults meet once in thousands of runs */

#define SEED_WITH_MEMORY_TREE 2

static void connect_nodes(struct node *a, struct node *b)
{
    sim_heal(a->sim.machine, b->sim.machine);
    sim_heal(b->sim.machine, a->sim.machine);
}

static void assert_promises_held(void)
{
    const char *violation = end_run();
    if (violation)
        fail_msg("%s", violation);
}

static void a_borrowed_copy_confirms_no_write(void **state)
{
    struct node *master = &world.nodes[0], *writer = &world.nodes[1], *late = &world.nodes[2];
    begin_run(SEED_WITH_MEMORY_TREE, BUG_NONE);
    isolate(late);
    count_up(writer);
    sim_run(world.sim, 100 * NS_PER_MS);
    restart_master_alone(true, 0);
    connect_nodes(late, master);
    sim_reset(late->sim.machine, master->sim.machine);
    sim_run(world.sim, 250 * NS_PER_MS);
    connect_nodes(late, writer);
    directory_peer_at(directory_of(late), writer->sim.id, directory_of(writer)->state->revision);
    sim_run(world.sim, 100 * NS_PER_MS);
    assert_int_equal(count_in(late, writer->sim.id), 1);
    sim_run(world.sim, NS_PER_S);
    assert_promises_held();
}

static void a_value_from_an_earlier_gap_replaces_nothing(void **state)
{
    struct node *master = &world.nodes[0], *writer = &world.nodes[1], *late = &world.nodes[2];
    begin_run(SEED_WITH_MEMORY_TREE, BUG_NONE);
    count_up(writer);
    sim_run(world.sim, NS_PER_S);
    restart_master_alone(true, 2 * TIMEOUT_NS);
    connect_nodes(late, master);
    for (int step = 0; !directory_of(late)->state->gap_to; step++) {
        assert_true(step < 1000000);
        sim_run(world.sim, 10 * NS_PER_US);
    }
    isolate(late);
    connect_nodes(writer, master);
    count_up(writer);
    sim_run(world.sim, TIMEOUT_NS / 2);
    assert_int_equal(writer->acknowledged, 2);
    restart_master_alone(false, 2 * TIMEOUT_NS);
    connect_nodes(late, master);
    sim_run(world.sim, TIMEOUT_NS);
    assert_promises_held();
}

static void a_silent_rival_is_not_timed_while_the_master_is_away(void **state)
{
    struct node *master = &world.nodes[0], *successor = &world.nodes[2];
    begin_run(SEED_WITH_MEMORY_TREE, BUG_NONE);
    sim_cut(successor->sim.machine, successor->sim.machine);
    crash(successor, false);
    start(successor);
    sim_run(world.sim, TIMEOUT_NS / 2);
    assert_non_null(strstr(successor->sim.machine->log.bytes, "the silent node"));
    sim_pause(master->sim.machine);
    sim_run(world.sim, 4 * TIMEOUT_NS);
    sim_resume(master->sim.machine);
    sim_run(world.sim, 2 * TIMEOUT_NS);
    assert_promises_held();
}

static void a_silent_rival_is_timed_by_the_masters_longer_timeout(void **state)
{
    struct node *successor = &world.nodes[2];
    begin_run(SEED_WITH_MEMORY_TREE, BUG_NONE);
    sim_cut(successor->sim.machine, successor->sim.machine);
    crash(successor, false);
    successor->sim.timeout_ns = TIMEOUT_NS / 10;
    start(successor);
    sim_run(world.sim, 2 * TIMEOUT_NS);
    assert_non_null(strstr(successor->sim.machine->log.bytes, "the silent node"));
    assert_true(may_read(successor));
    assert_promises_held();
}

static void a_silent_rival_that_keeps_its_lease_keeps_its_id(void **state)
{
    struct node *rival = &world.nodes[2], *twin = &world.nodes[3];
    begin_run(SEED_WITH_MEMORY_TREE, BUG_NONE);
    crash(twin, false);
    sim_cut(twin->sim.machine, rival->sim.machine);
    twin->sim.id = rival->sim.id;
    start(twin);
    sim_run(world.sim, 4 * TIMEOUT_NS);
    assert_true(may_read(rival));
    assert_non_null(strstr(world.violation.text, "harbor id 3 is taken"));
    end_run();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(promises_hold_under_faults),
        cmocka_unit_test(planted_bugs_are_found),
        cmocka_unit_test(a_seed_replays),
        cmocka_unit_test(a_borrowed_copy_confirms_no_write),
        cmocka_unit_test(a_value_from_an_earlier_gap_replaces_nothing),
        cmocka_unit_test(a_silent_rival_is_not_timed_while_the_master_is_away),
        cmocka_unit_test(a_silent_rival_is_timed_by_the_masters_longer_timeout),
        cmocka_unit_test(a_silent_rival_that_keeps_its_lease_keeps_its_id),
    };
    if (getenv("SIM_SEED"))
        cmocka_set_test_filter("promises*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
