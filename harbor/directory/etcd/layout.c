#include "harbor/directory/etcd/layout.h"

#include <stdarg.h>
#include <stdio.h>

struct full_key key_under(const char *prefix, const char *format, ...)
{
    struct full_key key;
    size_t used = (size_t)snprintf(key.text, sizeof key.text, "%s/", prefix);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key.text + used, sizeof key.text - used, format, arguments);
    va_end(arguments);
    return key;
}

json_t *manifest_put(const char *prefix, const struct manifest *manifest)
{
    char *text = must_format("{\"format\":%d,\"base\":%" PRId64 ",\"epoch\":%" PRId64
                             ",\"revision\":%" PRId64 ",\"size\":%" PRId64 ",\"mark\":%" PRId64
                             ",\"history\":%" PRId64 "}",
                             ETCD_FORMAT, manifest->base, manifest->epoch, manifest->revision,
                             manifest->size, manifest->mark, manifest->history);
    json_t *put = etcd_put(key_under(prefix, KEY_MANIFEST).text, text, strlen(text), 0);
    free(text);
    return put;
}

int manifest_read(struct manifest *manifest, const json_t *pair, struct error *err)
{
    struct buffer text = {0};
    etcd_bytes(pair, "value", &text);
    json_t *fields = json_loadb(text.bytes, text.size, 0, NULL);
    int64_t format = etcd_number(fields, "format");
    *manifest = (struct manifest){
        .base = etcd_number(fields, "base"),
        .epoch = etcd_number(fields, "epoch"),
        .revision = etcd_number(fields, "revision"),
        .size = etcd_number(fields, "size"),
        .mark = etcd_number(fields, "mark"),
        .history = etcd_number(fields, "history"),
    };
    json_decref(fields);
    buffer_free(&text);
    if (format > ETCD_FORMAT)
        return fail(err, "it has format %" PRId64 ", and this version of skyharbor reads up to %d",
                    format, ETCD_FORMAT);
    if (format < 1 || manifest->base <= 0 || manifest->size < 0)
        return fail(err, "its manifest is damaged, or is some other program's key");
    return 0;
}
