/* The containers of node/base, held against plain arrays under seeded random use. */
#include "node/base/buffer.h"
#include "node/base/heap.h"
#include "node/base/map.h"
#include "node/base/search_path.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum {
    KEYS = 5000,
    STEPS = 200000
};

static void map_agrees_with_an_array(void **state)
{
    static char values[KEYS];
    static void *model[KEYS];
    struct map by_id = {0}, by_text = {0};
    unsigned seed = 1;
    for (int step = 0; step < STEPS; step++) {
        size_t key = (size_t)rand_r(&seed) % KEYS;
        char text[16];
        size_t size = (size_t)snprintf(text, sizeof text, "%zu", key);
        /* It fills and empties in turns, to grow and to shrink. */
        void *value = step / 50000 % 2 == 0 && rand_r(&seed) % 4 ? &values[step % KEYS] : NULL;
        assert_ptr_equal(map_get(&by_id, key << 24), model[key]);
        assert_ptr_equal(map_get_text(&by_text, text, size), model[key]);
        assert_ptr_equal(value ? map_put(&by_id, key << 24, value) : map_remove(&by_id, key << 24),
                         model[key]);
        assert_ptr_equal(value ? map_put_text(&by_text, text, size, value)
                               : map_remove_text(&by_text, text, size),
                         model[key]);
        model[key] = value;
    }
    size_t walked = 0;
    MAP_EACH (entry, &by_id)
        walked += model[entry->id >> 24] == entry->value;
    assert_int_equal(walked, by_id.count);
    assert_true(by_id.capacity <= 1024);
    map_free(&by_id);
    map_free(&by_text);
}

static void heap_gives_what_is_left_in_order(void **state)
{
    static struct heap_item items[KEYS];
    static uint64_t keys[KEYS];
    struct heap heap = {0};
    unsigned seed = 2;
    for (int step = 0; step < STEPS; step++) {
        size_t at = (size_t)rand_r(&seed) % KEYS;
        if (heap_holds(&items[at]))
            heap_remove(&heap, &items[at]);
        else
            heap_insert(&heap, &items[at], keys[at] = 1 + (uint64_t)rand_r(&seed) % 1000);
    }
    assert_null(heap_take(&heap, 0));
    uint64_t last = 0;
    for (struct heap_item *item; (item = heap_take(&heap, UINT64_MAX)); last = keys[item - items])
        assert_true(keys[item - items] >= last);
    for (size_t at = 0; at < KEYS; at++)
        assert_false(heap_holds(&items[at]));
    heap_free(&heap);
}

static void buffer_keeps_text_of_any_length(void **state)
{
    struct buffer buffer = {0};
    buffer_printf(&buffer, "%064d", 1);
    buffer_printf(&buffer, "%s", "tail");
    buffer_consume(&buffer, 62);
    assert_int_equal(buffer.size, 6);
    assert_memory_equal(buffer.bytes, "01tail", 6);
    buffer_free(&buffer);
}

static void search_path_skips_empty_and_overlong_patterns(void **state)
{
    static char name[PATH_MAX / 2 + 1];
    memset(name, 'n', sizeof name - 1);
    struct search_path search = {.rest = ";?/?.lua;;x/?;"};
    assert_true(search_path_next(&search, name));
    assert_memory_equal(search.file, "x/nnn", 5);
    assert_false(search_path_next(&search, name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(heap_gives_what_is_left_in_order),
        cmocka_unit_test(buffer_keeps_text_of_any_length),
        cmocka_unit_test(search_path_skips_empty_and_overlong_patterns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
