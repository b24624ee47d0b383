/* The link's promises one by one, on the fake clock and network. */
#include "harbor/link/state.h"
#include "tests/sim/trio.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define A1 trio_handle(&t->a, 1)
#define A2 trio_handle(&t->a, 2)
#define B1 trio_handle(&t->b, 1)
#define B2 trio_handle(&t->b, 2)
#define C1 trio_handle(&t->c, 1)
#define MIB ((size_t)1 << 20)

static void run_ms(struct trio *t, uint64_t ms)
{
    sim_run(t->sim, ms * NS_PER_MS);
}

static struct link_stats stats_of(struct trio_node *node, const struct trio_node *peer)
{
    struct link_stats stats;
    assert_true(router_read_stats(node->router, peer->id, &stats));
    return stats;
}

static size_t calls_of(struct trio_node *node)
{
    return calls_count(&router_group(node->router)->calls);
}

static void assert_error(const struct receipt *receipt, int32_t session, const char *text)
{
    assert_int_equal(receipt->type, PTYPE_ERROR);
    assert_int_equal(receipt->session, session);
    assert_string_equal(receipt->text, text);
}

static void cut_both_ways(struct trio_node *one, struct trio_node *other)
{
    sim_cut(one->machine, other->machine);
    sim_cut(other->machine, one->machine);
}

static void heal_both_ways(struct trio_node *one, struct trio_node *other)
{
    sim_heal(one->machine, other->machine);
    sim_heal(other->machine, one->machine);
}

static void every_type_crosses_with_its_header(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    for (int type = 0; type < 256; type++) {
        struct message *message = message_stamp(message_copy("hi", 2), A1, type, -type);
        bool is_call = !message_is_reply(message) && type % 2 == 0;
        message->flags |= is_call ? MESSAGE_CALL : 0;
        t->b.count = 0;
        router_send(t->a.router, NULL, B1, message);
        run_ms(t, 5);
        const struct receipt *got = t->b.receipts;
        assert_int_equal(t->b.count, 1);
        assert_true(got->type == type && got->session == -type && got->source == A1);
        assert_int_equal(got->flags & MESSAGE_CALL, is_call);
        assert_string_equal(got->text, "hi");
    }
}

static void a_killed_node_fails_its_calls_at_once(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->a, A1, B1, 1, 0);
    run_ms(t, 60000);
    assert_int_equal(t->a.count, 0);
    trio_crash(&t->b);
    run_ms(t, 20);
    trio_send(&t->a, A1, B1, 2, 0);
    assert_int_equal(t->a.count, 2);
    assert_error(&t->a.receipts[0], 1, "node 2 is down: connection refused (outcome unknown)");
    assert_error(&t->a.receipts[1], 2, "node 2 is down: connection refused (not sent)");
}

static void a_frozen_node_is_down_after_the_timeout_and_its_late_reply_is_dropped(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->a, A1, B1, 1, 0);
    run_ms(t, 30);
    sim_pause(t->b.machine);
    run_ms(t, 4900);
    assert_int_equal(t->a.count, 0);
    run_ms(t, 150);
    assert_error(t->a.receipts, 1, "node 2 is down: no answer for 5 s (outcome unknown)");
    sim_resume(t->b.machine);
    run_ms(t, 500);
    assert_int_equal(stats_of(&t->a, &t->b).state, LINK_UP);
    trio_reply(&t->b, t->b.receipts);
    run_ms(t, 30);
    assert_int_equal(t->a.count, 1);
}

static void a_node_that_was_stalled_reads_before_it_judges(void **state)
{
    struct trio *t = *state;
    t->b.machine->host.timeout_ns = t->c.machine->host.timeout_ns = 60 * NS_PER_S;
    trio_join(t);
    trio_send(&t->a, A1, B1, 1, 0);
    run_ms(t, 900);
    sim_pause(t->a.machine);
    run_ms(t, 8000);
    sim_resume(t->a.machine);
    run_ms(t, 1000);
    assert_int_equal(t->a.count, 0);
}

static void a_node_that_missed_the_goodbye_learns_of_it_when_it_redials(void **state)
{
    struct trio *t = *state;
    trio_start(&t->a);
    trio_start(&t->b);
    trio_introduce(&t->a, &t->b);
    router_set_member(t->b.router, t->a.id, t->a.machine->host.incarnation, "nowhere:1");
    trio_send(&t->a, A1, B1, 1, 0);
    run_ms(t, 100);
    sim_reset(t->a.machine, t->b.machine);
    link_fail(router_group(t->b.router)->events->member(t->b.router, t->a.id), "for the test");
    run_ms(t, 50);
    assert_error(t->a.receipts, 1,
                 "node 2 is down: it has declared this node down (outcome unknown)");
    assert_int_equal(stats_of(&t->a, &t->b).state, LINK_UP);
}

