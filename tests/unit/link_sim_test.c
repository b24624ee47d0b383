/* Three nodes exchange sends, calls and redirects under random faults, and a ledger checks the
 * link's promises. Odd seeds join them as a mesh, and even ones as cluster does.
 *
 * SIM_SEEDS sets the number of runs and SIM_SEED the first; SIM_TRACE shows what happens. */
#include "harbor/link/state.h"
#include "harbor/router.h"
#include "tests/sim/fake_noise.h"
#include "tests/sim/network.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define NODES 3
#define SERVICES 2
#define STEPS 60
#define BURST 6
#define ENTRIES (STEPS * BURST + 1)
#define TIMEOUT_NS (5 * NS_PER_S)

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error("SIM_SEED=%" PRIu64 ": ", world.seed);                                     \
            print_error(__VA_ARGS__);                                                              \
            print_error("\n");                                                                     \
            _fail(__FILE__, __LINE__);                                                             \
        }                                                                                          \
    } while (0)

struct node {
    struct sim_machine *machine;
    uint32_t id, life;
    struct router *router;
    struct link_group *group;
    struct link *links[NODES]; /* unless it is a mesh */
    unsigned downs[NODES];
    uint64_t revision, revisions_seen[NODES];
    /* The last time at which each other node could be heard, and at which anything befell the two.
     */
    uint64_t audible_ns[NODES], disturbed_ns[NODES];
    uint64_t lost_sends[NODES];
};

/* A message, which its session number finds. */
struct entry {
    uint32_t source, destination, size;
    int previous;   /* of the same pair */
    unsigned downs; /* that its sender had seen of the receiver's node */
    uint64_t revision;
    bool is_call, refused, never_sent, failed;
    unsigned arrivals, hops, ends;
    struct node *holder;
    struct link *came_by;
};

static struct {
    uint64_t seed;
    bool is_mesh, is_gentle, is_hasty;
    bool is_one_way; /* only the higher id of two can dial, as from behind a firewall */
    struct sim *sim;
    struct node nodes[NODES];
    struct entry entries[ENTRIES];
    int entry_count;
    struct map newest_sent, newest_arrived;
} world;

static struct {
    uint64_t arrived, lost, replied, unknown, never_sent, redirected, resets;
} totals;

static uint8_t pattern[1 << 17];

static uint64_t roll(uint64_t bound)
{
    return sim_random(world.sim, bound);
}

static struct node *node_of(uint32_t handle)
{
    return &world.nodes[handle_node(handle) - 1];
}

static uint32_t any_service(const struct node *node)
{
    return node->id << HANDLE_NODE_SHIFT | node->life << 8 | (uint32_t)roll(SERVICES);
}

static bool is_alive(uint32_t handle)
{
    return node_of(handle)->machine->hub && (handle >> 8 & 0xffff) == node_of(handle)->life;
}

static int id_of(const struct entry *entry)
{
    return (int)(entry - world.entries);
}

static struct link *link_between(const struct node *from, const struct node *to)
{
    return world.is_mesh ? from->group->events->member(from->router, to->id)
                         : from->links[to->id - 1];
}

static void transmit(struct link *link, const struct entry *entry, uint32_t source, uint32_t to,
                     int type)
{
    struct message *message = message_copy(pattern + id_of(entry), entry->size);
    message_stamp(message, source, type, id_of(entry));
    if (entry->is_call && !message_is_reply(message))
        message->flags |= MESSAGE_CALL;
    CHECK(link_send(link, NULL, &(struct address){.handle = to}, message) == SEND_OK, "refused");
}

static void end_call(struct entry *entry, const char *error)
{
    sim_trace(world.sim, "call %d ends: %s", id_of(entry), error ? error : "reply");
    CHECK(entry->is_call && ++entry->ends == 1, "call %d ended twice", id_of(entry));
    CHECK(!error || !world.is_gentle, "call %d failed: %s", id_of(entry), error);
    entry->failed = error != NULL;
    entry->never_sent = error && strstr(error, "(not sent)") && entry->hops == 0;
}

static void on_call_failed(struct sim_machine *machine, uint32_t caller, int32_t session,
                           const char *cause)
{
    struct node *node = machine->user;
    struct entry *entry = &world.entries[session];
    if (node_of(caller) != node)
        transmit(link_between(node, node_of(caller)), entry, 0, caller, PTYPE_ERROR);
    else if (is_alive(caller))
        end_call(entry, cause);
}

