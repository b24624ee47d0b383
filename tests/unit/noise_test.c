#include "harbor/link/noise.h"

#include <jansson.h>
#include <openssl/evp.h>
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct bytes {
    uint8_t data[256];
    size_t size;
};

static struct bytes from_hex(const json_t *text)
{
    struct bytes bytes;
    assert_int_equal(sodium_hex2bin(bytes.data, sizeof bytes.data, json_string_value(text),
                                    json_string_length(text), NULL, &bytes.size, NULL),
                     0);
    return bytes;
}

static void start_side(struct noise_handshake *side, bool initiator, const json_t *vector)
{
    struct bytes prologue =
        from_hex(json_object_get(vector, initiator ? "init_prologue" : "resp_prologue"));
    struct bytes psk =
        from_hex(json_array_get(json_object_get(vector, initiator ? "init_psks" : "resp_psks"), 0));
    struct bytes ephemeral =
        from_hex(json_object_get(vector, initiator ? "init_ephemeral" : "resp_ephemeral"));
    noise_start(side, initiator, prologue.data, prologue.size, psk.data, ephemeral.data);
}

static void agrees_with_the_public_vector(void **state)
{
    json_t *file = json_load_file("../shared/vectors/noise.json", 0, NULL);
    if (!file)
        skip();
    const json_t *vector = json_array_get(file, 0), *messages = json_object_get(vector, "messages");
    struct noise_handshake sides[2];
    struct noise_cipher sending[2], receiving[2];
    start_side(&sides[0], true, vector);
    start_side(&sides[1], false, vector);
    assert_true(json_array_size(messages) > 2);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        struct bytes payload = from_hex(json_object_get(json_array_get(messages, i), "payload"));
        struct bytes sealed = from_hex(json_object_get(json_array_get(messages, i), "ciphertext"));
        struct bytes made = payload, opened = sealed;
        size_t from = i % 2, to = 1 - from;
        if (i < 2) {
            assert_true(noise_write(&sides[from], payload.data, payload.size, made.data));
            assert_true(noise_read(&sides[to], sealed.data, sealed.size, opened.data));
        } else {
            noise_seal(&sending[from], made.data, payload.size);
            assert_true(noise_open(&receiving[to], opened.data, payload.size));
        }
        assert_memory_equal(made.data, sealed.data, sealed.size);
        assert_memory_equal(opened.data, payload.data, payload.size);
        for (int side = 0; side < 2 && i == 1; side++) {
            struct bytes hash = from_hex(json_object_get(vector, "handshake_hash"));
            assert_memory_equal(sides[side].hash, hash.data, hash.size);
            noise_split(&sides[side], &sending[side], &receiving[side]);
        }
    }
    json_decref(file);
}

static bool first_message_passes(const char *prologue, uint8_t psk_byte, int flipped)
{
    const uint8_t psk[NOISE_KEY_BYTES] = {1}, other_psk[NOISE_KEY_BYTES] = {psk_byte};
    const uint8_t ephemeral[NOISE_KEY_BYTES] = {9, 9};
    uint8_t message[NOISE_HANDSHAKE_BYTES], nothing[1];
    struct noise_handshake initiator, responder;
    noise_start(&initiator, true, "v1", 2, psk, ephemeral);
    noise_start(&responder, false, prologue, 2, other_psk, ephemeral);
    assert_true(noise_write(&initiator, "", 0, message));
    if (flipped >= 0)
        message[flipped] ^= 1;
    return noise_read(&responder, message, sizeof message, nothing);
}

static void another_key_prologue_or_byte_fails_the_first_message(void **state)
{
    assert_true(first_message_passes("v1", 1, -1));
    assert_false(first_message_passes("v1", 2, -1));
    assert_false(first_message_passes("v2", 1, -1));
    for (int i = 0; i < NOISE_HANDSHAKE_BYTES; i++)
        assert_false(first_message_passes("v1", 1, i));
}

static void a_record_opens_once(void **state)
{
    struct noise_cipher sending = {{7}}, receiving = sending;
    uint8_t record[4 + NOISE_TAG_BYTES] = "text", replayed[sizeof record];
    noise_seal(&sending, record, 4);
    assert_memory_not_equal(record, "text", 4);
    memcpy(replayed, record, sizeof record);
    assert_true(noise_open(&receiving, record, 4));
    assert_memory_equal(record, "text", 4);
    assert_false(noise_open(&receiving, replayed, 4));
}

static void check_record(struct noise_cipher *sending, struct noise_cipher *receiving, size_t size)
{
    static uint8_t plain[NOISE_MESSAGE_MAX], record[NOISE_MESSAGE_MAX], expected[NOISE_MESSAGE_MAX];
    uint8_t nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES] = {
        [4] = (uint8_t)sending->nonce, [5] = (uint8_t)(sending->nonce >> 8)};
    randombytes_buf(plain, size);
    crypto_aead_chacha20poly1305_ietf_encrypt(expected, NULL, plain, size, NULL, 0, NULL, nonce,
                                              sending->key);
    noise_seal(sending, memcpy(record, plain, size), size);
    assert_memory_equal(record, expected, size + NOISE_TAG_BYTES);
    const size_t places[] = {0, size / 2, size, size + NOISE_TAG_BYTES - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct noise_cipher same = *receiving;
        memcpy(expected, record, size + NOISE_TAG_BYTES);
        expected[places[i]] ^= 1;
        assert_false(noise_open(&same, expected, size));
    }
    assert_true(noise_open(receiving, record, size));
    assert_memory_equal(record, plain, size);
}

static void a_record_of_any_size_is_the_same_cipher_prepared_or_not(void **state)
{
    struct noise_cipher sending = {{7}}, receiving = sending;
    for (size_t size = 0; size < NOISE_MESSAGE_MAX - NOISE_TAG_BYTES;
         size = size < 600 ? size + 1 : size * 3 + 1) {
        noise_prepare(&sending);
        noise_prepare(&receiving);
        check_record(&sending, &receiving, size);
        /* What was prepared for that record must not serve another. */
        check_record(&sending, &receiving, 20);
        check_record(&sending, &receiving, size);
    }
}

int main(void)
{
    /* As on a system that allows only FIPS ciphers, which ChaCha20 is not. */
    EVP_set_default_properties(NULL, "fips=yes");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_public_vector),
        cmocka_unit_test(another_key_prologue_or_byte_fails_the_first_message),
        cmocka_unit_test(a_record_opens_once),
        cmocka_unit_test(a_record_of_any_size_is_the_same_cipher_prepared_or_not),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
