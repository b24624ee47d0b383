/* skynet.datacenter. Keys and values are the arguments, as in types/skynet/datacenter.lua. */
#include "harbor/datacenter.h"

#include "harbor/self.h"
#include "lualib/skynet/harbor/subscription.h"
#include "node/codec/codec.h"
#include "node/codec/format.h"

/* Raises for a value that cannot be a key. A whole float becomes an integer, as in a table. */
static void check_key(lua_State *L, int index)
{
    int type = lua_type(L, index), is_whole;
    if (type == LUA_TSTRING || type == LUA_TBOOLEAN || lua_isinteger(L, index))
        return;
    if (type != LUA_TNUMBER)
        luaL_typeerror(L, index, "string, number or boolean key");
    lua_Integer whole = lua_tointegerx(L, index, &is_whole);
    lua_Number number = lua_tonumber(L, index);
    luaL_argcheck(L, number == number, index, "the key is NaN");
    if (is_whole) {
        lua_pushinteger(L, whole);
        lua_replace(L, index);
    }
}

/* Checks the keys from `first` on, and drops the first nil and all after it. */
static void check_path(lua_State *L, int first)
{
    int index = first;
    for (; !lua_isnoneornil(L, index); index++)
        check_key(L, index);
    lua_settop(L, index - 1);
    if (index - first > TREE_DEPTH_MAX)
        luaL_error(L, "a datacenter path has at most %d keys", TREE_DEPTH_MAX);
}

/* The keys from `first` on, which have been checked. The caller frees them. */
static struct buffer encode_path(lua_State *L, int first)
{
    struct buffer path = {0};
    for (int index = first, top = lua_gettop(L); index <= top; index++) {
        size_t size;
        if (lua_type(L, index) == LUA_TSTRING) {
            const char *bytes = lua_tolstring(L, index, &size);
            writer_string(&path, bytes, size);
        } else if (lua_isinteger(L, index)) {
            writer_int64(&path, lua_tointeger(L, index));
        } else if (lua_isboolean(L, index)) {
            writer_boolean(&path, lua_toboolean(L, index));
        } else {
            writer_double(&path, lua_tonumber(L, index));
        }
    }
    return path;
}

static int raise_failure(lua_State *L, const char *function, const struct message *reply)
{
    lua_pushfstring(L, "call failed: datacenter.%s: ", function);
    lua_pushlstring(L, reply->data, reply->size);
    lua_concat(L, 2);
    return lua_error(L);
}

/* ---- Reading */

/* Frees `value`. One that needs no memory of Lua's needs no protected call either. */
static int push_value(lua_State *L, struct buffer *value)
{
    struct reader in = reader_of(value->bytes, value->size);
    struct item item;
    if (!reader_next(&in, &item) || item.kind > ITEM_FLOAT)
        return push_and_free(L, value);
    buffer_free(value);
    codec_push_scalar(L, &item);
    return 1;
}

static int read_value(lua_State *L, int first)
{
    struct buffer path = encode_path(L, first), value = {0};
    if (path.size > 0)
        datacenter_peek(slice_of_buffer(&path), &value);
    else
        writer_nil(&value);
    buffer_free(&path);
    return push_value(L, &value);
}

static int peek(lua_State *L)
{
    check_path(L, 1);
    return read_value(L, 1);
}

static int once_current(lua_State *L, host_continuation *then)
{
    uint32_t self = self_handle(L);
    datacenter_await_current(self, host_wait_begin(L, HOST_NO_TIMEOUT));
    return host_wait(L, then);
}

/* The copy was current at some time after the call began, which is all that a read needs. */
static int get_resumed(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome == WAIT_FAILED)
        return raise_failure(L, "get", reply);
    return read_value(L, 1);
}

static int get(lua_State *L)
{
    check_path(L, 1);
    return LIKELY(datacenter_is_current()) ? read_value(L, 1) : once_current(L, get_resumed);
}

/* ---- Waiting. The waiter is a userdata on the stack, so it goes when its coroutine does. */

#define WAITER "skynet.datacenter.waiter"

struct waiter {
    struct tree_watcher watcher;
    size_t path_size;
    uint32_t service;
    int32_t session;
};