/* The service that holds a call replies to it, or redirects it to another node. */
static void serve(void *context)
{
    struct entry *entry = context;
    struct node *node = entry->holder, *next = &world.nodes[roll(NODES)];
    if (world.is_mesh && next != node && entry->hops < 4 && roll(world.is_hasty ? 4 : 2)) {
        sim_trace(world.sim, "call %d goes from %u to %u", id_of(entry), node->id, next->id);
        entry->hops++;
        totals.redirected++;
        transmit(link_between(node, next), entry, entry->source, any_service(next), PTYPE_TEXT);
    } else if (node == node_of(entry->source)) {
        if (is_alive(entry->source))
            end_call(entry, NULL);
    } else if (world.is_mesh) {
        transmit(link_between(node, node_of(entry->source)), entry, entry->destination,
                 entry->source, PTYPE_RESPONSE);
    } else {
        transmit(entry->came_by, entry, entry->destination, entry->source, PTYPE_RESPONSE);
        link_release(entry->came_by);
    }
}

static uint64_t pair_of(const struct entry *entry)
{
    return (uint64_t)entry->source << 32 | entry->destination;
}

static void check_order(struct node *node, struct entry *entry)
{
    int id = id_of(entry);
    const struct entry *newest = map_put(&world.newest_arrived, pair_of(entry), entry);
    const struct entry *previous = &world.entries[entry->previous];
    CHECK(!newest || newest < entry, "%d arrived after a later message", id);
    CHECK(entry->previous == 0 || previous->arrivals > 0 || previous->refused ||
              previous->downs != entry->downs,
          "%d arrived, but not %d of the same session", id, entry->previous);
    CHECK(!world.is_mesh || node->revisions_seen[handle_node(entry->source) - 1] >= entry->revision,
          "%d arrived before its revision", id);
}

static enum send_result on_receive(void *context, struct link *link, uint32_t destination,
                                   struct message *message)
{
    struct node *node = context;
    struct entry *entry = &world.entries[message->session];
    int id = id_of(entry), type = message->type;
    CHECK(type == PTYPE_ERROR ||
              (message->size == entry->size && !memcmp(message->data, pattern + id, entry->size)),
          "%d was damaged", id);
    CHECK(type != PTYPE_TEXT || entry->is_call == !!(message->flags & MESSAGE_CALL), "flag");
    message_free(message);
    if (node_of(destination) != node || !is_alive(destination))
        return SEND_NO_SERVICE;
    if (type != PTYPE_TEXT) {
        end_call(entry, type == PTYPE_ERROR ? "an error" : NULL);
        return SEND_OK;
    }
    sim_trace(world.sim, "%d arrives at %u", id, node->id);
    CHECK(entry->arrivals++ == entry->hops, "%d arrived twice", id);
    if (entry->hops == 0)
        check_order(node, entry);
    if (entry->is_call) {
        entry->holder = node;
        if ((entry->came_by = link))
            link_retain(link);
        sim_after(node->machine, roll(4) ? 0 : roll(world.is_hasty ? NS_PER_S / 4 : 8 * NS_PER_S),
                  serve, entry);
    }
    return SEND_OK;
}

static void originate(struct node *from, struct node *to)
{
    struct entry *entry = &world.entries[++world.entry_count];
    struct link *link = link_between(from, to);
    *entry = (struct entry){
        .source = any_service(from),
        .destination = any_service(to),
        .size = (uint32_t)(roll(40) ? roll(40) : roll(sizeof pattern - ENTRIES)),
        .downs = from->downs[to->id - 1],
        .revision = from->revision += roll(2),
        .is_call = roll(2),
        .refused = link_state(link) == LINK_DOWN,
    };
    const struct entry *previous = map_put(&world.newest_sent, pair_of(entry), entry);
    entry->previous = previous ? id_of(previous) : 0;
    sim_trace(world.sim, "%s %d from %u to %u", entry->is_call ? "call" : "send", id_of(entry),
              from->id, to->id);
    link_group_set_revision(from->group, from->revision);
    transmit(link, entry, entry->source, entry->destination, PTYPE_TEXT);
}

