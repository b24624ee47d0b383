/* Reading groups. Each service caches the members of the groups that it uses.
 *
 * A key goes to the member with the highest hash of key and handle together (rendezvous hashing).
 * That spreads keys evenly with no table to build, and a change moves only the keys that must. */
#include "harbor/harbor.h"
#include "node/service/handle.h"

#include <lauxlib.h>
#include <sodium.h>

#define SPACE_PREFIX "group/"
#define GROUP_NAME_MAX 255
#define CACHED_GROUPS_MAX 256

enum {
    UPVALUE_CACHE = 1,
    UPVALUE_CACHED_COUNT
};

struct roster {
    uint64_t version;
    size_t count;
    size_t next;        /* whose turn it is */
    uint32_t handles[]; /* rising */
};

static void push_space(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    if (size == 0 || size > GROUP_NAME_MAX)
        luaL_error(L, "a group's name has 1 to %d bytes, not %I", GROUP_NAME_MAX,
                   (lua_Integer)size);
    lua_pushliteral(L, SPACE_PREFIX);
    lua_pushlstring(L, name, size);
    lua_concat(L, 2);
}

struct census {
    struct roster *roster;
    size_t capacity, count;
};

static void count_member(void *context, const struct entry *entry)
{
    struct census *census = context;
    if (census->count < census->capacity)
        census->roster->handles[census->count] = entry->owner;
    census->count++;
}

static int by_handle(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* Nothing may raise during a walk of the directory, so the room is made first. */
static struct roster *push_new_roster(lua_State *L, struct slice space, size_t capacity)
{
    for (;; lua_pop(L, 1)) {
        struct roster *roster =
            lua_newuserdatauv(L, sizeof *roster + capacity * sizeof(uint32_t), 0);
        struct census census = {roster, capacity};
        roster->version = harbor_space_version(space);
        harbor_each(space, count_member, &census);
        if (census.count <= capacity) {
            roster->count = census.count;
            qsort(roster->handles, roster->count, sizeof(uint32_t), by_handle);
            return roster;
        }
        capacity = census.count + census.count / 8;
    }
}

static void make_room_in_cache(lua_State *L)
{
    lua_Integer count = lua_tointeger(L, lua_upvalueindex(UPVALUE_CACHED_COUNT));
    if (count % CACHED_GROUPS_MAX == 0) {
        lua_newtable(L);
        lua_replace(L, lua_upvalueindex(UPVALUE_CACHE));
    }
    lua_pushinteger(L, count + 1);
    lua_replace(L, lua_upvalueindex(UPVALUE_CACHED_COUNT));
}

/* Of the group named by argument 1. It stays on the stack. */
static struct roster *push_roster(lua_State *L)
{
    push_space(L);
    struct slice space;
    space.bytes = lua_tolstring(L, -1, &space.size);
    lua_pushvalue(L, 1);
    lua_rawget(L, lua_upvalueindex(UPVALUE_CACHE));
    struct roster *known = lua_touserdata(L, -1);
    if (known && known->version == harbor_space_version(space))
        return known;

    if (!known)
        make_room_in_cache(L);
    struct roster *roster = push_new_roster(L, space, known ? known->count + 1 : 4);
    /* Services that each pick once must not all pick the first. */
    roster->next = known ? known->next : randombytes_random();
    lua_pushvalue(L, 1);
    lua_pushvalue(L, -2);
    lua_rawset(L, lua_upvalueindex(UPVALUE_CACHE));
    return roster;
}

/* Nodes of every version must agree on this and on weight_of(). */
static uint64_t hash_of_key(lua_State *L, int index)
{
    if (lua_type(L, index) == LUA_TNUMBER) {
        lua_pushinteger(L, luaL_checkinteger(L, index));
        lua_replace(L, index);
    }
    size_t size;
    const char *key = luaL_checklstring(L, index, &size);
    static const uint8_t fixed[crypto_shorthash_siphash24_KEYBYTES];
    uint8_t digest[crypto_shorthash_siphash24_BYTES];
    crypto_shorthash_siphash24(digest, (const uint8_t *)key, size, fixed);
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof digest; i++)
        hash = hash << 8 | digest[i];
    return hash;
}

/* SplitMix64's output function. */
static uint64_t weight_of(uint64_t key_hash, uint32_t handle)
{
    uint64_t x = key_hash + handle * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static uint32_t heaviest(const struct roster *roster, uint64_t key_hash)
{
    uint32_t best = 0;
    uint64_t best_weight = 0;
    for (size_t i = 0; i < roster->count; i++) {
        uint64_t weight = weight_of(key_hash, roster->handles[i]);
        if (weight >= best_weight) {
            best_weight = weight;
            best = roster->handles[i];
        }
    }
    return best;
}

/* With no key, nodes need not agree. So a node that is down is passed over at once, before the
 * directory has removed it. */
static uint32_t next_in_turn(struct roster *roster)
{
    uint32_t handle = 0;
    for (size_t tried = 0; tried < roster->count; tried++) {
        handle = roster->handles[roster->next++ % roster->count];
        if (harbor_is_reachable(handle_node(handle)))
            break;
    }
    return handle;
}

static int group_pick(lua_State *L)
{
    bool has_key = !lua_isnoneornil(L, 2);
    uint64_t key_hash = has_key ? hash_of_key(L, 2) : 0;
    struct roster *roster = push_roster(L);
    if (roster->count == 0)
        lua_pushnil(L);
    else if (has_key)
        lua_pushinteger(L, heaviest(roster, key_hash));
    else
        lua_pushinteger(L, next_in_turn(roster));
    return 1;
}

static int group_members(lua_State *L)
{
    const struct roster *roster = push_roster(L);
    lua_createtable(L, (int)roster->count, 0);
    for (size_t i = 0; i < roster->count; i++) {
        lua_pushinteger(L, roster->handles[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int group_space(lua_State *L)
{
    push_space(L);
    return 1;
}

int luaopen_skynet_group_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"pick", group_pick},
        {"members", group_members},
        {"space", group_space},
        {NULL, NULL},
    };
    luaL_newlibtable(L, functions);
    lua_newtable(L);
    lua_pushinteger(L, 0);
    luaL_setfuncs(L, functions, 2);
    return 1;
}
