/* The JSON of etcd's v3 gateway: bytes are base64, 64-bit numbers are strings, and a field that is
 * zero, false or empty is left out. Any thread.
 *
 * The functions that take a `json_t *` which is not const take over that reference. */
#ifndef HARBOR_DIRECTORY_ETCD_GATEWAY_H
#define HARBOR_DIRECTORY_ETCD_GATEWAY_H
#include "node/base/buffer.h"

#include <jansson.h>

/* ---- Reading. `object` may be NULL or of any type. */

int64_t etcd_number(const json_t *object, const char *field);
/* Appends the field's bytes and leaves a terminator after them. False means bad base64. */
bool etcd_bytes(const json_t *object, const char *field, struct buffer *bytes);
/* The revision at which a reply was made. */
int64_t etcd_revision(const json_t *reply);
bool etcd_succeeded(const json_t *txn_reply);
/* The reply to the range that a transaction ran as its operation number `index`. */
const json_t *etcd_range_reply(const json_t *txn_reply, size_t index);
/* NULL when a range found nothing. */
const json_t *etcd_first_pair(const json_t *range_reply);

/* ---- Writing */

json_t *etcd_integer(int64_t number);

/* Sets of keys: one, those from `first` up to but not `end`, and those in a folder ("a/b/"). */
json_t *etcd_key(const char *key);
json_t *etcd_span(const char *first, const char *end);
json_t *etcd_folder(const char *folder);
/* Narrows a span or folder to the keys after that of `pair`. */
void etcd_start_after(json_t *keys, const json_t *pair);
/* Adds a field, such as a range's "revision". */
json_t *etcd_with(json_t *object, const char *field, json_t *value);

/* The operations of a transaction. A `lease` of 0 is none. */
json_t *etcd_put(const char *key, const void *value, size_t size, int64_t lease);
json_t *etcd_get(json_t *keys);
json_t *etcd_delete(json_t *keys);

/* Its conditions. A key that does not exist has 0 for both its revision and its lease. */
json_t *etcd_if_revision(const char *key, int64_t mod_revision);
json_t *etcd_if_lease(const char *key, int64_t lease);

/* Each is an array, or NULL. */
json_t *etcd_txn(json_t *conditions, json_t *then, json_t *otherwise);

#endif