static void note_down(struct node *node, uint32_t peer, const char *cause)
{
    sim_trace(world.sim, "%u: %u is down: %s", node->id, peer, cause);
    CHECK(!world.is_gentle, "node %u took %u for down: %s", node->id, peer, cause);
    node->downs[peer - 1]++;
}

static void on_member_down(void *context, uint32_t peer, uint64_t incarnation, const char *cause)
{
    note_down(context, peer, cause);
}

static void on_revision(void *context, uint32_t peer, uint64_t revision)
{
    ((struct node *)context)->revisions_seen[peer - 1] = revision;
}

static enum send_result on_routed(void *context, uint32_t destination, struct message *message)
{
    return on_receive(context, NULL, destination, message);
}

static struct link *on_accept(void *context, const struct link_hello *peer, struct error *err)
{
    return link_open(((struct node *)context)->group, "a guest", NULL);
}

static void on_down(void *context, struct link *link, const char *cause)
{
    const struct node *peer = link_user(link);
    if (peer)
        note_down(context, peer->id, cause);
    else
        link_close(link, cause);
}

static const char *const addresses[NODES] = {"a:1", "b:1", "c:1"};

static bool can_dial(const struct node *from, const struct node *to)
{
    return !world.is_one_way || from > to;
}

/* Plays the directory. */
static void learn_members(void *context)
{
    struct node *node = context;
    for (struct node *peer = world.nodes; peer < world.nodes + NODES; peer++) {
        if (peer->life == 0 || peer == node)
            continue;
        router_set_member(node->router, peer->id, peer->machine->host.incarnation,
                          addresses[peer->id - 1]);
        if (!can_dial(node, peer))
            link_dial(link_between(node, peer), NULL);
    }
}

static void disturb(struct node *a, struct node *b)
{
    a->disturbed_ns[b->id - 1] = b->disturbed_ns[a->id - 1] = sim_now(world.sim);
}

static void disturb_all(struct node *node)
{
    for (int i = 0; i < NODES; i++)
        disturb(node, &world.nodes[i]);
}

static void start(struct node *node)
{
    static const struct router_events mesh = {
        .down = on_member_down, .revision = on_revision, .receive = on_routed};
    static const struct link_events named = {
        .accept = on_accept, .down = on_down, .receive = on_receive};
    struct link_hub *hub = sim_start(node->machine);
    struct error err;
    node->life++;
    disturb_all(node);
    if (world.is_mesh) {
        node->router = router_new(hub, &mesh, node);
        node->group = router_group(node->router);
        router_set_node(node->router, node->id);
    } else {
        node->group = link_group_new(hub, "cluster", &named, node);
    }
    link_listen(node->group, addresses[node->id - 1], &err);
    for (int i = 0; i < NODES; i++) {
        struct node *other = &world.nodes[i];
        if (world.is_mesh && other->machine->hub) {
            sim_after(other->machine, roll(200 * NS_PER_MS), learn_members, other);
        } else if (!world.is_mesh && other != node) {
            node->links[i] = link_open(node->group, addresses[i], other);
            link_dial(node->links[i], addresses[i]);
        }
    }
}

static void crash(struct node *node)
{
    sim_crash(node->machine);
    disturb_all(node);
    if (world.is_mesh)
        router_free(node->router);
}

/* What the cut has held arrives now, even from a node that is paused. */
static void heal(struct node *from, struct node *to)
{
    if (sim_is_cut(from->machine, to->machine))
        to->audible_ns[from->id - 1] = sim_now(world.sim);
    sim_heal(from->machine, to->machine);
}

static void mend(struct node *a, struct node *b)
{
    if (a->machine->paused)
        sim_resume(a->machine);
    if (!a->machine->hub)
        start(a);
    heal(a, b);
    heal(b, a);
}

static bool is_running(const struct node *node)
{
    return node->machine->hub && !node->machine->paused;
}

static void reset(struct node *a, struct node *b)
{
    sim_reset(a->machine, b->machine);
    disturb(a, b);
}

