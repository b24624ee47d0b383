/* skynet.netpack: turns socket messages into frames (node/socket/frames.h), for gates. A frame is
 * handed over as a block from malloc, which is then the program's to pass on or free. */
#include "node/base/map.h"
#include "node/skynet_socket.h"
#include "node/socket/frames.h"

#include <lauxlib.h>

#define QUEUE_TYPE "netpack.queue"

struct frame {
    int id, size;
    char *bytes;
};

struct queue {
    struct buffer frames; /* of struct frame; those before `next` are gone */
    size_t next;
    struct map unfinished; /* socket id -> struct buffer */
    int id;                /* of the socket whose bytes are being split */
};

/* The upvalues of `filter`: a name for each type of message, and one more. */
static const char *const event_names[] = {"data",  "init", "close",  "open",
                                          "error", "more", "warning"};
#define MORE SKYNET_SOCKET_TYPE_UDP

static size_t queue_length(const struct queue *queue)
{
    return queue->frames.size / sizeof(struct frame) - queue->next;
}

static struct frame queue_shift(struct queue *queue)
{
    struct frame frame = ((struct frame *)queue->frames.bytes)[queue->next++];
    if (queue->next > queue_length(queue)) {
        buffer_consume(&queue->frames, queue->next * sizeof frame);
        queue->next = 0;
    }
    return frame;
}

static void queue_add(void *context, const char *payload, size_t size)
{
    struct queue *queue = context;
    struct frame frame = {queue->id, (int)size, must_copy(payload, size)};
    buffer_append(&queue->frames, &frame, sizeof frame);
}

static void free_unfinished(struct buffer *partial)
{
    if (partial)
        buffer_free(partial);
    free(partial);
}

static void split(struct queue *queue, int id, const char *bytes, size_t size)
{
    struct buffer fresh = {0}, *kept = map_get(&queue->unfinished, (unsigned)id);
    queue->id = id;
    frames_split(kept ? kept : &fresh, bytes, size, queue_add, queue);
    if (fresh.size > 0)
        map_put(&queue->unfinished, (unsigned)id,
                memcpy(must_alloc(sizeof fresh), &fresh, sizeof fresh));
    else if (kept && kept->size == 0)
        free_unfinished(map_remove(&queue->unfinished, (unsigned)id));
}

/* NULL for nil. */
static struct queue *check_queue(lua_State *L)
{
    return lua_isnoneornil(L, 1) ? NULL : luaL_checkudata(L, 1, QUEUE_TYPE);
}

static int netpack_clear(lua_State *L)
{
    struct queue *queue = check_queue(L);
    if (!queue)
        return 0;
    while (queue_length(queue) > 0)
        free(queue_shift(queue).bytes);
    MAP_EACH (entry, &queue->unfinished)
        free_unfinished(entry->value);
    map_free(&queue->unfinished);
    buffer_free(&queue->frames);
    return 0;
}

