/* Whatever a name and a text hold, they make one line of the log, in either form. */
#include "node/log/line.h"

#include <jansson.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct log_line line = {.name = (const char *)data,
                            .name_size = (uint32_t)MIN_OF(size, 8),
                            .text = (const char *)data,
                            .text_size = (uint32_t)size};
    struct buffer out = {0};
    log_format(&(struct log_formatter){0}, &line, &out);
    json_t *valid_utf8 = json_stringn(out.bytes, out.size);
    assert(valid_utf8);
    json_decref(valid_utf8);
    for (size_t i = 0; i + 1 < out.size; i++) {
        unsigned char byte = (unsigned char)out.bytes[i];
        assert(byte == '\n' ? out.bytes[i + 1] == ' '
                            : byte == '\t' || (byte >= ' ' && byte != 127));
    }

    out.size = 0;
    log_format(&(struct log_formatter){.json = true}, &line, &out);
    assert(memchr(out.bytes, '\n', out.size) == out.bytes + out.size - 1);
    json_t *object = json_loadb(out.bytes, out.size, JSON_ALLOW_NUL, NULL);
    assert(json_object_size(object) == 6);
    json_decref(object);
    buffer_free(&out);
    return 0;
}