static void do_harm(struct node *a, struct node *b)
{
    uint64_t kind = roll(world.is_gentle ? 4 : 5);
    if (kind == 0)
        reset(a, b);
    if (kind == 1 && a->machine->hub)
        sim_pause(a->machine);
    if (kind == 2 || kind == 3)
        sim_cut(a->machine, b->machine);
    if (kind == 3)
        sim_cut(b->machine, a->machine);
    if (kind == 4 && a->machine->hub)
        crash(a);
}

/* One side gives up on the other, which may not hear of it, or restarts in no time. */
static void do_sudden_harm(struct node *a, struct node *b)
{
    uint64_t kind = roll(4);
    if (kind == 0) {
        crash(a);
        start(a);
        return;
    }
    if (kind == 1)
        reset(a, b);
    if (link_state(link_between(a, b)) == LINK_UP)
        link_fail(link_between(a, b), "for the test");
    disturb(a, b);
}

/* Silence is noticed within `node_timeout` plus 1 s, and a death or a recovery within 1 s, or
 * later where bytes straggle. */
static void check_timing(struct node *node, struct node *peer)
{
    uint64_t now_ns = sim_now(world.sim);
    bool is_deaf = peer->machine->paused || sim_is_cut(peer->machine, node->machine);
    if (!is_deaf || !is_running(node))
        node->audible_ns[peer->id - 1] = now_ns;
    if (is_deaf || !is_running(node) || sim_is_cut(node->machine, peer->machine))
        node->disturbed_ns[peer->id - 1] = now_ns;
    if (!is_running(node))
        return;
    struct link_stats stats;
    link_read_stats(link_between(node, peer), &stats);
    CHECK(stats.state != LINK_UP || now_ns < node->audible_ns[peer->id - 1] + TIMEOUT_NS + NS_PER_S,
          "%u has not noticed the silence of %u", node->id, peer->id);
    if (now_ns >= node->disturbed_ns[peer->id - 1] + (world.is_hasty ? 3 : 1) * NS_PER_S)
        CHECK(peer->machine->hub ? stats.connected
                                 : stats.state != LINK_UP || !can_dial(node, peer),
              "%u is still wrong about %u", node->id, peer->id);
}

static void pass(uint64_t duration_ns)
{
    sim_run(world.sim, duration_ns);
    for (int i = 0; i < NODES * NODES; i++)
        if (i / NODES != i % NODES)
            check_timing(&world.nodes[i / NODES], &world.nodes[i % NODES]);
}

/* A gentle run has only faults that the link must hide: resets, and outages of up to 2 s. A hasty
 * one has them come so fast that they meet the handshakes and redirects of the last. */
static void take_steps(void)
{
    uint64_t calm_at_ns = 0;
    for (int step = 0; step < STEPS; step++) {
        struct node *a = &world.nodes[roll(NODES)];
        struct node *b = &world.nodes[(a->id + roll(NODES - 1)) % NODES];
        bool may_harm = !world.is_gentle || sim_now(world.sim) >= calm_at_ns;
        uint64_t kind = roll(8);
        if (kind == 0 && may_harm)
            do_harm(a, b);
        if (kind == 1)
            reset(a, b);
        if (kind == 2 || kind == 3 || (world.is_hasty && kind > 4))
            mend(a, b);
        if (kind == 4 && world.is_hasty && is_running(a))
            do_sudden_harm(a, b);
        for (uint64_t i = roll(BURST + 1); i > 0 && is_running(a); i--)
            originate(a, b);
        uint64_t longest_ns = world.is_hasty ? 150 * NS_PER_MS : 2 * NS_PER_S;
        pass(roll((uint64_t[]){NS_PER_MS, 30 * NS_PER_MS, longest_ns}[roll(3)]));
        if (world.is_gentle && kind <= 1) {
            mend(a, b);
            if (kind == 0 && may_harm)
                calm_at_ns = sim_now(world.sim) + 3 * NS_PER_S;
            pass(kind == 0 ? NS_PER_S : 0);
        }
    }
}

