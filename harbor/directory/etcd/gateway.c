#include "harbor/directory/etcd/gateway.h"

#include <inttypes.h>
#include <openssl/evp.h>

int64_t etcd_number(const json_t *object, const char *field)
{
    const json_t *value = json_object_get(object, field);
    return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10)
                                 : json_integer_value(value);
}

bool etcd_bytes(const json_t *object, const char *field, struct buffer *bytes)
{
    const json_t *value = json_object_get(object, field);
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    char *end = buffer_reserve(bytes, length / 4 * 3 + 4);
    int size = text ? EVP_DecodeBlock((uint8_t *)end, (const uint8_t *)text, (int)length) : 0;
    /* OpenSSL counts the padding as bytes. */
    if (size > 0)
        size -= (text[length - 1] == '=') + (text[length - 2] == '=');
    bytes->size += (size_t)MAX_OF(size, 0);
    bytes->bytes[bytes->size] = '\0';
    return size >= 0;
}

int64_t etcd_revision(const json_t *reply)
{
    return etcd_number(json_object_get(reply, "header"), "revision");
}

bool etcd_succeeded(const json_t *txn_reply)
{
    return json_is_true(json_object_get(txn_reply, "succeeded"));
}

const json_t *etcd_range_reply(const json_t *txn_reply, size_t index)
{
    const json_t *reply = json_array_get(json_object_get(txn_reply, "responses"), index);
    return json_object_get(reply, "response_range");
}

const json_t *etcd_first_pair(const json_t *range_reply)
{
    return json_array_get(json_object_get(range_reply, "kvs"), 0);
}

json_t *etcd_integer(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

static json_t *base64(const void *bytes, size_t size)
{
    char *text = must_alloc(size / 3 * 4 + 5);
    int length = EVP_EncodeBlock((uint8_t *)text, bytes, (int)size);
    json_t *value = json_stringn_nocheck(text, (size_t)length);
    free(text);
    return value;
}

json_t *etcd_with(json_t *object, const char *field, json_t *value)
{
    json_object_set_new_nocheck(object, field, value);
    return object;
}

json_t *etcd_key(const char *key)
{
    return json_pack("{so}", "key", base64(key, strlen(key)));
}

json_t *etcd_span(const char *first, const char *end)
{
    return etcd_with(etcd_key(first), "range_end", base64(end, strlen(end)));
}

json_t *etcd_folder(const char *folder)
{
    char *end = must_strdup(folder);
    end[strlen(end) - 1]++;
    json_t *keys = etcd_span(folder, end);
    free(end);
    return keys;
}

void etcd_start_after(json_t *keys, const json_t *pair)
{
    struct buffer key = {0};
    etcd_bytes(pair, "key", &key);
    /* With its terminator, it is the least of all greater keys. */
    etcd_with(keys, "key", base64(key.bytes, key.size + 1));
    buffer_free(&key);
}

json_t *etcd_put(const char *key, const void *value, size_t size, int64_t lease)
{
    json_t *put = etcd_with(etcd_key(key), "value", base64(value, size));
    return json_pack("{so}", "request_put", etcd_with(put, "lease", etcd_integer(lease)));
}

json_t *etcd_get(json_t *keys)
{
    return json_pack("{so}", "request_range", keys);
}

json_t *etcd_delete(json_t *keys)
{
    return json_pack("{so}", "request_delete_range", keys);
}

static json_t *if_equal(const char *key, const char *target, const char *field, int64_t number)
{
    json_t *condition = etcd_with(etcd_key(key), "target", json_string(target));
    return etcd_with(condition, field, etcd_integer(number));
}

json_t *etcd_if_revision(const char *key, int64_t mod_revision)
{
    return if_equal(key, "MOD", "mod_revision", mod_revision);
}

json_t *etcd_if_lease(const char *key, int64_t lease)
{
    return if_equal(key, "LEASE", "lease", lease);
}

json_t *etcd_txn(json_t *conditions, json_t *then, json_t *otherwise)
{
    return json_pack("{so* so* so*}", "compare", conditions, "success", then, "failure", otherwise);
}
