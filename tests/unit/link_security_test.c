/* Strangers and secrets, with the real cipher on the fake network. */
#include "harbor/link/secret.h"
#include "tests/sim/trio.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define ONES "1111111111111111111111111111111111111111111111111111111111111111"
#define TENS "aAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaAaA"

static void send_one(struct trio *t)
{
    trio_send(&t->a, trio_handle(&t->a, 1), trio_handle(&t->b, 1), 0, 64);
    sim_run(t->sim, 300 * NS_PER_MS);
}

/* Only `a` dials. */
static void start_pair(struct trio *t)
{
    trio_start(&t->a);
    trio_start(&t->b);
    trio_introduce(&t->a, &t->b);
    router_set_member(t->b.router, t->a.id, t->a.machine->host.incarnation, "nowhere:1");
}

static void a_wrong_secret_is_one_line_on_each_side(void **state)
{
    struct trio *t = *state;
    t->a.machine->secrets.keys[0][0] = 1;
    start_pair(t);
    trio_send(&t->a, trio_handle(&t->a, 1), trio_handle(&t->b, 1), 1, 0);
    sim_run(t->sim, 20 * NS_PER_S);
    const char *advice = "it has a different secret; give every node the one in the simulation";
    assert_true(trio_logged(&t->a, advice) == 1 && trio_logged(&t->a, "") == 1);
    assert_true(trio_logged(&t->b, advice) == 1 && trio_logged(&t->b, "") == 1);
    assert_int_equal(t->b.count, 0);
    assert_non_null(strstr(t->a.receipts[0].text, advice));
}

static void other_protocols_and_noise_are_refused_in_one_line(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    struct buffer reply = {0};
    sim_intrude(t->c.machine, "b:1", "GET / HTTP/1.1\r\n\r\n", 18, &reply);
    sim_run(t->sim, NS_PER_S);
    for (int i = 0; i < 100; i++) {
        char noise[100] = "SKYH\2\0\xff";
        for (size_t at = i % 2 ? 7 : 0; at < sizeof noise; at++)
            noise[at] = (char)sim_random(t->sim, 256);
        sim_intrude(t->c.machine, "b:1", noise, sizeof noise, &reply);
    }
    send_one(t);
    assert_int_equal(trio_logged(&t->b, "not a skyharbor node (it speaks HTTP)"), 1);
    assert_int_equal(trio_logged(&t->b, ""), 1);
    assert_int_equal(t->b.machine->open_sockets, 2);
    assert_int_equal(reply.size, 0);
    assert_int_equal(t->b.count, 1);
}

static void another_version_is_named_and_told_ours(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    struct buffer reply = {0};
    sim_intrude(t->c.machine, "b:1", "SKYH\7\0", 6, &reply);
    sim_run(t->sim, NS_PER_S);
    assert_int_equal(trio_logged(&t->b, "protocol version 7, and this node version 2"), 1);
    assert_int_equal(reply.size, 6);
    assert_memory_equal(reply.bytes, "SKYH\2\0", 6);
    buffer_free(&reply);
}

static void record(void *context, uint8_t *bytes, size_t size)
{
    buffer_append(context, bytes, size);
}

static void a_replay_delivers_nothing_and_leaves_the_link_alone(void **state)
{
    struct trio *t = *state;
    struct buffer tape = {0};
    sim_tap(t->a.machine, record, &tape);
    start_pair(t);
    send_one(t);
    sim_tap(t->a.machine, NULL, NULL);
    assert_null(memmem(tape.bytes, tape.size, "xxxxxxxx", 8));
    for (int i = 0; i < 10; i++)
        sim_intrude(t->c.machine, "b:1", tape.bytes, tape.size, NULL);
    send_one(t);
    struct link_stats stats;
    router_read_stats(t->b.router, t->a.id, &stats);
    assert_true(t->b.count == 2 && stats.resets == 0);
    assert_true(trio_logged(&t->b, "replayed") == 1 && trio_logged(&t->b, "") == 1);
    buffer_free(&tape);
}

static void flip_once(void *machine, uint8_t *bytes, size_t size)
{
    bytes[size - 1] ^= 1;
    sim_tap(machine, NULL, NULL);
}