/* A write below the path has made a table of it, which is not the value that was waited for. */
static bool waited_changed(struct tree_watcher *watcher, struct tree_change *change)
{
    struct waiter *waiter = (struct waiter *)watcher;
    struct buffer out = {0};
    if (subtree_is_nil(change->value))
        return true;
    if (change->path.size == waiter->path_size) {
        subtree_write(change->value, &out);
        harbor_reply(waiter->service, waiter->session, out.bytes, out.size);
    } else {
        path_describe(change->path, &out);
        route_fail(0, waiter->service, waiter->session,
                   "the key has become a branch, by a write to %s", out.bytes);
    }
    buffer_free(&out);
    return false;
}

static int drop_waiter(lua_State *L)
{
    datacenter_unwatch(&((struct waiter *)luaL_checkudata(L, 1, WAITER))->watcher);
    return 0;
}

static int wait_for_value(lua_State *L);

static int wait_resumed(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    datacenter_unwatch(lua_touserdata(L, 1));
    return outcome == WAIT_REPLIED ? codec_unpack_message(L, reply)
                                   : raise_failure(L, "wait", reply);
}

/* A wait has no deadline, so it outlasts the directory's absence. */
static int wait_if_current(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    return outcome == WAIT_REPLIED ? wait_for_value(L) : once_current(L, wait_if_current);
}

static int wait_for_value(lua_State *L)
{
    struct waiter *waiter = lua_touserdata(L, 1);
    struct buffer value = {0};
    waiter->service = self_handle(L);
    waiter->session = host_wait_begin(L, HOST_NO_TIMEOUT);
    struct buffer path = encode_path(L, 2);
    waiter->path_size = path.size;
    if (!datacenter_watch(&waiter->watcher, slice_of_buffer(&path), &value))
        harbor_reply(waiter->service, waiter->session, value.bytes, value.size);
    buffer_free(&value);
    buffer_free(&path);
    return host_wait(L, wait_resumed);
}

