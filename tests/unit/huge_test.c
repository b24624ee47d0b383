#include "node/base/base.h"
#include "node/base/clock.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SIZE (2 * HUGE_BYTES)

static void a_freed_block_is_used_again_only_where_it_fits(void **state)
{
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    char *first = must_alloc(SIZE);
    uintptr_t address = (uintptr_t)first;
    free_of_size(first, SIZE);
    char *smaller = must_alloc(HUGE_BYTES + 1), *larger = must_alloc(2 * SIZE);
    assert_true(huge_expire(0));

    char *grown = must_realloc(must_strdup("bytes"), SIZE - 1);
    assert_true((uintptr_t)grown == address);
    assert_string_equal(grown, "bytes");
    assert_false(huge_expire(0));
    free(smaller);
    free(larger);
    free(grown);
}

static void no_block_is_kept_for_a_second(void **state)
{
    char *blocks[40];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = must_alloc(HUGE_BYTES + 1);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        huge_free(blocks[i]);
    assert_false(huge_expire(clock_now_ns() + NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_freed_block_is_used_again_only_where_it_fits),
        cmocka_unit_test(no_block_is_kept_for_a_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
