/* A table keeps such fields in one array, whose entries refer to each other by distance. So the
 * array says the same at any address. The collector needs no notice of the copy, since all that
 * it refers to stays reachable through the original. */
#include "node/lua/stencil.h"

#include <lauxlib.h>
#include <string.h>

/* Lua 5.5 starts the array with a pointer into it, and each copy keeps its own. */
#define OWN_BYTES (LUA_VERSION_NUM >= 505 ? sizeof(void *) : 0)

struct trap {
    lua_State *L;
    lua_Alloc allocate;
    void *user_data;
    char *array;
    size_t size;
};

/* Lua makes the table, and then its array. That is the moment to step aside again. */
static void *allocate_and_note(void *user_data, void *old, size_t old_size, size_t new_size)
{
    struct trap *trap = user_data;
    void *block = trap->allocate(trap->user_data, old, old_size, new_size);
    if (!block)
        out_of_memory(new_size);
    if (old_size != LUA_TTABLE) {
        trap->array = block;
        trap->size = new_size;
        lua_setallocf(trap->L, trap->allocate, trap->user_data);
    }
    return block;
}

static struct trap push_empty_table(lua_State *L, int field_count)
{
    struct trap trap = {.L = L};
    trap.allocate = lua_getallocf(L, &trap.user_data);
    lua_setallocf(L, allocate_and_note, &trap);
    lua_createtable(L, 0, field_count);
    return trap;
}

void stencil_make(struct stencil *stencil, lua_State *L)
{
    int field_count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        field_count++;
    assert(field_count > 4);
    struct trap made = push_empty_table(L, field_count);
    for (lua_pushnil(L); lua_next(L, -3);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
    luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pop(L, 1);
    *stencil = (struct stencil){made.array, made.size, field_count};
}

void stencil_push_copy(const struct stencil *stencil, lua_State *L)
{
    char *array = push_empty_table(L, stencil->field_count).array;
    memcpy(array + OWN_BYTES, stencil->bytes + OWN_BYTES, stencil->size - OWN_BYTES);
}
