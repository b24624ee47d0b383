/* Writes single values at a position that the caller keeps in a register, private to the codec.
 * On the thread that holds `L`. Nothing here raises or allocates. */
#ifndef NODE_CODEC_SCALAR_H
#define NODE_CODEC_SCALAR_H
#include "node/codec/writer.h"

#include <lua.h>

/* mempcpy(), which a compiler in strict C mode does not inline. */
static ALWAYS_INLINE char *cursor_copy(char *at, const void *bytes, size_t size)
{
    return (char *)memcpy(at, bytes, size) + size;
}

/* cursor_NAME(&at, ...) is writer_NAME(buffer, ...), and moves `at` past what it wrote. */
#define msgpack_pack_inline_func(name) static ALWAYS_INLINE int cursor##name
#define msgpack_pack_inline_func_cint(name) static inline int cursor##name
#define msgpack_pack_inline_func_fixint(name) static inline int cursor_fix##name
#define msgpack_pack_user char **
#define msgpack_pack_append_buffer(at, bytes, size)                                                \
    return *(at) = cursor_copy(*(at), bytes, size), 0
#define msgpack_pack_ext cursor_ext
#include <msgpack/pack_template.h>
#undef msgpack_pack_ext
#undef msgpack_pack_inline_func_cint
#undef msgpack_pack_inline_func_fixint

static ALWAYS_INLINE char *scalar_write_string(lua_State *L, int index, char *at, const char *end)
{
    size_t size;
    const char *bytes = lua_tolstring(L, index, &size);
    if (UNLIKELY(WRITER_HEADER_MAX + size > (size_t)(end - at)))
        return NULL;
    if (size < 4 || size > 8) {
        cursor_str(&at, size);
        return cursor_copy(at, bytes, size);
    }
    /* Most strings are names, which take less to copy than to call memcpy() for. */
    cursor_str(&at, size);
    memcpy(at, bytes, 4);
    return cursor_copy(at + size - 4, bytes + size - 4, 4);
}

/* There is room for WRITER_HEADER_MAX. */
static ALWAYS_INLINE char *scalar_write_integer(lua_State *L, int index, char *at)
{
    lua_Integer integer = lua_tointeger(L, index);
    if (LIKELY((lua_Unsigned)integer <= INT8_MAX))
        cursor_uint8(&at, (uint8_t)integer);
    else
        cursor_int64(&at, integer);
    return at;
}

/* Writes a nil, boolean, number or string of that `type`, and returns where it ends. NULL means
 * that it is something else, or may not fit before `end`. */
static ALWAYS_INLINE char *scalar_write(lua_State *L, int index, int type, char *at,
                                        const char *end)
{
    if (type == LUA_TSTRING)
        return scalar_write_string(L, index, at, end);
    if (UNLIKELY(end - at < WRITER_HEADER_MAX))
        return NULL;
    if (type == LUA_TNUMBER && LIKELY(lua_isinteger(L, index))) {
        at = scalar_write_integer(L, index, at);
    } else if (type == LUA_TNUMBER) {
        cursor_double(&at, lua_tonumber(L, index));
    } else if (type == LUA_TNIL) {
        cursor_nil(&at);
    } else if (type != LUA_TBOOLEAN) {
        return NULL;
    } else if (lua_toboolean(L, index)) {
        cursor_true(&at);
    } else {
        cursor_false(&at);
    }
    return at;
}

#endif