static void lost_sends_are_counted_and_logged_once_an_outage(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->a, A1, B1, 0, 1);
    run_ms(t, 100);
    cut_both_ways(&t->a, &t->b);
    for (int i = 0; i < 100; i++) {
        trio_send(&t->a, A1, B1, 0, 1);
        run_ms(t, 100);
    }
    assert_int_equal(stats_of(&t->a, &t->b).undelivered, 100);
    assert_int_equal(trio_logged(&t->a, ""), 1);
    assert_int_equal(trio_logged(&t->a, "undelivered sends to node 2"), 1);
    assert_int_equal(stats_of(&t->a, &t->c).state, LINK_UP);
    heal_both_ways(&t->a, &t->b);
    run_ms(t, 1500);
    assert_int_equal(trio_logged(&t->a, "node 2 is back, and missed 100 sends"), 1);
}

static void messages_wait_for_a_node_that_has_never_joined(void **state)
{
    struct trio *t = *state;
    t->a.machine->host.backlog_limit = MIB;
    trio_start(&t->a);
    size_t sent = 0;
    while (trio_send(&t->a, A1, B1, 0, 1000) == SEND_OK)
        sent++;
    assert_in_range(sent, 900, 1048);
    run_ms(t, 4900);
    assert_int_equal(trio_logged(&t->a, ""), 0);
    run_ms(t, 60000);
    assert_int_equal(trio_logged(&t->a, "node 2, which has never joined"), 1);
    trio_start(&t->b);
    trio_introduce(&t->a, &t->b);
    trio_introduce(&t->b, &t->a);
    run_ms(t, 1000);
    assert_int_equal(t->b.count, sent);
}

static void a_forgotten_call_leaves_nothing(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    uint32_t absent = 9U << HANDLE_NODE_SHIFT | 1;
    trio_send(&t->a, A1, B1, 1, 0);
    trio_send(&t->a, A1, absent, 2, 100);
    router_forget(t->a.router, B1, A1, 1);
    router_forget(t->a.router, absent, A1, 2);
    struct link_stats stats;
    router_read_stats(t->a.router, 9, &stats);
    assert_int_equal(stats.backlog_bytes, 0);
    assert_int_equal(calls_of(&t->a), 0);
    trio_crash(&t->b);
    run_ms(t, 10000);
    assert_int_equal(t->a.count, 0);
}

static void a_large_message_holds_up_its_own_pair_only(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->a, A1, B1, 0, 20 * MIB);
    trio_send(&t->a, A1, B1, 0, 1);
    trio_send(&t->a, A1, B2, 0, 2);
    trio_send(&t->a, A2, B1, 0, MIB);
    run_ms(t, 20000);
    const size_t sizes[] = {2, MIB, 20 * MIB, 1};
    assert_int_equal(t->b.count, COUNT_OF(sizes));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(t->b.receipts[i].size, sizes[i]);
    assert_int_equal(stats_of(&t->a, &t->b).backlog_bytes, 0);
}

static void more_pairs_than_streams_all_get_through(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    for (uint32_t i = 0; i < 3 * OUTBOX_STREAMS_MAX; i++)
        trio_send(&t->a, trio_handle(&t->a, i), B1, 0, 2 * OUTBOX_CHUNK_BYTES + i);
    assert_true(router_tell(t->a.router, t->b.id, t, sizeof *t));
    run_ms(t, 20000);
    assert_int_equal(t->b.count, 3 * OUTBOX_STREAMS_MAX);
    assert_int_equal(t->b.told_bytes, sizeof *t);
}

static void a_message_over_the_receivers_limit_fails_alone(void **state)
{
    struct trio *t = *state;
    t->b.machine->host.max_message = MIB;
    trio_join(t);
    trio_send(&t->a, A1, B1, 1, MIB + 1);
    trio_send(&t->a, A1, B1, 2, MIB);
    run_ms(t, 3000);
    assert_int_equal(t->a.count, 1);
    assert_true(t->a.receipts[0].type == PTYPE_ERROR && t->a.receipts[0].session == 1);
    assert_true(t->b.count == 1 && t->b.receipts[0].session == 2);
}

static void a_full_link_refuses_all_but_replies(void **state)
{
    struct trio *t = *state;
    t->a.machine->host.backlog_limit = MIB;
    trio_join(t);
    trio_send(&t->b, B1, A1, 1, 0);
    run_ms(t, 10);
    assert_int_equal(trio_send(&t->a, A1, B2, 0, MIB), SEND_OK);
    assert_int_equal(trio_send(&t->a, A1, B2, 7, 0), SEND_FULL);
    trio_reply(&t->a, t->a.receipts);
    run_ms(t, 3000);
    assert_int_equal(t->b.count, 2);
    assert_int_equal(calls_of(&t->a) + calls_of(&t->b), 0);
}

