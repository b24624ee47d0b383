/* Feeds skynet.netpack the streams of a few sockets in arbitrary pieces, with closes between, and
 * holds each frame against the stream that it came from. */
#include "node/base/buffer.h"
#include "node/skynet_socket.h"

#include <lauxlib.h>

#define SOCKETS 4
#define CLOSES 0xfc

enum {
    MODULE = 1,
    QUEUE
};

int luaopen_skynet_netpack(lua_State *L);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static size_t first_frame_size(const struct buffer *stream)
{
    return (size_t)(uint8_t)stream->bytes[0] << 8 | (uint8_t)stream->bytes[1];
}

/* Takes the id, block and size from the top of the stack. */
static void check_frame(lua_State *L, struct buffer *streams)
{
    struct buffer *stream = &streams[lua_tointeger(L, -3)];
    size_t size = (size_t)lua_tointeger(L, -1);
    require(stream->bytes && stream->size >= 2 + size && first_frame_size(stream) == size);
    require(!memcmp(stream->bytes + 2, lua_touserdata(L, -2), size));
    buffer_consume(stream, 2 + size);
    free(lua_touserdata(L, -2));
}

static void feed(lua_State *L, struct skynet_socket_message *event, struct buffer *streams)
{
    lua_getfield(L, MODULE, "filter");
    lua_pushvalue(L, QUEUE);
    lua_pushlightuserdata(L, event);
    lua_pushinteger(L, sizeof *event);
    lua_call(L, 3, 5);
    lua_copy(L, -5, QUEUE);
    while (lua_islightuserdata(L, -2) || lua_isstring(L, QUEUE + 2)) {
        if (lua_islightuserdata(L, -2))
            check_frame(L, streams);
        lua_settop(L, QUEUE);
        lua_getfield(L, MODULE, "pop");
        lua_pushvalue(L, QUEUE);
        lua_call(L, 1, 3);
    }
    lua_settop(L, QUEUE);
    const struct buffer *rest = &streams[event->id];
    require(!rest->bytes || rest->size < 2 || rest->size < 2 + first_frame_size(rest));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer streams[SOCKETS] = {0};
    lua_State *L = luaL_newstate();
    luaopen_skynet_netpack(L);
    lua_pushnil(L);
    for (const uint8_t *end = data + size; end - data >= 2;) {
        struct skynet_socket_message event = {SKYNET_SOCKET_TYPE_CLOSE, data[0] % SOCKETS};
        bool closes = data[0] >= CLOSES;
        size_t piece = MIN_OF((size_t)data[1] + 1, (size_t)(end - data) - 2);
        data += 2;
        if (closes) {
            buffer_free(&streams[event.id]);
        } else {
            event.type = SKYNET_SOCKET_TYPE_DATA;
            event.ud = (int)piece;
            event.buffer = must_copy(data, piece);
            buffer_append(&streams[event.id], data, piece);
            data += piece;
        }
        feed(L, &event, streams);
    }
    lua_close(L);
    for (int i = 0; i < SOCKETS; i++)
        buffer_free(&streams[i]);
    return 0;
}
