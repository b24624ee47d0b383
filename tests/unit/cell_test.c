/* Cells that one thread takes and another frees. */
#include "node/base/cell.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ROUNDS = 4,
    /* More than the depot has room for. */
    CELLS = 50000
};

static size_t *cells[CELLS];
static pthread_barrier_t turn;

static void *free_each_round(void *damaged)
{
    cell_open_stock();
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&turn);
        for (size_t i = 0; i < CELLS; i++) {
            *(size_t *)damaged += cells[i][0] != i || cells[i][CELL_BYTES / sizeof i - 1] != i;
            i % 7 ? cell_free(cells[i]) : free(cells[i]);
        }
        pthread_barrier_wait(&turn);
    }
    cell_trim();
    return NULL;
}

static void no_cell_is_given_out_twice(void **state)
{
    size_t damaged = 0;
    pthread_t receiver;
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&receiver, NULL, free_each_round, &damaged);
    cell_open_stock();
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < CELLS; i++) {
            cells[i] = cell_new();
            cells[i][0] = cells[i][CELL_BYTES / sizeof i - 1] = i;
        }
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    pthread_join(receiver, NULL);
    assert_int_equal(damaged, 0);
    cell_trim();
    assert_int_equal(cell_stock.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_cell_is_given_out_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