static void a_redirected_call_is_the_third_nodes_to_end(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    for (int32_t session = 1; session <= 2; session++) {
        trio_send(&t->a, A1, B1, session, 0);
        run_ms(t, 10);
        trio_send(&t->b, A1, C1, session, 0);
    }
    run_ms(t, 100);
    trio_crash(&t->b);
    run_ms(t, 10000);
    assert_int_equal(t->a.count, 0);
    trio_reply(&t->c, t->c.receipts);
    run_ms(t, 10);
    trio_crash(&t->c);
    run_ms(t, 20);
    assert_int_equal(t->a.count, 2);
    assert_int_equal(t->a.receipts[0].type, PTYPE_RESPONSE);
    assert_error(&t->a.receipts[1], 2, "node 3 is down: connection refused (outcome unknown)");
}

static void a_stopping_node_flushes_and_says_goodbye(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->b, B1, A1, 1, 0);
    trio_send(&t->a, A1, B1, 0, MIB);
    assert_false(link_hub_is_flushed(t->a.machine->hub));
    for (int ms = 0; ms < 3000 && !link_hub_is_flushed(t->a.machine->hub); ms++)
        run_ms(t, 1);
    link_hub_stop(t->a.machine->hub);
    run_ms(t, 1000);
    assert_int_equal(t->b.receipts[0].size, MIB);
    assert_error(&t->b.receipts[1], 1, "node 1 is down: it has stopped (outcome unknown)");
    assert_int_equal(stats_of(&t->b, &t->a).state, LINK_DOWN);
}

static void an_idle_link_costs_one_small_heartbeat_a_second(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    struct link_stats before = stats_of(&t->a, &t->b);
    run_ms(t, 100000);
    struct link_stats after = stats_of(&t->a, &t->b);
    assert_in_range(after.bytes_sent - before.bytes_sent, 100 * 24, 100 * 48);
    assert_in_range(after.round_trip_ns, 1, 10 * NS_PER_MS);
    assert_int_equal(after.resets, 0);
}

static void a_send_is_acknowledged_with_nothing_to_ride_on(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    trio_send(&t->a, A1, B1, 0, 1);
    run_ms(t, 25);
    assert_int_equal(stats_of(&t->a, &t->b).backlog_bytes, 0);
}

static void count_writes(void *count, uint8_t *bytes, size_t size)
{
    ++*(int *)count;
}

/* Those that are made before the link's task has had a chance to run. */
static int writes_for_calls(struct trio *t, int32_t first, int32_t count)
{
    int writes = 0;
    sim_tap(t->a.machine, count_writes, &writes);
    for (int32_t session = first; session < first + count; session++)
        trio_send(&t->a, A1, B1, session, 1);
    sim_tap(t->a.machine, NULL, NULL);
    run_ms(t, 5);
    return writes;
}

static void calls_are_written_at_once_as_far_as_a_flood_pays_for_it(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    assert_int_equal(writes_for_calls(t, 1, 10), 0);
    for (int i = 0; i < 5 * 64; i++)
        trio_send(&t->b, B2, A2, 0, 1);
    run_ms(t, 5);
    assert_int_equal(writes_for_calls(t, 11, 10), 4);
    assert_int_equal(writes_for_calls(t, 21, 10), 0);
}

/* The longest that `a` lets pass between two dials, in some seconds. */
static uint64_t longest_dial_gap_ms(struct trio *t)
{
    const struct link *link = router_group(t->a.router)->events->member(t->a.router, t->b.id);
    uint64_t longest_ns = 0;
    for (int ms = 0; ms < 4000; ms++) {
        run_ms(t, 1);
        longest_ns = MAX_OF(longest_ns, sim_now(t->sim) - link->dialled_ns);
        assert_in_range(t->a.machine->open_sockets, 0, 5);
    }
    return longest_ns / NS_PER_MS;
}

static void a_node_that_is_down_is_redialled_within_250_ms_whatever_the_cause(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    cut_both_ways(&t->a, &t->b);
    run_ms(t, 5000);
    assert_in_range(longest_dial_gap_ms(t), 1, 250);
    sim_pause(t->b.machine);
    heal_both_ways(&t->a, &t->b);
    assert_in_range(longest_dial_gap_ms(t), 1, 250);
    trio_crash(&t->b);
    assert_in_range(longest_dial_gap_ms(t), 1, 250);
    trio_start(&t->b);
    trio_introduce(&t->a, &t->b);
    assert_in_range(longest_dial_gap_ms(t), 1, 250);
    router_set_member(t->b.router, t->a.id, t->a.machine->host.incarnation, "nowhere:1");
    run_ms(t, 250);
    assert_int_equal(stats_of(&t->a, &t->b).state, LINK_UP);
}

