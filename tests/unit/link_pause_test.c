/* When a link holds a sender and lets it go. The valves are fakes that hold one sender. */
#include "node/service/pressure.h"
#include "tests/sim/trio.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static const struct valve *held_at;
static struct pressure_listener *listening;
static bool mailbox_is_full;

void valve_init(struct valve *valve)
{
    *valve = (struct valve){0};
}

bool valve_hold(struct valve *valve, struct service *sender)
{
    held_at = valve;
    return true;
}

void valve_set_path(struct valve *valve, const struct pressure_path *path)
{
    valve->path = *path;
}

void valve_open(struct valve *valve)
{
    if (held_at == valve)
        held_at = NULL;
}

void pressure_listen(uint32_t receiver, struct pressure_listener *listener)
{
    listening = listener;
}

void pressure_unlisten(struct pressure_listener *listener)
{
    listening = NULL;
}

/* The real ones would bring the real valves along. */
enum send_result route_send(struct service *sender, uint32_t destination, struct message *message)
{
    abort();
}

bool route_is_full(uint32_t handle)
{
    return mailbox_is_full;
}

const char *route_refusal(enum send_result result)
{
    return "refused";
}

static bool send_is_held(struct trio *t, uint32_t counter, size_t size)
{
    struct message *message = message_stamp(message_wrap(must_zalloc(size), size, NULL),
                                            trio_handle(&t->a, 1), PTYPE_TEXT, 0);
    struct service *sender = (struct service *)t;
    held_at = NULL;
    enum send_result result =
        router_send(t->a.router, sender, trio_handle(&t->b, counter), message);
    assert_int_equal(result, held_at ? SEND_CROWDED : SEND_OK);
    return held_at != NULL;
}

static void run_ms(struct trio *t, uint64_t ms)
{
    sim_run(t->sim, ms * NS_PER_MS);
}

static void a_backlog_holds_senders_until_it_is_acknowledged(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    size_t sent = 0;
    while (!send_is_held(t, 1, KIB))
        sent++;
    assert_in_range(sent, 1000, 1024);
    run_ms(t, 500);
    assert_null(held_at);
}

static void a_huge_message_holds_only_senders_of_its_like(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    assert_false(send_is_held(t, 1, 20 * MIB));
    for (int i = 0; i < 2; i++)
        for (size_t size = 1; size <= MIB; size *= 32)
            assert_false(send_is_held(t, 2, size));
    assert_true(send_is_held(t, 2, 5 * MIB));
}

static void small_messages_do_not_pile_up_behind_a_huge_one(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    assert_false(send_is_held(t, 1, 64 * MIB));
    size_t sent = 0;
    for (; !send_is_held(t, 1, 8 * KIB); sent++)
        sim_run(t->sim, 100 * NS_PER_US);
    assert_in_range(sent, 127, 128);
    run_ms(t, 50);
    assert_int_equal(t->b.count, 0);
    assert_true(send_is_held(t, 1, 1));
    assert_false(send_is_held(t, 2, 1));
}

static void a_stalled_link_holds_for_one_second(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    sim_pause(t->b.machine);
    while (!send_is_held(t, 1, KIB))
        continue;
    run_ms(t, 990);
    assert_non_null(held_at);
    run_ms(t, 20);
    assert_null(held_at);
    assert_false(send_is_held(t, 1, KIB));
}

static void crowd(struct trio *t)
{
    trio_join(t);
    t->b.verdict = SEND_CROWDED;
    assert_false(send_is_held(t, 1, 1));
    run_ms(t, 10);
    t->b.verdict = SEND_OK;
    listening->changed(listening, &(struct pressure_path){2, {7, UINT64_MAX}});
    run_ms(t, 10);
    assert_false(send_is_held(t, 2, 1));
    assert_true(send_is_held(t, 1, 1));
}

static void a_crowded_receiver_holds_its_own_senders_until_it_has_room(void **state)
{
    struct trio *t = *state;
    crowd(t);
    assert_true(held_at->path.length == 2 && held_at->path.ids[1] == UINT64_MAX);
    sim_reset(t->a.machine, t->b.machine);
    run_ms(t, 20000);
    assert_non_null(held_at);
    listening->changed(listening, NULL);
    run_ms(t, 10);
    assert_null(held_at);
    assert_false(send_is_held(t, 1, 1));
}

static void a_pause_lapses_when_its_node_is_silent_and_ends_with_the_session(void **state)
{
    struct trio *t = *state;
    crowd(t);
    sim_cut(t->b.machine, t->a.machine);
    run_ms(t, 2010);
    assert_null(held_at);
    assert_false(send_is_held(t, 1, 1));
    run_ms(t, 3100);
    assert_null(listening);
    sim_heal(t->b.machine, t->a.machine);
    run_ms(t, 2000);
    assert_false(send_is_held(t, 1, 1));
}

static void a_full_mailbox_refuses_sends_at_their_source_until_it_has_room(void **state)
{
    struct trio *t = *state;
    uint32_t source = trio_handle(&t->a, 1), full = trio_handle(&t->b, 1);
    trio_join(t);
    t->b.verdict = SEND_CROWDED;
    mailbox_is_full = true;
    assert_int_equal(trio_send(&t->a, source, full, 0, 1), SEND_OK);
    run_ms(t, 3000);
    assert_int_equal(trio_send(&t->a, source, full, 0, 1), SEND_FULL);
    mailbox_is_full = false;
    assert_int_equal(trio_send(&t->a, source, full + 1, 0, 1), SEND_OK);
    run_ms(t, 100);
    assert_int_equal(trio_send(&t->a, source, full, 0, 1), SEND_OK);
    run_ms(t, 10);
    assert_int_equal(t->b.count, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, trio_setup, trio_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_backlog_holds_senders_until_it_is_acknowledged),
        TEST(a_huge_message_holds_only_senders_of_its_like),
        TEST(small_messages_do_not_pile_up_behind_a_huge_one),
        TEST(a_full_mailbox_refuses_sends_at_their_source_until_it_has_room),
        TEST(a_stalled_link_holds_for_one_second),
        TEST(a_crowded_receiver_holds_its_own_senders_until_it_has_room),
        TEST(a_pause_lapses_when_its_node_is_silent_and_ends_with_the_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
