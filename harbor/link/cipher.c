/* There are three ways to the same bytes, each the quickest at some size: from a stream that was
 * made ahead, with libsodium, and with OpenSSL. A test holds them against each other. */
#include "harbor/link/cipher.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>

enum {
    /* The stream's first block gives Poly1305 its key, and the text is mixed with the rest. */
    BLOCK_BYTES = 64,
    /* OpenSSL takes longer to set up than libsodium, and is then 1.6 times as fast. */
    BULK_BYTES = 512,
};

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static void store_little_endian(uint8_t *bytes, uint64_t number)
{
    for (int i = 0; i < 8; i++)
        bytes[i] = (uint8_t)(number >> (8 * i));
}

static struct nonce next_nonce(const struct noise_cipher *cipher)
{
    struct nonce nonce = {0};
    store_little_endian(nonce.bytes + 4, cipher->nonce);
    return nonce;
}

static struct nonce use_nonce(struct noise_cipher *cipher)
{
    struct nonce nonce = next_nonce(cipher);
    cipher->nonce++;
    cipher->is_prepared = false;
    return nonce;
}

void noise_encrypt(struct noise_cipher *cipher, const uint8_t hash[NOISE_KEY_BYTES],
                   const uint8_t *text, size_t size, uint8_t *sealed)
{
    crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, text, size, hash,
                                              hash ? NOISE_KEY_BYTES : 0, NULL,
                                              use_nonce(cipher).bytes, cipher->key);
}

bool noise_decrypt(struct noise_cipher *cipher, const uint8_t hash[NOISE_KEY_BYTES],
                   const uint8_t *sealed, size_t size, uint8_t *text)
{
    return crypto_aead_chacha20poly1305_ietf_decrypt(
               text, NULL, NULL, sealed, size + NOISE_TAG_BYTES, hash, hash ? NOISE_KEY_BYTES : 0,
               use_nonce(cipher).bytes, cipher->key) == 0;
}

/* ---- Short records, by section 2.8 of RFC 8439 */

void noise_prepare(struct noise_cipher *cipher)
{
    if (!cipher->is_prepared)
        crypto_stream_chacha20_ietf(cipher->stream, sizeof cipher->stream, next_nonce(cipher).bytes,
                                    cipher->key);
    cipher->is_prepared = true;
}

static bool use_stream(struct noise_cipher *cipher, size_t size)
{
    if (!cipher->is_prepared || size > sizeof cipher->stream - BLOCK_BYTES)
        return false;
    use_nonce(cipher);
    return true;
}

static void mix_stream(const struct noise_cipher *cipher, uint8_t *restrict text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        text[i] ^= cipher->stream[BLOCK_BYTES + i];
}

/* Over the sealed text, zeros up to a multiple of 16, the size of no associated data, and its own.
 */
static void make_tag(const struct noise_cipher *cipher, const uint8_t *sealed, size_t size,
                     uint8_t tag[NOISE_TAG_BYTES])
{
    uint8_t covered[sizeof cipher->stream];
    size_t padded = (size + 15) / 16 * 16;
    memcpy(covered, sealed, size);
    memset(covered + size, 0, padded - size + 8);
    store_little_endian(covered + padded + 8, size);
    crypto_onetimeauth_poly1305(tag, covered, padded + 16, cipher->stream);
}

/* ---- Long records */

static EVP_CIPHER *bulk_kind;

/* From a library context of its own, so that the system's openssl.cnf cannot take it away. */
static void fetch_bulk_kind(void)
{
    bulk_kind = EVP_CIPHER_fetch(OSSL_LIB_CTX_new(), "ChaCha20-Poly1305", NULL);
}

/* Returns the thread's one context. Only a lack of memory can make OpenSSL's calls fail. */
static EVP_CIPHER_CTX *run_bulk(struct noise_cipher *cipher, uint8_t *text, size_t size, bool seals)
{
    static _Thread_local EVP_CIPHER_CTX *bulk;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_bulk_kind);
    const EVP_CIPHER *kind = bulk ? NULL : bulk_kind;
    int written;
    if ((!bulk && !(bulk = EVP_CIPHER_CTX_new())) ||
        !EVP_CipherInit_ex2(bulk, kind, cipher->key, use_nonce(cipher).bytes, seals, NULL) ||
        !EVP_CipherUpdate(bulk, text, &written, text, (int)size))
        out_of_memory(size);
    return bulk;
}

void noise_seal(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    uint8_t *tag = text + size;
    if (use_stream(cipher, size)) {
        mix_stream(cipher, text, size);
        make_tag(cipher, text, size, tag);
    } else if (size < BULK_BYTES) {
        noise_encrypt(cipher, NULL, text, size, text);
    } else {
        EVP_CIPHER_CTX *bulk = run_bulk(cipher, text, size, true);
        EVP_CipherFinal_ex(bulk, tag, &(int){0});
        EVP_CIPHER_CTX_ctrl(bulk, EVP_CTRL_AEAD_GET_TAG, NOISE_TAG_BYTES, tag);
    }
}

bool noise_open(struct noise_cipher *cipher, uint8_t *text, size_t size)
{
    uint8_t *tag = text + size;
    if (use_stream(cipher, size)) {
        uint8_t expected[NOISE_TAG_BYTES];
        make_tag(cipher, text, size, expected);
        mix_stream(cipher, text, size);
        return crypto_verify_16(expected, tag) == 0;
    }
    if (size < BULK_BYTES)
        return noise_decrypt(cipher, NULL, text, size, text);
    EVP_CIPHER_CTX *bulk = run_bulk(cipher, text, size, false);
    return EVP_CIPHER_CTX_ctrl(bulk, EVP_CTRL_AEAD_SET_TAG, NOISE_TAG_BYTES, tag) > 0 &&
           EVP_CipherFinal_ex(bulk, tag, &(int){0}) > 0;
}