static void a_path_that_is_slower_than_the_redials_still_connects(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    cut_both_ways(&t->a, &t->b);
    run_ms(t, 6000);
    sim_set_delay(t->sim, 300 * NS_PER_MS);
    heal_both_ways(&t->a, &t->b);
    run_ms(t, 4000);
    assert_int_equal(stats_of(&t->a, &t->b).state, LINK_UP);
    assert_int_equal(t->a.machine->open_sockets, 2);
}

static void a_node_that_is_down_gets_a_second_for_each_answer(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    const struct link *link = router_group(t->a.router)->events->member(t->a.router, t->b.id);
    sim_pause(t->b.machine);
    router_remove_member(t->b.router, t->a.id, "so that it does not dial");
    while (link_is_up(link))
        run_ms(t, 1);
    run_ms(t, 700);
    sim_resume(t->b.machine);
    while (!dial_has_reached(link, PHASE_JOIN))
        sim_run(t->sim, 10 * NS_PER_US);
    sim_pause(t->b.machine);
    run_ms(t, 990);
    assert_true(dial_has_reached(link, PHASE_JOIN));
    run_ms(t, 20);
    assert_false(dial_has_reached(link, PHASE_JOIN));
}

static void links_that_are_rejected_take_turns(void **state)
{
    struct trio *t = *state;
    int writes = 0;
    trio_start(&t->a);
    trio_start(&t->b);
    for (uint32_t node = 10; node < 60; node++)
        router_set_member(t->a.router, node, node, t->b.address);
    run_ms(t, 100);
    sim_tap(t->a.machine, count_writes, &writes);
    run_ms(t, 4000);
    assert_in_range(writes, 90, 101);
}

static void note_probe(void *context, bool answered, uint64_t incarnation)
{
    *(uint64_t *)context = answered ? incarnation : UINT64_MAX;
}

static uint64_t probe(struct trio *t, const struct trio_node *node)
{
    uint64_t found = 1;
    router_probe(t->a.router, node->address, note_probe, &found);
    run_ms(t, 1001);
    return found;
}

static void a_probe_tells_a_node_from_a_closed_port_and_from_silence(void **state)
{
    struct trio *t = *state;
    trio_start(&t->a);
    trio_start(&t->b);
    assert_int_equal(probe(t, &t->a), t->a.machine->host.incarnation);
    assert_int_equal(probe(t, &t->b), t->b.machine->host.incarnation);
    assert_int_equal(probe(t, &t->c), 0);
    sim_pause(t->b.machine);
    assert_int_equal(probe(t, &t->b), UINT64_MAX);
    sim_resume(t->b.machine);
    run_ms(t, 10000);
    assert_int_equal(trio_logged(&t->a, "") + trio_logged(&t->b, ""), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, trio_setup, trio_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_type_crosses_with_its_header),
        TEST(a_killed_node_fails_its_calls_at_once),
        TEST(a_frozen_node_is_down_after_the_timeout_and_its_late_reply_is_dropped),
        TEST(a_node_that_was_stalled_reads_before_it_judges),
        TEST(a_node_that_missed_the_goodbye_learns_of_it_when_it_redials),
        TEST(lost_sends_are_counted_and_logged_once_an_outage),
        TEST(messages_wait_for_a_node_that_has_never_joined),
        TEST(a_forgotten_call_leaves_nothing),
        TEST(a_large_message_holds_up_its_own_pair_only),
        TEST(more_pairs_than_streams_all_get_through),
        TEST(a_message_over_the_receivers_limit_fails_alone),
        TEST(a_full_link_refuses_all_but_replies),
        TEST(a_redirected_call_is_the_third_nodes_to_end),
        TEST(a_stopping_node_flushes_and_says_goodbye),
        TEST(an_idle_link_costs_one_small_heartbeat_a_second),
        TEST(a_send_is_acknowledged_with_nothing_to_ride_on),
        TEST(calls_are_written_at_once_as_far_as_a_flood_pays_for_it),
        TEST(a_node_that_is_down_is_redialled_within_250_ms_whatever_the_cause),
        TEST(a_path_that_is_slower_than_the_redials_still_connects),
        TEST(a_node_that_is_down_gets_a_second_for_each_answer),
        TEST(links_that_are_rejected_take_turns),
        TEST(a_probe_tells_a_node_from_a_closed_port_and_from_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
