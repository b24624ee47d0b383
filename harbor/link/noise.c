#include "harbor/link/noise.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>

#define BULK_BYTES 8192

static const char protocol_name[] = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce nonce_of(uint64_t counter)
{
    struct nonce nonce = {0};

    for (int i = 0; i < 8; i++)
        nonce.bytes[4 + i] = (uint8_t)(counter >> (8 * i));
    return nonce;
}

/* `hash` is the associated data, or NULL for none. */
static void encrypt_with(struct noise_cipher *cipher, const uint8_t *hash, const uint8_t *text,
                         size_t size, uint8_t *sealed)
{
    struct nonce nonce = nonce_of(cipher->nonce++);
    crypto_aead_chacha20poly1305_ietf_encrypt(
        sealed, NULL, text, size, hash, hash ? NOISE_KEY_BYTES : 0, NULL, nonce.bytes, cipher->key);
}

static bool decrypt_with(struct noise_cipher *cipher, const uint8_t *hash, const uint8_t *sealed,
                         size_t size, uint8_t *text)
{
    struct nonce nonce = nonce_of(cipher->nonce++);
    return crypto_aead_chacha20poly1305_ietf_decrypt(
               text, NULL, NULL, sealed, size + NOISE_TAG_BYTES, hash, hash ? NOISE_KEY_BYTES : 0,
               nonce.bytes, cipher->key) == 0;
}

/* The same cipher from OpenSSL, which takes longer to set up than libsodium and is then 1.6 times
 * as fast. NULL means that the record is libsodium's. */
static EVP_CIPHER_CTX *begin_bulk(struct noise_cipher *cipher, size_t size, bool seals)
{
    if (size < BULK_BYTES)
        return NULL;
    EVP_CIPHER_CTX *bulk = EVP_CIPHER_CTX_new();
    if (bulk && EVP_CipherInit_ex2(bulk, EVP_chacha20_poly1305(), cipher->key,
                                   nonce_of(cipher->nonce).bytes, seals, NULL)) {
        cipher->nonce++;
        return bulk;
    }
    EVP_CIPHER_CTX_free(bulk);
    return NULL;
}

static bool run_bulk(EVP_CIPHER_CTX *bulk, uint8_t *text, size_t size)
{
    int written;
    return EVP_CipherUpdate(bulk, text, &written, text, (int)size) &&
           EVP_CipherFinal_ex(bulk, text + size, &written);
}

void noise_seal(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    EVP_CIPHER_CTX *bulk = begin_bulk(cipher, size, true);
    if (!bulk) {
        encrypt_with(cipher, NULL, text, size, text);
        return;
    }
    if (!run_bulk(bulk, text, size) ||
        EVP_CIPHER_CTX_ctrl(bulk, EVP_CTRL_AEAD_GET_TAG, NOISE_TAG_BYTES, text + size) <= 0)
        sodium_memzero(text, size); /* never the plain text; the peer refuses the record */
    EVP_CIPHER_CTX_free(bulk);
}

bool noise_open(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    EVP_CIPHER_CTX *bulk = begin_bulk(cipher, size, false);
    if (!bulk)
        return decrypt_with(cipher, NULL, text, size, text);
    bool is_authentic =
        EVP_CIPHER_CTX_ctrl(bulk, EVP_CTRL_AEAD_SET_TAG, NOISE_TAG_BYTES, text + size) > 0 &&
        run_bulk(bulk, text, size);
    EVP_CIPHER_CTX_free(bulk);
    return is_authentic;
}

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
    encrypt_with(&handshake->cipher, handshake->hash, payload, size, sealed);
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
    return decrypt_with(&handshake->cipher, associated, sealed, size - NOISE_HANDSHAKE_BYTES,
                        payload);
}

void noise_split(struct noise_handshake *handshake, struct noise_cipher *sending,
                 struct noise_cipher *receiving)
{
    struct noise_cipher *first = handshake->initiator ? sending : receiving;
    struct noise_cipher *second = handshake->initiator ? receiving : sending;
    derive(handshake->chaining_key, (const uint8_t *)"", 0,
           (uint8_t *const[]){first->key, second->key}, 2);
    first->nonce = second->nonce = 0;
    sodium_memzero(handshake, sizeof *handshake);
}
