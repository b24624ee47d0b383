#include "lualib/skynet/socket/entry.h"

#include "node/log/log.h"

/* Input that nobody is waiting for is taken up to here. */
#define READ_AHEAD (128U << 10)

static void free_entry(lua_State *L, struct entry *entry)
{
    for (int i = 0; i < CALLBACKS; i++)
        luaL_unref(L, LUA_REGISTRYINDEX, entry->callbacks[i]);
    unread_clear(&entry->unread);
    free(entry->failure);
    free(entry);
}

static void close_entries(lua_State *L, void *state)
{
    struct entries *entries = state;
    MAP_EACH (item, &entries->by_id) {
        socket_close((int)item->id, entries->handle, SOCKET_FLUSH_OWNED);
        free_entry(L, item->value);
    }
    map_free(&entries->by_id);
    free(entries->dialled);
    entries->dialled = NULL;
}

struct entries *entries_of(struct host *host)
{
    static const struct host_part part = {sizeof(struct entries), .close = close_entries};
    return host_part(host, &part);
}

struct entry *entry_add(lua_State *L, int id)
{
    struct entries *entries = entries_of(host_of(L));
    struct entry *entry = must_alloc(sizeof *entry);
    *entry = (struct entry){.id = id, .callbacks = {[0 ... CALLBACKS - 1] = LUA_REFNIL}};
    entries->handle = own_handle(L);
    map_put(&entries->by_id, (unsigned)id, entry);
    return entry;
}

struct entry *entry_find(lua_State *L, int index)
{
    return map_get(&entries_of(host_of(L))->by_id, (uint64_t)lua_tointeger(L, index));
}

struct entry *entry_check(lua_State *L, int index)
{
    struct entry *entry = entry_find(L, index);
    if (!entry)
        luaL_error(L, "socket %I is closed, or was not started in this service",
                   luaL_checkinteger(L, index));
    return entry;
}

static void wake_all(struct host *host, struct entry *entry)
{
    if (entry->waiter && !host_wake(host, entry->waiter))
        entry->reader = 0;
    entry->waiter = 0;
    if (entry->ended && entry->closer)
        host_wake(host, entry->closer);
}

void entry_remove(lua_State *L, struct entry *entry)
{
    struct host *host = host_of(L);
    entry->ended = true;
    wake_all(host, entry);
    map_remove(&entries_of(host)->by_id, (unsigned)entry->id);
    free_entry(L, entry);
}

void entry_set_callback(lua_State *L, struct entry *entry, enum callback which, int index)
{
    lua_pushvalue(L, index);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    luaL_unref(L, LUA_REGISTRYINDEX, entry->callbacks[which]);
    entry->callbacks[which] = reference;
}

void entry_take(struct host *host, struct entry *entry)
{
    size_t before = unread_size(&entry->unread);
    struct buffer *tail = unread_tail(&entry->unread);
    size_t wanted = entry->waiter ? entry->unread.start + entry->wanted : 0;
    socket_take(entry->id, service_handle(host_service(host)), tail, wanted);
    entry->has_untaken = false;
    entry->has_news |= unread_size(&entry->unread) > before;
}

void entry_overflow(struct host *host, struct entry *entry, size_t limit)
{
    log_warning(host_service(host), "socket buffer overflow: fd=%d size=%zu, over its limit of %zu",
                entry->id, unread_size(&entry->unread), limit);
    socket_close(entry->id, 0, SOCKET_FLUSH);
    entry->ended = true;
}

/* ---- Events */

struct call {
    const struct socket_event *event;
    int callback;
};

static int call_back(lua_State *L)
{
    const struct call *call = lua_touserdata(L, 1);
    const struct socket_event *event = call->event;
    lua_rawgeti(L, LUA_REGISTRYINDEX, call->callback);
    switch (event->type) {
    case SKYNET_SOCKET_TYPE_ACCEPT:
        lua_pushinteger(L, event->number);
        lua_pushstring(L, event->text);
        return host_tail_call(L, 2);
    case SKYNET_SOCKET_TYPE_UDP: {
        const char *sender = event->bytes + event->number;
        lua_pushlstring(L, event->bytes, (size_t)event->number);
        lua_pushlstring(L, sender, packed_address_size(sender));
        return host_tail_call(L, 2);
    }
    case SKYNET_SOCKET_TYPE_WARNING:
        lua_pushinteger(L, event->id);
        lua_pushinteger(L, event->number);
        return host_tail_call(L, 2);
    default:
        luaL_unref(L, LUA_REGISTRYINDEX, call->callback);
        lua_pushinteger(L, event->id);
        return host_tail_call(L, 1);
    }
}

/* False means that there is no such callback. */
static bool run_callback(struct host *host, struct entry *entry, enum callback which,
                         const struct socket_event *event)
{
    struct call call = {event, entry ? entry->callbacks[which] : LUA_REFNIL};
    if (call.callback == LUA_REFNIL)
        return false;
    if (which == ON_CLOSE)
        entry->callbacks[which] = LUA_REFNIL;
    host_run(host, call_back, &call);
    return true;
}

static void on_input(struct host *host, struct entry *entry)
{
    if (entry->ended)
        return;
    if (entry->waiter || unread_size(&entry->unread) < READ_AHEAD)
        entry_take(host, entry);
    else
        entry->has_untaken = true;
    if (entry->waiter) {
        wake_all(host, entry);
        host_run_ready(host);
    } else if (entry->limit && unread_size(&entry->unread) > entry->limit) {
        entry_overflow(host, entry, entry->limit);
    }
}

static void on_end(struct host *host, struct entry *entry, const struct socket_event *event)
{
    if (!entry->ended)
        entry_take(host, entry);
    if (event->type == SKYNET_SOCKET_TYPE_ERROR) {
        if (entry->connecting && !entry->failure)
            entry->failure = must_strdup(event->text);
        else
            log_warning(host_service(host), "socket: error on %d: %s", entry->id, event->text);
        socket_close(entry->id, 0, SOCKET_DISCARD);
    }
    entry->ended = true;
    wake_all(host, entry);
    if (!run_callback(host, entry, ON_CLOSE, event))
        host_run_ready(host);
}

static void on_event(struct service *service, const struct socket_event *event)
{
    struct host *host = host_of_service(service);
    struct entry *entry = map_get(&entries_of(host)->by_id, (unsigned)event->id);
    switch (event->type) {
    case SKYNET_SOCKET_TYPE_DATA:
        if (entry)
            on_input(host, entry);
        break;
    case SKYNET_SOCKET_TYPE_CONNECT:
        if (entry && entry->connecting) {
            entry->connecting = false;
            wake_all(host, entry);
            host_run_ready(host);
        }
        break;
    case SKYNET_SOCKET_TYPE_ACCEPT:
        if (!run_callback(host, entry, ON_ARRIVAL, event))
            socket_close(event->number, 0, SOCKET_DISCARD);
        break;
    case SKYNET_SOCKET_TYPE_UDP:
        run_callback(host, entry, ON_ARRIVAL, event);
        break;
    case SKYNET_SOCKET_TYPE_WARNING:
        if (!run_callback(host, entry, ON_WARNING, event) && entry && event->number > 0)
            log_warning(service, "%d K bytes need to send out (fd = %d)", event->number, event->id);
        break;
    default:
        if (entry)
            on_end(host, entry, event);
    }
    free(event->bytes);
}

struct socket_owner entry_owner(lua_State *L)
{
    return (struct socket_owner){own_handle(L), on_event};
}
