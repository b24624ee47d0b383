/* The C half of skynet.multicast: publishing, and running a subscriber's dispatch function. */
#include "harbor/multicast/channel.h"
#include "node/base/map.h"
#include "node/codec/codec.h"
#include "node/lua/host.h"

/* What a subscription's table holds, by position. */
enum {
    DISPATCH = 1,
    OBJECT,
    UNPACK
};

struct subscriber {
    uint32_t handle;
    int subscriptions;   /* a reference to the module's table of them, by channel */
    struct map channels; /* the same set, for when the service ends */
};

struct delivery {
    struct subscriber *subscriber;
    const struct publication *publication;
};

/* The pointer that a program's `unpack` gets is good until its `dispatch` returns. */
static int call_unpack(lua_State *L, int subscription, const struct publication *publication)
{
    void *copy = lua_newuserdatauv(L, publication->size, 0);
    memcpy(copy, publication->bytes, publication->size);
    lua_replace(L, 1);
    int below = lua_gettop(L);
    lua_rawgeti(L, subscription, UNPACK);
    lua_pushlightuserdata(L, copy);
    lua_pushinteger(L, (lua_Integer)publication->size);
    lua_call(L, 2, LUA_MULTRET);
    return lua_gettop(L) - below;
}

static int deliver(lua_State *L)
{
    enum {
        SUBSCRIPTIONS = 2,
        SUBSCRIPTION
    };
    const struct delivery *delivery = lua_touserdata(L, 1);
    const struct publication *publication = delivery->publication;
    lua_rawgeti(L, LUA_REGISTRYINDEX, delivery->subscriber->subscriptions);
    if (lua_rawgeti(L, SUBSCRIPTIONS, (lua_Integer)publication->channel) == LUA_TNIL)
        return 0;
    if (UNLIKELY(publication->is_deletion)) {
        map_remove(&delivery->subscriber->channels, publication->channel);
        channel_unsubscribe(publication->channel, delivery->subscriber->handle);
        lua_pushnil(L);
        lua_rawseti(L, SUBSCRIPTIONS, (lua_Integer)publication->channel);
        return 0;
    }
    bool has_unpack = lua_rawgeti(L, SUBSCRIPTION, UNPACK) != LUA_TNIL;
    lua_rawgeti(L, SUBSCRIPTION, DISPATCH);
    lua_rawgeti(L, SUBSCRIPTION, OBJECT);
    lua_pushinteger(L, publication->publisher);
    int count = has_unpack ? call_unpack(L, SUBSCRIPTION, publication)
                           : codec_unpack(L, publication->bytes, publication->size);
    return host_tail_call(L, 2 + count);
}

static bool intercept(struct host *host, void *state, struct message *message)
{
    struct delivery delivery = {state, publication_of(message)};
    if (delivery.publication)
        host_run(host, deliver, &delivery);
    return delivery.publication != NULL;
}

static void close_subscriber(lua_State *L, void *state)
{
    struct subscriber *subscriber = state;
    MAP_EACH (entry, &subscriber->channels)
        channel_unsubscribe(entry->id, subscriber->handle);
    map_free(&subscriber->channels);
    if (subscriber->subscriptions)
        luaL_unref(L, LUA_REGISTRYINDEX, subscriber->subscriptions);
}

static const struct host_part subscriber_part = {sizeof(struct subscriber), intercept,
                                                 PTYPE_MULTICAST, close_subscriber};

static uint64_t check_channel(lua_State *L)
{
    lua_Integer channel = luaL_checkinteger(L, 1);
    luaL_argcheck(L, channel > 0, 1, "not the id of a channel");
    return (uint64_t)channel;
}

static int create(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)channel_create());
    return 1;
}

static int send_payload(lua_State *L, struct host *host, uint64_t channel, struct message *payload)
{
    enum send_result result = channel_publish(host_service(host), channel, payload);
    if (result == SEND_NO_SERVICE)
        return luaL_error(L, "channel %I is out of reach: its home, node %d, is not in the mesh",
                          (lua_Integer)channel, (int)channel_home(channel));
    if (result > SEND_CROWDED)
        return luaL_error(L, "not every subscriber of channel %I got the message: %s",
                          (lua_Integer)channel, route_refusal(result));
    return result == SEND_CROWDED ? host_pause(L, 0) : 0;
}

static int publish(lua_State *L)
{
    struct host *host = host_of(L);
    uint64_t channel = check_channel(L);
    bool is_remote = handle_this_node() != 0 && channel_home(channel) != handle_this_node();
    return send_payload(L, host, channel,
                        codec_pack_message(L, 2, is_remote ? CODEC_OTHER_NODE : CODEC_UNKNOWN));
}

static int publish_packed(lua_State *L)
{
    struct host *host = host_of(L);
    uint64_t channel = check_channel(L);
    bool is_pointer = lua_islightuserdata(L, 2);
    size_t size = is_pointer ? (size_t)luaL_checkinteger(L, 3) : 0;
    void *bytes = is_pointer ? lua_touserdata(L, 2) : (void *)luaL_checklstring(L, 2, &size);
    if (size > route_max_message()) {
        if (is_pointer)
            free(bytes);
        return luaL_error(L, "cannot publish: %s", route_refusal(SEND_TOO_LARGE));
    }
    bool takes_over = is_pointer && bytes;
    luaL_argcheck(L, bytes || size == 0, 2, "a null pointer with a size");
    return send_payload(L, host, channel,
                        takes_over ? message_wrap(bytes, size, NULL) : message_copy(bytes, size));
}

static int delete_channel(lua_State *L)
{
    return send_payload(L, host_of(L), check_channel(L), NULL);
}

static int subscribe(lua_State *L)
{
    uint64_t channel = check_channel(L);
    struct host *host = host_of(L);
    /* The last finalizers of a service run after close_subscriber(). */
    if (!handle_pin(service_handle(host_service(host))))
        return 0;
    handle_unpin();
    struct subscriber *subscriber = host_part(host, &subscriber_part);
    if (!subscriber->subscriptions) {
        lua_pushvalue(L, lua_upvalueindex(1));
        subscriber->subscriptions = luaL_ref(L, LUA_REGISTRYINDEX);
        subscriber->handle = service_handle(host_service(host));
    }
    map_put(&subscriber->channels, channel, subscriber);
    if (!channel_subscribe(channel, subscriber->handle))
        return 0;
    channel_announce(channel, subscriber->handle, host_wait_begin(L, HOST_NO_TIMEOUT));
    return host_wait(L, NULL);
}

static int unsubscribe(lua_State *L)
{
    uint64_t channel = check_channel(L);
    struct subscriber *subscriber = host_part(host_of(L), &subscriber_part);
    if (map_remove(&subscriber->channels, channel))
        channel_unsubscribe(channel, subscriber->handle);
    return 0;
}

int luaopen_skynet_multicast_core(lua_State *L)
{
    static const luaL_Reg functions[] = {{"create", create},
                                         {"publish", publish},
                                         {"publish_packed", publish_packed},
                                         {"delete", delete_channel},
                                         {"subscribe", subscribe},
                                         {"unsubscribe", unsubscribe},
                                         {NULL, NULL}};
    luaL_newlibtable(L, functions);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "subscriptions");
    luaL_setfuncs(L, functions, 1);
    return 1;
}
