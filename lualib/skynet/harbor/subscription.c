#include "lualib/skynet/harbor/subscription.h"

#include "node/base/map.h"
#include "node/codec/codec.h"

struct subscriptions {
    struct map by_id;
    uint64_t last_id;
};

struct notice {
    struct errand errand;
    uint64_t id;
    int callback;
    struct message *arguments;
};

static void cancel(lua_State *L, struct subscription *subscription)
{
    luaL_unref(L, LUA_REGISTRYINDEX, subscription->callback);
    subscription->cancel(subscription);
}

static void cancel_all(lua_State *L, void *state)
{
    struct subscriptions *all = state;
    MAP_EACH (entry, &all->by_id)
        cancel(L, entry->value);
    map_free(&all->by_id);
}

static const struct host_part part = {.size = sizeof(struct subscriptions), .close = cancel_all};

static int cancel_from_lua(lua_State *L)
{
    struct host *host = host_of(L);
    if (lua_tointeger(L, lua_upvalueindex(2)) != service_handle(host_service(host)))
        return luaL_error(L, "a watch is cancelled by the service that began it");
    struct subscriptions *all = host_part(host, &part);
    struct subscription *subscription =
        map_remove(&all->by_id, (uint64_t)lua_tointeger(L, lua_upvalueindex(1)));
    if (subscription)
        cancel(L, subscription);
    return 0;
}

struct subscription *subscription_begin(lua_State *L, int callback, size_t size,
                                        void (*on_cancel)(struct subscription *subscription))
{
    struct host *host = host_of(L);
    struct subscriptions *all = host_part(host, &part);
    uint32_t service = service_handle(host_service(host));
    uint64_t id = ++all->last_id;
    lua_pushinteger(L, (lua_Integer)id);
    lua_pushinteger(L, service);
    lua_pushcclosure(L, cancel_from_lua, 2);
    lua_pushvalue(L, callback);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);

    struct subscription *subscription = must_zalloc(size);
    *subscription = (struct subscription){
        .cancel = on_cancel, .service = service, .id = id, .callback = reference};
    map_put(&all->by_id, id, subscription);
    return subscription;
}

static int call_back(lua_State *L)
{
    const struct notice *notice = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, notice->callback);
    return host_tail_call(L, codec_unpack(L, notice->arguments->data, notice->arguments->size));
}

static size_t weight_of(const struct notice *notice)
{
    return sizeof *notice + (notice->arguments ? CELL_BYTES + notice->arguments->size : 0);
}

static void run_notice(struct errand *errand, struct service *service)
{
    struct notice *notice = CONTAINER_OF(errand, struct notice, errand);
    struct host *host = service ? host_of_service(service) : NULL;
    struct subscriptions *all = host ? host_part(host, &part) : NULL;
    struct subscription *subscription = all ? map_get(&all->by_id, notice->id) : NULL;
    if (subscription) {
        subscription->backlog_bytes -= weight_of(notice);
        if (!notice->arguments)
            notice->arguments = subscription->catch_up(subscription);
        host_run(host, call_back, notice);
    }
    if (notice->arguments)
        message_free(notice->arguments);
    free(notice);
}

void subscription_post(struct subscription *subscription, struct message *arguments)
{
    struct notice *notice = must_alloc(sizeof *notice);
    *notice =
        (struct notice){{.run = run_notice}, subscription->id, subscription->callback, arguments};
    subscription->backlog_bytes += weight_of(notice);
    if (!service_post(subscription->service, &notice->errand))
        run_notice(&notice->errand, NULL);
}

static int unpack_block(lua_State *L)
{
    const struct buffer *block = lua_touserdata(L, 1);
    return codec_unpack(L, block->bytes, block->size);
}

int push_and_free(lua_State *L, struct buffer *values)
{
    int top = lua_gettop(L);
    lua_pushcfunction(L, unpack_block);
    lua_pushlightuserdata(L, values);
    int status = lua_pcall(L, 1, LUA_MULTRET, 0);
    buffer_free(values);
    return status == LUA_OK ? lua_gettop(L) - top : lua_error(L);
}
