/* msgpack-c's packer, made to append to a struct buffer with no callback between. Each of its
 * msgpack_pack_NAME(packer, ...) is writer_NAME(buffer, ...) here, and cannot fail:
 *
 *     writer_nil(b)  writer_int64(b, n)  writer_uint64(b, n)  writer_double(b, x)
 *     writer_array(b, count)  writer_map(b, pairs)    headers, which the entries follow
 *     writer_str(b, size)  writer_bin(b, size)        headers, which the bytes follow */
#ifndef NODE_CODEC_WRITER_H
#define NODE_CODEC_WRITER_H
#include "node/base/buffer.h"

#include <msgpack/pack_define.h>
#include <msgpack/timestamp.h>

/* The most that any of these appends, apart from the bytes of a string or extension. */
#define WRITER_HEADER_MAX 9

#define msgpack_pack_inline_func(name) static ALWAYS_INLINE int writer##name
#define msgpack_pack_inline_func_cint(name) static inline int writer##name
#define msgpack_pack_inline_func_fixint(name) static inline int writer_fix##name
#define msgpack_pack_user struct buffer *
#define msgpack_pack_append_buffer(buffer, bytes, size) return buffer_append(buffer, bytes, size), 0
/* The template's timestamp function calls this one by name. */
#define msgpack_pack_ext writer_ext
#include <msgpack/pack_template.h>
#undef msgpack_pack_ext
#undef msgpack_pack_inline_func_cint
#undef msgpack_pack_inline_func_fixint

static inline void writer_boolean(struct buffer *buffer, bool value)
{
    if (value)
        writer_true(buffer);
    else
        writer_false(buffer);
}

static inline void writer_string(struct buffer *buffer, const void *bytes, size_t size)
{
    writer_str(buffer, size);
    buffer_append(buffer, bytes, size);
}

static ALWAYS_INLINE void writer_binary(struct buffer *buffer, const void *bytes, size_t size)
{
    writer_bin(buffer, size);
    buffer_append(buffer, bytes, size);
}

static inline void writer_text(struct buffer *buffer, const char *text)
{
    writer_string(buffer, text, strlen(text));
}

#endif