static void check_ledger(void)
{
    for (int id = 1; id <= world.entry_count; id++) {
        const struct entry *entry = &world.entries[id];
        struct node *from = node_of(entry->source);
        CHECK(!entry->never_sent || entry->arrivals == 0, "%d arrived, yet was never sent", id);
        if (!is_alive(entry->source))
            continue;
        CHECK(entry->ends == entry->is_call, "call %d hangs", id);
        CHECK(entry->arrivals > 0 || entry->refused || !is_alive(entry->destination) ||
                  from->downs[handle_node(entry->destination) - 1] > entry->downs,
              "%d was lost in silence", id);
        if (!entry->is_call && entry->arrivals == 0 && is_alive(entry->destination))
            from->lost_sends[handle_node(entry->destination) - 1]++;
        *(entry->arrivals > 0 ? &totals.arrived : &totals.lost) += 1;
        totals.replied += entry->is_call && !entry->failed;
        totals.never_sent += entry->never_sent;
        totals.unknown += entry->failed && !entry->never_sent;
    }
}

/* The sends that had arrived behind an unfinished large one, by the node's own log. */
static uint64_t sends_dropped_by(const struct node *node)
{
    uint64_t sends = 0;
    for (const char *at = node->machine->log.bytes; (at = strstr(at, "dropped ")); at++)
        sends += strtoull(at + strlen("dropped "), NULL, 10);
    return sends;
}

static void check_at_rest(const struct node *node)
{
    CHECK(calls_count(&node->group->calls) == 0, "node %u keeps a call", node->id);
    CHECK(node->machine->open_sockets == NODES - 1, "node %u has %u sockets", node->id,
          node->machine->open_sockets);
    for (const struct node *peer = world.nodes; peer < world.nodes + NODES; peer++) {
        if (peer == node)
            continue;
        struct link_stats stats;
        link_read_stats(link_between(node, peer), &stats);
        CHECK(stats.state == LINK_UP && stats.connected && stats.backlog_bytes == 0,
              "the link from %u to %u has not recovered", node->id, peer->id);
        CHECK(node->lost_sends[peer->id - 1] <= stats.undelivered + sends_dropped_by(peer),
              "sends from %u to %u were lost, and not counted", node->id, peer->id);
        totals.resets += stats.resets;
    }
}

static void run(uint64_t seed)
{
    memset(&world, 0, sizeof world);
    world.seed = seed;
    world.sim = sim_new(seed);
    world.is_mesh = seed % 2;
    uint64_t temper = roll(5);
    world.is_gentle = temper == 0;
    world.is_hasty = temper > 2;
    world.is_one_way = world.is_mesh && roll(4) == 0;
    sim_set_delay(world.sim, roll(2) ? NS_PER_MS : 20 * NS_PER_MS);
    for (uint32_t i = 0; i < NODES; i++) {
        struct node *node = &world.nodes[i];
        *node = (struct node){sim_machine(world.sim, (char[]){addresses[i][0], 0}), i + 1};
        node->machine->user = node;
        node->machine->call_failed = on_call_failed;
    }
    for (int i = 0; i < NODES; i++)
        start(&world.nodes[i]);
    sim_set_stragglers(world.sim, world.is_hasty);
    take_steps();
    sim_set_stragglers(world.sim, false);
    for (int i = 0; i < NODES; i++)
        mend(&world.nodes[i], &world.nodes[(i + 1) % NODES]);
    pass(NS_PER_S);
    pass(7 * TIMEOUT_NS);
    check_ledger();
    for (int i = 0; i < NODES; i++)
        check_at_rest(&world.nodes[i]);
    for (int i = 0; i < NODES; i++)
        crash(&world.nodes[i]);
    sim_free(world.sim);
    map_free(&world.newest_sent);
    map_free(&world.newest_arrived);
}

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void promises_hold_under_random_faults(void **state)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i * 2654435761U >> 13);
    uint64_t first = setting("SIM_SEED", 1),
             count = setting("SIM_SEEDS", getenv("SIM_SEED") ? 1 : 600);
    for (uint64_t seed = first; seed < first + count; seed++)
        run(seed);
    print_message("%" PRIu64 " runs: %" PRIu64 " messages arrived and %" PRIu64 " did not; %" PRIu64
                  " replies, %" PRIu64 " calls never sent, %" PRIu64 " failed otherwise; %" PRIu64
                  " redirects, %" PRIu64 " resumes\n",
                  count, totals.arrived, totals.lost, totals.replied, totals.never_sent,
                  totals.unknown, totals.redirected, totals.resets);
    if (count >= 100)
        assert_true(totals.lost && totals.never_sent && totals.unknown && totals.redirected &&
                    totals.resets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(promises_hold_under_random_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
