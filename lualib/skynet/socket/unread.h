/* Bytes that have arrived and wait for a program to read them. All zero is empty, and it holds no
 * memory while it is. One service's turn. */
#ifndef LUALIB_SKYNET_SOCKET_UNREAD_H
#define LUALIB_SKYNET_SOCKET_UNREAD_H
#include "node/base/buffer.h"

#include <lua.h>

struct unread {
    struct buffer buffer;
    size_t start;
    /* The last search that failed, and where it may go on: so a long line is searched once. */
    struct buffer separator;
    size_t searched;
};

static inline size_t unread_size(const struct unread *unread)
{
    return unread->buffer.size - unread->start;
}

static inline const char *unread_bytes(const struct unread *unread)
{
    return unread->buffer.bytes ? unread->buffer.bytes + unread->start : "";
}

/* The buffer to append to. */
struct buffer *unread_tail(struct unread *unread);

/* Sets `at` to the number of bytes before the first separator. */
bool unread_find(struct unread *unread, const char *separator, size_t size, size_t *at);

/* Pushes the first `size` bytes, and drops them and `skip` more. Can raise. */
void unread_push(lua_State *L, struct unread *unread, size_t size, size_t skip);

void unread_clear(struct unread *unread);

#endif