static int wait(lua_State *L)
{
    check_path(L, 1);
    luaL_argcheck(L, lua_gettop(L) > 0, 1, "a key expected");
    bool is_current = datacenter_is_current();
    if (is_current) {
        read_value(L, 1);
        if (!lua_isnil(L, -1))
            return 1;
        lua_pop(L, 1);
    }
    struct waiter *waiter = lua_newuserdatauv(L, sizeof *waiter, 0);
    *waiter = (struct waiter){.watcher.changed = waited_changed};
    if (luaL_newmetatable(L, WAITER)) {
        lua_pushcfunction(L, drop_waiter);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    lua_insert(L, 1);
    return is_current ? wait_for_value(L) : once_current(L, wait_if_current);
}

/* ---- Writing. While a write waits, the stack has its keys. */

static int refuse_write(lua_State *L, const char *function, enum tree_status status)
{
    struct buffer text = {0};
    char path_text[256];
    struct buffer path = encode_path(L, 1);
    path_describe(slice_of_buffer(&path), &text);
    snprintf(path_text, sizeof path_text, "%s", text.bytes);
    buffer_free(&text);
    buffer_free(&path);
    if (status == TREE_BLOCKED)
        return luaL_error(L, "call failed: datacenter.%s: %s lies under a value that is no table",
                          function, path_text);
    return luaL_error(L, "call failed: datacenter.%s: %s would be more than %d levels deep",
                      function, path_text, TREE_DEPTH_MAX);
}

static int written(lua_State *L, const char *function, enum wait_outcome outcome,
                   const struct message *reply)
{
    if (outcome != WAIT_REPLIED)
        return raise_failure(L, function, reply);
    struct reader in = reader_of(reply->data, reply->size);
    uint32_t status = TREE_TOO_DEEP;
    if (!reader_uint32(&in, &status) || status > TREE_UNEXPECTED)
        return refuse_write(L, function, (enum tree_status)status);
    lua_pushboolean(L, status == TREE_WRITTEN);
    return 1 + codec_unpack(L, in.at, reader_left(&in));
}

static int set_resumed(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    return written(L, "set", outcome, reply) - 1;
}

static int cas_resumed(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    return written(L, "cas", outcome, reply);
}

static bool has_too_many_values(const struct message *packed)
{
    struct reader in = reader_of(packed->data, packed->size);
    struct item item;
    size_t count = 0;
    while (packed->size > DATACENTER_VALUES_MAX && count <= DATACENTER_VALUES_MAX &&
           reader_next(&in, &item))
        count += item.kind == ITEM_ARRAY || item.kind == ITEM_MAP ? item.size : 0;
    return count > DATACENTER_VALUES_MAX;
}

/* The stack has the keys and then `values` values. */
static int begin_write(lua_State *L, enum operation operation, int values, host_continuation *then)
{
    int keys = lua_gettop(L) - values;
    uint32_t self = self_handle(L);
    if (!host_can_wait(L))
        return host_wait_begin(L, HOST_NO_TIMEOUT); /* which raises, and says why */
    bool stays_here = handle_this_node() == 0 && !harbor_mesh.directory.join.durable;
    struct message *packed =
        codec_pack_message(L, 1, stays_here ? CODEC_UNKNOWN : CODEC_OTHER_NODE);
    size_t size = packed->size;
    if (size > DATACENTER_WRITE_MAX) {
        message_free(packed);
        return luaL_error(L, "a datacenter write has at most %I bytes, not %I",
                          (lua_Integer)DATACENTER_WRITE_MAX, (lua_Integer)size);
    }
    if (has_too_many_values(packed)) {
        message_free(packed);
        return luaL_error(L, "a datacenter write has at most %d values", DATACENTER_VALUES_MAX);
    }
    lua_settop(L, keys);
    datacenter_write(operation, (uint32_t)keys, (struct slice){packed->data, size}, self,
                     host_wait_begin(L, HOST_NO_TIMEOUT));
    message_free(packed);
    return host_wait(L, then);
}

/* As in skynet, one argument alone is a key to be deleted. */
static int set(lua_State *L)
{
    lua_settop(L, MAX_OF(lua_gettop(L), 2));
    for (int index = 1; index < lua_gettop(L); index++)
        check_key(L, index);
    return begin_write(L, OPERATION_SET, 1, set_resumed);
}

static int cas(lua_State *L)
{
    lua_settop(L, MAX_OF(lua_gettop(L), 3));
    for (int index = 3; index <= lua_gettop(L); index++)
        check_key(L, index);
    lua_rotate(L, 1, -2);
    lua_rotate(L, -2, 1);
    return begin_write(L, OPERATION_CAS, 2, cas_resumed);
}

/* ---- Watching */

/* A service that is this far behind gets the value at its path in place of the changes to it. To
 * slow the writers down instead would let any one watcher hold up the whole mesh. */
#define WATCH_BACKLOG_MAX ((size_t)64 << 20)

struct tree_watch {
    struct subscription subscription;
    struct tree_watcher watcher;
    struct buffer path;
};

static bool watched_changed(struct tree_watcher *watcher, struct tree_change *change)
{
    struct subscription *subscription =
        &CONTAINER_OF(watcher, struct tree_watch, watcher)->subscription;
    bool keeps_up = subscription->backlog_bytes < WATCH_BACKLOG_MAX;
    if (!keeps_up)
        log_warning(NULL,
                    ":%08x is 64 MiB behind in a datacenter.watch, which skips to the value that "
                    "its path has when it has caught up",
                    subscription->service);
    subscription_post(subscription, keeps_up ? tree_change_share(change) : NULL);
    return keeps_up;
}

static struct message *catch_up(struct subscription *subscription)
{
    struct tree_watch *watch = (struct tree_watch *)subscription;
    struct buffer arguments = {0};
    datacenter_resume(&watch->watcher, slice_of_buffer(&watch->path), &arguments);
    buffer_append(&arguments, watch->path.bytes, watch->path.size);
    return message_wrap(arguments.bytes, arguments.size, NULL);
}

static void cancel_watch(struct subscription *subscription)
{
    struct tree_watch *watch = (struct tree_watch *)subscription;
    datacenter_unwatch(&watch->watcher);
    buffer_free(&watch->path);
    free(watch);
}

static int watch(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    check_path(L, 2);
    struct tree_watch *watch =
        (struct tree_watch *)subscription_begin(L, 1, sizeof *watch, cancel_watch);
    lua_insert(L, 1);
    watch->path = encode_path(L, 3);
    watch->subscription.catch_up = catch_up;
    watch->watcher.changed = watched_changed;
    datacenter_watch(&watch->watcher, slice_of_buffer(&watch->path), NULL);
    lua_settop(L, 1);
    return 1;
}

int luaopen_skynet_datacenter(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"get", get}, {"peek", peek},   {"wait", wait}, {"set", set},
        {"cas", cas}, {"watch", watch}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