static void an_altered_record_costs_the_connection_but_no_message(void **state)
{
    struct trio *t = *state;
    trio_join(t);
    sim_tap(t->a.machine, flip_once, t->a.machine);
    send_one(t);
    assert_int_equal(trio_logged(&t->b, "altered"), 1);
    assert_int_equal(t->b.count, 1);
}

static void idle_connections_are_bounded_and_keep_no_peer_out(void **state)
{
    struct trio *t = *state;
    trio_start(&t->b);
    for (int i = 0; i < 1000; i++)
        sim_intrude(t->c.machine, "b:1", "", 0, NULL);
    sim_run(t->sim, 10 * NS_PER_MS);
    assert_int_equal(t->b.machine->open_sockets, 256);
    trio_start(&t->a);
    trio_introduce(&t->a, &t->b);
    trio_introduce(&t->b, &t->a);
    send_one(t);
    assert_int_equal(t->b.count, 1);
    sim_run(t->sim, 3 * NS_PER_S);
    assert_int_equal(t->b.machine->open_sockets, 1);
    assert_true(trio_logged(&t->b, "did not finish") == 1 && trio_logged(&t->b, "") == 1);
}

static void set_secrets(struct trio *t, struct trio_node *node, const char *text)
{
    struct error err;
    assert_int_equal(secret_parse(text, strlen(text), &node->machine->secrets, &err), 0);
    sim_reset(t->a.machine, t->b.machine);
}

static void a_secret_is_rotated_one_node_at_a_time(void **state)
{
    struct trio *t = *state;
    set_secrets(t, &t->a, ONES);
    set_secrets(t, &t->b, ONES);
    start_pair(t);
    const char *const steps[] = {ONES "," TENS, TENS "," ONES, TENS};
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        set_secrets(t, i % 2 ? &t->b : &t->a, steps[i / 2]);
        send_one(t);
        assert_int_equal(t->b.count, i + 1);
    }
    assert_int_equal(trio_logged(&t->a, "") + trio_logged(&t->b, ""), 0);
}

static void secrets_are_read_as_people_save_them(void **state)
{
    struct link_secrets secrets;
    struct error err;
    const char *good = "\xef\xbb\xbf# new\r\n" TENS "\r\n\r\n  " ONES "# old";
    assert_int_equal(secret_parse(good, strlen(good), &secrets, &err), 0);
    assert_true(secrets.count == 2 && secrets.keys[0][31] == 0xaa && secrets.keys[1][0] == 0x11);
    const char *const bad[] = {
        "",       "hunter2",      (ONES "1"),
        &ONES[1], &(ONES "g")[1], (ONES " " ONES " " ONES " " ONES " " ONES),
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(secret_parse(bad[i], strlen(bad[i]), &secrets, &err), -1);
        assert_true(!strstr(err.text, "1111") && !strstr(err.text, "hunter2"));
    }
}

static void the_default_file_is_private_and_made_once(void **state)
{
    char folder[] = "/tmp/skyharbor-secret-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/new/secret", folder);
    struct link_secrets first, second;
    struct error err;
    struct stat status;
    assert_int_equal(secret_read_file(path, &first, &err), -1);
    assert_int_equal(secret_make_file(path, &err), 0);
    assert_int_equal(secret_read_file(path, &first, &err), 0);
    assert_int_equal(secret_make_file(path, &err), 0);
    assert_int_equal(secret_read_file(path, &second, &err), 0);
    assert_memory_equal(first.keys[0], second.keys[0], LINK_SECRET_BYTES);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    for (int depth = 0; depth < 3; depth++) {
        assert_int_equal(remove(path), 0);
        *strrchr(path, '/') = '\0';
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, trio_setup, trio_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wrong_secret_is_one_line_on_each_side),
        TEST(other_protocols_and_noise_are_refused_in_one_line),
        TEST(another_version_is_named_and_told_ours),
        TEST(a_replay_delivers_nothing_and_leaves_the_link_alone),
        TEST(an_altered_record_costs_the_connection_but_no_message),
        TEST(idle_connections_are_bounded_and_keep_no_peer_out),
        TEST(a_secret_is_rotated_one_node_at_a_time),
        cmocka_unit_test(secrets_are_read_as_people_save_them),
        cmocka_unit_test(the_default_file_is_private_and_made_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
