#include "lualib/skynet/socket/unread.h"

struct buffer *unread_tail(struct unread *unread)
{
    if (unread->start > unread_size(unread)) {
        buffer_consume(&unread->buffer, unread->start);
        unread->start = 0;
    }
    return &unread->buffer;
}

bool unread_find(struct unread *unread, const char *separator, size_t size, size_t *at)
{
    size_t have = unread_size(unread);
    if (have == 0 || have < size)
        return false;
    struct buffer *last = &unread->separator;
    bool is_repeat =
        unread->searched && last->size == size && !memcmp(last->bytes, separator, size);
    size_t from = is_repeat ? unread->searched : 0;
    const char *found = memmem(unread_bytes(unread) + from, have - from, separator, size);
    if (found) {
        *at = (size_t)(found - unread_bytes(unread));
        return true;
    }
    last->size = 0;
    buffer_append(last, separator, size);
    unread->searched = have - size + 1;
    return false;
}

void unread_push(lua_State *L, struct unread *unread, size_t size, size_t skip)
{
    lua_pushlstring(L, unread_bytes(unread), size);
    unread->start += size + skip;
    unread->searched = 0;
    if (unread_size(unread) == 0)
        unread_clear(unread);
}

void unread_clear(struct unread *unread)
{
    buffer_free(&unread->buffer);
    buffer_free(&unread->separator);
    unread->start = unread->searched = 0;
}
