/* What comes in on a new connection, for a dialler or an acceptor: either raw bytes, or texts that
 * are sealed as a peer with the secret would seal them. The first byte chooses. */
#include "harbor/link/state.h"
#include "tests/sim/fake_noise.h"
#include "tests/sim/trio.h"

static uint8_t *add_message(struct buffer *wire, size_t size)
{
    uint8_t *message = (uint8_t *)buffer_reserve(wire, LENGTH_BYTES + size);
    message[0] = (uint8_t)(size >> 8);
    message[1] = (uint8_t)size;
    wire->size += LENGTH_BYTES + size;
    return message + LENGTH_BYTES;
}

/* The input is texts, each after one byte of length. */
static void seal_texts(const uint8_t *data, size_t size, struct buffer *wire)
{
    static const uint8_t zeros[NOISE_KEY_BYTES];
    struct noise_handshake handshake;
    struct noise_cipher sending, receiving;
    noise_start(&handshake, true, "", 0, zeros, zeros);
    buffer_append(wire, "SKYH\2\0", PREAMBLE_BYTES);
    for (size_t at = 0; at < size;) {
        size_t length = MIN_OF(data[at], size - at - 1);
        if (at == 0) {
            /* The answer to a dial is the second message under the handshake's key. */
            handshake.cipher.nonce = length > 0;
            noise_write(&handshake, data + 1, length,
                        add_message(wire, length + NOISE_HANDSHAKE_BYTES));
            noise_split(&handshake, &sending, &receiving);
        } else {
            uint8_t *text = add_message(wire, length + NOISE_TAG_BYTES);
            noise_seal(&sending, memcpy(text, data + at + 1, length), length);
        }
        at += 1 + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct buffer wire = {0};
    if (data[0] & 1)
        seal_texts(data + 1, size - 1, &wire);
    else
        buffer_append(&wire, data + 1, size - 1);

    void *state;
    trio_setup(&state);
    struct trio *t = state;
    t->a.machine->host.max_message = 1 << 20;
    trio_start(&t->a);
    trio_start(&t->b);
    sim_pause(t->b.machine);
    router_set_member(t->a.router, t->b.id, 1, t->b.address);
    trio_send(&t->a, 1, trio_handle(&t->b, 1), 1, 0);
    sim_run(t->sim, 5 * NS_PER_MS);
    struct link *link = router_group(t->a.router)->events->member(t->a.router, t->b.id);
    if (data[0] & 2)
        link_connection_read(CONTAINER_OF(link->attempts.next, struct link_connection, in_queue),
                             (uint8_t *)wire.bytes, wire.size);
    else
        sim_intrude(t->c.machine, t->a.address, wire.bytes, wire.size, NULL);
    sim_run(t->sim, 30 * NS_PER_MS);
    buffer_free(&wire);
    return trio_teardown(&state);
}
