#include "harbor/link/noise.h"

#include <sodium.h>
#include <string.h>

static const char protocol_name[] = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";

/* The specification's HKDF. The first output may be the chaining key itself. */
static void derive(const uint8_t *chaining_key, const uint8_t *input, size_t size,
                   uint8_t *const outputs[], int count)
{
    uint8_t key[NOISE_KEY_BYTES], block[NOISE_KEY_BYTES + 1];
    crypto_auth_hmacsha256(key, input, size, chaining_key);
    for (int i = 0; i < count; i++) {
        size_t carried = i == 0 ? 0 : NOISE_KEY_BYTES;
        block[carried] = (uint8_t)(i + 1);
        crypto_auth_hmacsha256(outputs[i], block, carried + 1, key);
        memcpy(block, outputs[i], NOISE_KEY_BYTES);
    }
    sodium_memzero(key, sizeof key);
    sodium_memzero(block, sizeof block);
}

static void mix_hash(struct noise_handshake *handshake, const void *bytes, size_t size)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, handshake->hash, NOISE_KEY_BYTES);
    crypto_hash_sha256_update(&state, bytes, size);
    crypto_hash_sha256_final(&state, handshake->hash);
}

static void mix_key(struct noise_handshake *handshake, const uint8_t *input)
{
    derive(handshake->chaining_key, input, NOISE_KEY_BYTES,
           (uint8_t *const[]){handshake->chaining_key, handshake->cipher.key}, 2);
    handshake->cipher.nonce = 0;
}

/* The token `e`, which in a handshake with a pre-shared key also feeds the key. */
static void mix_ephemeral(struct noise_handshake *handshake, const uint8_t *public_key)
{
    mix_hash(handshake, public_key, NOISE_KEY_BYTES);
    mix_key(handshake, public_key);
}

/* The token `ee`. */
static bool mix_shared(struct noise_handshake *handshake)
{
    uint8_t shared[NOISE_KEY_BYTES];
    if (crypto_scalarmult(shared, handshake->own_private, handshake->peer_public) != 0)
        return false;
    mix_key(handshake, shared);
    sodium_memzero(shared, sizeof shared);
    return true;
}

void noise_start(struct noise_handshake *handshake, bool initiator, const void *prologue,
                 size_t prologue_size, const uint8_t psk[NOISE_KEY_BYTES],
                 const uint8_t ephemeral[NOISE_KEY_BYTES])
{
    *handshake = (struct noise_handshake){.initiator = initiator};
    memcpy(handshake->own_private, ephemeral, NOISE_KEY_BYTES);
    crypto_hash_sha256(handshake->hash, (const uint8_t *)protocol_name, sizeof protocol_name - 1);
    memcpy(handshake->chaining_key, handshake->hash, NOISE_KEY_BYTES);
    mix_hash(handshake, prologue, prologue_size);

    uint8_t for_hash[NOISE_KEY_BYTES];
    derive(handshake->chaining_key, psk, NOISE_KEY_BYTES,
           (uint8_t *const[]){handshake->chaining_key, for_hash, handshake->cipher.key}, 3);
    mix_hash(handshake, for_hash, sizeof for_hash);
}

bool noise_write(struct noise_handshake *handshake, const void *payload, size_t size,
                 uint8_t *message)
{
    crypto_scalarmult_base(message, handshake->own_private);
    mix_ephemeral(handshake, message);
    if (!handshake->initiator && !mix_shared(handshake))
        return false;
    uint8_t *sealed = message + NOISE_KEY_BYTES;
    noise_encrypt(&handshake->cipher, handshake->hash, payload, size, sealed);
    mix_hash(handshake, sealed, size + NOISE_TAG_BYTES);
    return true;
}

bool noise_read(struct noise_handshake *handshake, const uint8_t *message, size_t size,
                uint8_t *payload)
{
    if (size < NOISE_HANDSHAKE_BYTES)
        return false;
    memcpy(handshake->peer_public, message, NOISE_KEY_BYTES);
    mix_ephemeral(handshake, message);
    if (handshake->initiator && !mix_shared(handshake))
        return false;
    /* The ciphertext is hashed first, since opening it may overwrite it. */
    uint8_t associated[NOISE_KEY_BYTES];
    memcpy(associated, handshake->hash, sizeof associated);
    const uint8_t *sealed = message + NOISE_KEY_BYTES;
    mix_hash(handshake, sealed, size - NOISE_KEY_BYTES);
    return noise_decrypt(&handshake->cipher, associated, sealed, size - NOISE_HANDSHAKE_BYTES,
                         payload);
}

void noise_split(struct noise_handshake *handshake, struct noise_cipher *sending,
                 struct noise_cipher *receiving)
{
    struct noise_cipher *first = handshake->initiator ? sending : receiving;
    struct noise_cipher *second = handshake->initiator ? receiving : sending;
    *first = *second = (struct noise_cipher){0};
    derive(handshake->chaining_key, (const uint8_t *)"", 0,
           (uint8_t *const[]){first->key, second->key}, 2);
    sodium_memzero(handshake, sizeof *handshake);
}
