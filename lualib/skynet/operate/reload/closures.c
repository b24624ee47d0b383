/* Finds every reference that a service holds to a closure of one file. */
#include "lualib/skynet/operate/walk.h"

enum {
    SOURCE_AT = 4,
    FOUND_AT,
    KINDS_AT /* their names, since a visitor may make no string */
};

struct search {
    const char *source;
    lua_Integer size;
};

static void note_closure(lua_State *L, const struct reference *reference, void *context)
{
    struct search *search = context;
    if (!lua_isfunction(L, -1) || lua_iscfunction(L, -1))
        return;
    lua_Debug function;
    lua_pushvalue(L, -1);
    lua_getinfo(L, ">S", &function);
    if (strcmp(function.source, search->source) != 0)
        return;
    if (reference->kind == REFERENCE_FIELD)
        lua_pushvalue(L, -2);
    else
        lua_pushinteger(L, (lua_Integer)reference->level << 32 | reference->index);
    lua_rawseti(L, FOUND_AT, search->size + 1);
    lua_pushvalue(L, KINDS_AT + (int)reference->kind);
    lua_rawseti(L, FOUND_AT, search->size + 2);
    lua_pushvalue(L, reference->holder_at);
    lua_rawseti(L, FOUND_AT, search->size + 3);
    lua_pushvalue(L, -1);
    lua_rawseti(L, FOUND_AT, search->size += 4);
}

static int l_find_closures(lua_State *L)
{
    static const char *const kinds[REFERENCE_KINDS] = {
        [REFERENCE_FIELD] = "field",         [REFERENCE_KEY] = "key",
        [REFERENCE_METATABLE] = "metatable", [REFERENCE_UPVALUE] = "upvalue",
        [REFERENCE_USERVALUE] = "uservalue", [REFERENCE_FRAME] = "frame",
        [REFERENCE_LOCAL] = "local",         [REFERENCE_ROOT] = "root"};
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    struct search search = {luaL_checkstring(L, SOURCE_AT)};
    lua_settop(L, SOURCE_AT);
    lua_newtable(L);
    for (int kind = 0; kind < REFERENCE_KINDS; kind++)
        lua_pushstring(L, kinds[kind]);
    walk_service(L, note_closure, &search);
    lua_settop(L, FOUND_AT);
    return 1;
}

const luaL_Reg closure_functions[] = {{"find_closures", l_find_closures}, {0}};
