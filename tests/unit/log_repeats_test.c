#include "node/log/repeats.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static char summary[256];
static const char one_kind, another_kind;

static void keep_summary(const struct log_line *line)
{
    snprintf(summary, sizeof summary, "%.*s", (int)line->text_size, line->text);
}

static bool admit(struct repeats *repeats, const void *kind, const char *text, uint64_t now_ns)
{
    struct log_line line = {.name = "", .text = text, .text_size = (uint32_t)strlen(text)};
    return repeats_admit(repeats, kind, &line, now_ns);
}

static void equal_lines_are_counted_until_the_window_ends(void **state)
{
    struct repeats repeats = {0};
    for (int i = 0; i < 1000; i++)
        assert_int_equal(admit(&repeats, &one_kind, "node 2 is slow", 0), i < REPEATS_ALIKE);
    assert_true(admit(&repeats, &one_kind, "node 3 is slow", 0));

    assert_int_equal(repeats_expire(&repeats, REPEATS_WINDOW_NS - 1, keep_summary),
                     REPEATS_WINDOW_NS);
    assert_string_equal(summary, "");
    assert_int_equal(repeats_expire(&repeats, REPEATS_WINDOW_NS, keep_summary), UINT64_MAX);
    assert_string_equal(summary, "repeated 997 more times, the last as: node 2 is slow");

    summary[0] = '\0';
    assert_true(admit(&repeats, &one_kind, "node 2 is slow", REPEATS_WINDOW_NS));
    repeats_expire(&repeats, UINT64_MAX, keep_summary);
    assert_string_equal(summary, "");
    map_free(&repeats.by_kind);
}

static void a_flood_of_one_kind_hides_no_other(void **state)
{
    struct repeats repeats = {0};
    for (int port = 0; port < 100; port++) {
        char text[32];
        snprintf(text, sizeof text, "refused port %d", port);
        assert_int_equal(admit(&repeats, &one_kind, text, 0), port < REPEATS_OF_A_KIND);
    }
    assert_true(admit(&repeats, &another_kind, "the disk is full", 0));
    repeats_expire(&repeats, UINT64_MAX, keep_summary);
    assert_string_equal(summary, "repeated 68 more times, the last as: refused port 99");
    map_free(&repeats.by_kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_lines_are_counted_until_the_window_ends),
        cmocka_unit_test(a_flood_of_one_kind_hides_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
