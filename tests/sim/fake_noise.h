/* Stands in for noise.c and cipher.c, in a program that includes this once. It hides nothing, but
 * like the real one it refuses another secret, another connection's records and records out of
 * order. Simulations then spend their time on the protocol. */
#ifndef TESTS_SIM_FAKE_NOISE_H
#define TESTS_SIM_FAKE_NOISE_H
#include "harbor/link/noise.h"

#include <string.h>

/* NOLINTBEGIN(misc-definitions-in-headers) */
void noise_seal(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    memcpy(text + size, cipher->key, 8);
    memcpy(text + size + 8, &cipher->nonce, 8);
    cipher->nonce++;
}

bool noise_open(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    uint8_t tag[NOISE_TAG_BYTES];
    noise_seal(cipher, tag, 0);
    return memcmp(tag, text + size, sizeof tag) == 0;
}

void noise_prepare(struct noise_cipher *cipher)
{
}

void noise_start(struct noise_handshake *handshake, bool initiator, const void *prologue,
                 size_t prologue_size, const uint8_t psk[NOISE_KEY_BYTES],
                 const uint8_t ephemeral[NOISE_KEY_BYTES])
{
    *handshake = (struct noise_handshake){.initiator = initiator};
    memcpy(handshake->cipher.key, psk, NOISE_KEY_BYTES);
    memcpy(handshake->own_private, ephemeral, NOISE_KEY_BYTES);
}

bool noise_write(struct noise_handshake *handshake, const void *payload, size_t size,
                 uint8_t *message)
{
    memcpy(message, handshake->own_private, NOISE_KEY_BYTES);
    memcpy(message + NOISE_KEY_BYTES, payload, size);
    noise_seal(&handshake->cipher, message + NOISE_KEY_BYTES, size);
    return true;
}

bool noise_read(struct noise_handshake *handshake, const uint8_t *message, size_t size,
                uint8_t *payload)
{
    if (size < NOISE_HANDSHAKE_BYTES)
        return false;
    memcpy(handshake->peer_public, message, NOISE_KEY_BYTES);
    memmove(payload, message + NOISE_KEY_BYTES, size - NOISE_HANDSHAKE_BYTES);
    return noise_open(&handshake->cipher, (uint8_t *)message + NOISE_KEY_BYTES,
                      size - NOISE_HANDSHAKE_BYTES);
}

void noise_split(struct noise_handshake *handshake, struct noise_cipher *sending,
                 struct noise_cipher *receiving)
{
    *sending = *receiving = (struct noise_cipher){0};
    memcpy(sending->key, handshake->own_private, NOISE_KEY_BYTES);
    memcpy(receiving->key, handshake->peer_public, NOISE_KEY_BYTES);
}
/* NOLINTEND(misc-definitions-in-headers) */

#endif
