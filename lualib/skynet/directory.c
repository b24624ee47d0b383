/* skynet.directory: harbor/harbor.h for Lua. */
#include "harbor/directory/wire.h"
#include "harbor/self.h"
#include "lualib/skynet/harbor/subscription.h"

static struct slice check_slice(lua_State *L, int index)
{
    struct slice slice;
    slice.bytes = luaL_checklstring(L, index, &slice.size);
    return slice;
}

static uint32_t optional_owner(lua_State *L, int index)
{
    lua_Integer owner = luaL_optinteger(L, index, 0);
    luaL_argcheck(L, owner >= 0 && owner <= UINT32_MAX, index, "not a handle");
    return (uint32_t)owner;
}

static void write_entry(void *context, const struct entry *entry)
{
    struct buffer *out = context;
    writer_map(out, 4);
    writer_text(out, "key");
    write_slice(out, entry->key);
    writer_text(out, "value");
    write_slice(out, entry->value);
    writer_text(out, "owner");
    writer_uint64(out, entry->owner);
    writer_text(out, "revision");
    writer_uint64(out, entry->revision);
}

/* ---- Reading */

static int get(lua_State *L)
{
    struct buffer out = {0};
    if (!harbor_find(check_slice(L, 1), check_slice(L, 2), write_entry, &out))
        writer_nil(&out);
    return push_and_free(L, &out);
}

struct listing {
    struct buffer pairs;
    size_t count;
};

static void list_entry(void *context, const struct entry *entry)
{
    struct listing *listing = context;
    write_slice(&listing->pairs, entry->key);
    write_entry(&listing->pairs, entry);
    listing->count++;
}

static int list(lua_State *L)
{
    struct listing listing = {0};
    struct buffer out = {0};
    harbor_each(check_slice(L, 1), list_entry, &listing);
    writer_map(&out, listing.count);
    buffer_append(&out, listing.pairs.bytes, listing.pairs.size);
    buffer_free(&listing.pairs);
    return push_and_free(L, &out);
}

static int await(lua_State *L)
{
    struct slice space = check_slice(L, 1), key = check_slice(L, 2);
    uint32_t self = self_handle(L);
    harbor_await(space, key, lua_toboolean(L, 3), self, host_wait_begin(L, HOST_NO_TIMEOUT));
    return host_wait(L, NULL);
}

/* ---- Writing */

struct caller {
    uint32_t handle;
    int32_t session;
};

static void changed(void *context, const struct entry_outcome *outcome)
{
    struct caller *caller = context;
    if (outcome->error) {
        route_fail(0, caller->handle, caller->session, "%s", outcome->error);
    } else {
        struct buffer out = {0};
        writer_boolean(&out, outcome->done);
        if (outcome->entry.revision)
            write_entry(&out, &outcome->entry);
        harbor_reply(caller->handle, caller->session, out.bytes, out.size);
        buffer_free(&out);
    }
    free(caller);
}

static int change(lua_State *L)
{
    struct entry_change change = {
        .action = (enum entry_action)lua_tointeger(L, lua_upvalueindex(1)),
        .entry = {check_slice(L, 1), check_slice(L, 2)},
    };
    if (change.action != ENTRY_REMOVE)
        change.entry.value = check_slice(L, 3);
    change.entry.owner = optional_owner(L, change.action == ENTRY_REMOVE ? 3 : 4);
    if (change.action == ENTRY_REPLACE)
        change.entry.revision = (uint64_t)luaL_checkinteger(L, 5);
    else
        change.reclaim = lua_toboolean(L, 5);

    uint32_t self = self_handle(L);
    int32_t session = host_wait_begin(L, HOST_NO_TIMEOUT);
    struct caller *caller = must_alloc(sizeof *caller);
    *caller = (struct caller){self, session};
    struct error err;
    if (harbor_change(&change, changed, caller, &err) != 0)
        changed(caller, &(struct entry_outcome){.error = err.text});
    return host_wait(L, NULL);
}

/* ---- Watching */

struct space_watch {
    struct subscription subscription;
    struct harbor_watcher watcher;
    struct loop_job begin, end;
    size_t size;
    char space[];
};

static void entry_changed(struct harbor_watcher *watcher, const struct entry *entry, bool is_gone)
{
    struct buffer arguments = {0};
    write_entry(&arguments, entry);
    writer_boolean(&arguments, is_gone);
    subscription_post(&CONTAINER_OF(watcher, struct space_watch, watcher)->subscription,
                      message_wrap(arguments.bytes, arguments.size, NULL));
}

static void begin_watch(struct loop_job *job)
{
    struct space_watch *watch = CONTAINER_OF(job, struct space_watch, begin);
    harbor_watch(&watch->watcher, (struct slice){watch->space, watch->size});
}

static void end_watch(struct loop_job *job)
{
    struct space_watch *watch = CONTAINER_OF(job, struct space_watch, end);
    harbor_unwatch(&watch->watcher);
    free(watch);
}

static void cancel_watch(struct subscription *subscription)
{
    loop_post(&((struct space_watch *)subscription)->end);
}

static int watch(lua_State *L)
{
    struct slice space = check_slice(L, 1);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    struct space_watch *watch =
        (struct space_watch *)subscription_begin(L, 2, sizeof *watch + space.size, cancel_watch);
    watch->watcher.changed = entry_changed;
    watch->begin.run = begin_watch;
    watch->end.run = end_watch;
    memcpy(watch->space, space.bytes, watch->size = space.size);
    loop_post(&watch->begin);
    return 1;
}

int luaopen_skynet_directory(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"get", get}, {"list", list}, {"await", await}, {"watch", watch}, {NULL, NULL},
    };
    static const char *const actions[] = {
        [ENTRY_PUT] = "put",
        [ENTRY_CLAIM] = "claim",
        [ENTRY_REPLACE] = "replace",
        [ENTRY_REMOVE] = "remove",
    };
    luaL_newlib(L, functions);
    for (size_t action = 0; action < COUNT_OF(actions); action++) {
        lua_pushinteger(L, (lua_Integer)action);
        lua_pushcclosure(L, change, 1);
        lua_setfield(L, -2, actions[action]);
    }
    return 1;
}
