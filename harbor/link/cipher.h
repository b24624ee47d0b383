/* One direction of a Noise session: ChaCha20-Poly1305 with a counter for its nonce. One thread at a
 * time for each cipher, which its owner wipes. */
#ifndef HARBOR_LINK_CIPHER_H
#define HARBOR_LINK_CIPHER_H
#include "node/base/base.h"

#define NOISE_KEY_BYTES 32
#define NOISE_TAG_BYTES 16

/* All zero but for the key is a new one. */
struct noise_cipher {
    uint8_t key[NOISE_KEY_BYTES];
    uint64_t nonce;
    bool is_prepared;
    uint8_t stream[512]; /* for `nonce`, once it is prepared */
};

/* In place. The tag follows the `size` bytes of text. */
void noise_seal(struct noise_cipher *cipher, uint8_t *text, size_t size);
bool noise_open(struct noise_cipher *cipher, uint8_t *text, size_t size);

/* For an idle moment. Does most of the work for the next record, should that be short. */
void noise_prepare(struct noise_cipher *cipher);

/* For the handshake, whose hash is the associated data. `size` is that of the text. */
void noise_encrypt(struct noise_cipher *cipher, const uint8_t hash[NOISE_KEY_BYTES],
                   const uint8_t *text, size_t size, uint8_t *sealed);
bool noise_decrypt(struct noise_cipher *cipher, const uint8_t hash[NOISE_KEY_BYTES],
                   const uint8_t *sealed, size_t size, uint8_t *text);

#endif
