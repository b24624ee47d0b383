#include "harbor/directory/tree/path.h"

#include <inttypes.h>

bool path_shift(struct slice *path, struct slice *key)
{
    struct reader in = slice_reader(*path);
    if (!read_encoded(&in, 1, key))
        return false;
    *path = (struct slice){in.at, reader_left(&in)};
    return true;
}

void path_describe(struct slice path, struct buffer *text)
{
    struct slice key;
    buffer_printf(text, "%s", "");
    for (const char *dot = ""; path_shift(&path, &key); dot = ".") {
        struct reader in = slice_reader(key);
        struct item item;
        if (!reader_next(&in, &item))
            return;
        if (item.kind == ITEM_STRING)
            buffer_printf(text, "%s%.*s", dot, (int)MIN_OF(item.size, 64), item.bytes);
        else if (item.kind == ITEM_INTEGER)
            buffer_printf(text, "[%" PRId64 "]", item.integer);
        else if (item.kind == ITEM_FLOAT)
            buffer_printf(text, "[%.14g]", item.number);
        else if (item.kind == ITEM_BOOLEAN)
            buffer_printf(text, "[%s]", item.boolean ? "true" : "false");
        else
            buffer_printf(text, "[?]");
    }
}