static struct queue *make_queue(lua_State *L)
{
    struct queue *queue = lua_newuserdatauv(L, sizeof *queue, 0);
    *queue = (struct queue){0};
    if (luaL_newmetatable(L, QUEUE_TYPE)) {
        lua_pushcfunction(L, netpack_clear);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    lua_replace(L, 1);
    return queue;
}

static int push_frame(lua_State *L, struct queue *queue)
{
    struct frame frame = queue_shift(queue);
    lua_pushinteger(L, frame.id);
    lua_pushlightuserdata(L, frame.bytes);
    lua_pushinteger(L, frame.size);
    return 3;
}

static int netpack_pop(lua_State *L)
{
    struct queue *queue = check_queue(L);
    return queue && queue_length(queue) > 0 ? push_frame(L, queue) : 0;
}

static void push_data(lua_State *L, struct queue *queue, const struct skynet_socket_message *event)
{
    split(queue, event->id, event->buffer, (size_t)event->ud);
    free(event->buffer);
    if (queue_length(queue) == 1) {
        lua_pushvalue(L, lua_upvalueindex(SKYNET_SOCKET_TYPE_DATA));
        push_frame(L, queue);
    } else if (queue_length(queue) > 1) {
        lua_pushvalue(L, lua_upvalueindex(MORE));
    }
}

static int netpack_filter(lua_State *L)
{
    struct queue *queue = check_queue(L);
    const struct skynet_socket_message *event = lua_touserdata(L, 2);
    lua_Integer text_size = luaL_checkinteger(L, 3) - (lua_Integer)sizeof *event;
    luaL_argcheck(L, event && text_size >= 0, 2, "not a socket message");
    lua_settop(L, 1);
    if (!queue)
        queue = make_queue(L);

    int type = event->type;
    if (type == SKYNET_SOCKET_TYPE_DATA) {
        push_data(L, queue, event);
        return lua_gettop(L);
    }
    if (type == SKYNET_SOCKET_TYPE_UDP)
        free(event->buffer);
    if (type == SKYNET_SOCKET_TYPE_UDP || type < 1 || type > (int)COUNT_OF(event_names))
        return 1;
    if (type == SKYNET_SOCKET_TYPE_CLOSE || type == SKYNET_SOCKET_TYPE_ERROR)
        free_unfinished(map_remove(&queue->unfinished, (unsigned)event->id));

    lua_pushvalue(L, lua_upvalueindex(type));
    lua_pushinteger(L, type == SKYNET_SOCKET_TYPE_ACCEPT ? event->ud : event->id);
    if (type != SKYNET_SOCKET_TYPE_CLOSE && type != SKYNET_SOCKET_TYPE_WARNING)
        lua_pushlstring(L, (const char *)(event + 1), (size_t)text_size);
    if (type == SKYNET_SOCKET_TYPE_CONNECT || type == SKYNET_SOCKET_TYPE_WARNING)
        lua_pushinteger(L, event->ud);
    return lua_gettop(L);
}

static const char *check_block(lua_State *L, size_t *size)
{
    const char *bytes = lua_touserdata(L, 1);
    lua_Integer count = luaL_checkinteger(L, 2);
    luaL_argcheck(L, count >= 0, 2, "a size cannot be negative");
    *size = bytes ? (size_t)count : 0;
    return bytes ? bytes : "";
}

static int netpack_pack(lua_State *L)
{
    size_t size;
    const char *bytes =
        lua_isuserdata(L, 1) ? check_block(L, &size) : luaL_checklstring(L, 1, &size);
    if (size > FRAME_MAX_SIZE)
        return luaL_error(L, "Invalid size (too long) of data: %I, and a frame holds %d",
                          (lua_Integer)size, FRAME_MAX_SIZE);
    uint8_t *frame = must_alloc(FRAME_HEADER_SIZE + size);
    frame[0] = (uint8_t)(size >> 8);
    frame[1] = (uint8_t)size;
    memcpy(frame + FRAME_HEADER_SIZE, bytes, size);
    lua_pushlightuserdata(L, frame);
    lua_pushinteger(L, (lua_Integer)size + FRAME_HEADER_SIZE);
    return 2;
}

static int netpack_tostring(lua_State *L)
{
    size_t size;
    const char *bytes = check_block(L, &size);
    lua_pushlstring(L, bytes, size);
    if (lua_islightuserdata(L, 1))
        free(lua_touserdata(L, 1));
    return 1;
}

int luaopen_skynet_netpack(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"pop", netpack_pop},           {"pack", netpack_pack}, {"clear", netpack_clear},
        {"tostring", netpack_tostring}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    for (size_t i = 0; i < COUNT_OF(event_names); i++)
        lua_pushstring(L, event_names[i]);
    lua_pushcclosure(L, netpack_filter, COUNT_OF(event_names));
    lua_setfield(L, -2, "filter");
    return 1;
}
