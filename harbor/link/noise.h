/* The handshake of Noise_NNpsk0_25519_ChaChaPoly_SHA256 (revision 34), on libsodium. It has no
 * randomness and no I/O of its own. One thread at a time for each handshake. */
#ifndef HARBOR_LINK_NOISE_H
#define HARBOR_LINK_NOISE_H
#include "harbor/link/cipher.h"

#define NOISE_MESSAGE_MAX 65535
/* What either handshake message adds to its payload, which starts after the key. */
#define NOISE_HANDSHAKE_BYTES (NOISE_KEY_BYTES + NOISE_TAG_BYTES)

struct noise_handshake {
    bool initiator;
    struct noise_cipher cipher;
    uint8_t chaining_key[NOISE_KEY_BYTES];
    uint8_t hash[NOISE_KEY_BYTES];
    uint8_t own_private[NOISE_KEY_BYTES];
    uint8_t peer_public[NOISE_KEY_BYTES];
};

/* `ephemeral` is random, and serves one handshake. */
void noise_start(struct noise_handshake *handshake, bool initiator, const void *prologue,
                 size_t prologue_size, const uint8_t psk[NOISE_KEY_BYTES],
                 const uint8_t ephemeral[NOISE_KEY_BYTES]);

/* Writes this side's message, of `size` + NOISE_HANDSHAKE_BYTES. False means that the peer's key
 * is not a usable one. */
bool noise_write(struct noise_handshake *handshake, const void *payload, size_t size,
                 uint8_t *message);

/* Reads the peer's message. `payload` gets `size` - NOISE_HANDSHAKE_BYTES, and may be the place
 * where it lies in `message`. After false, the handshake is of no more use. */
bool noise_read(struct noise_handshake *handshake, const uint8_t *message, size_t size,
                uint8_t *payload);

/* After both messages. Wipes the handshake. */
void noise_split(struct noise_handshake *handshake, struct noise_cipher *sending,
                 struct noise_cipher *receiving);

#endif
