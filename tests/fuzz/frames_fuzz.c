/* What a peer that has the secret can put in its records. The input is records, each after one
 * byte of length, for a node that has calls and a large message of its own under way. */
#include "harbor/link/state.h"
#include "tests/sim/fake_noise.h"
#include "tests/sim/trio.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    void *state;
    trio_setup(&state);
    struct trio *t = state;
    t->a.machine->host.max_message = 1 << 20;
    trio_join(t);
    trio_send(&t->a, 1, trio_handle(&t->b, 1), 1, 0);
    trio_send(&t->a, trio_handle(&t->c, 1), trio_handle(&t->b, 1), 2, OUTBOX_INLINE_MAX + 1);
    sim_pause(t->b.machine);
    sim_run(t->sim, 5 * NS_PER_MS);

    struct link *link = router_group(t->a.router)->events->member(t->a.router, t->b.id);
    for (size_t at = 0; at < size && link_is_up(link);) {
        size_t length = MIN_OF(data[at], size - at - 1);
        /* A block of its own, so that reading past the record is caught. */
        uint8_t *record = memcpy(must_alloc(length + !length), data + at + 1, length);
        receive_record(link, record, length);
        free(record);
        at += 1 + length;
    }
    sim_run(t->sim, 30 * NS_PER_MS);
    return trio_teardown(&state);
}
