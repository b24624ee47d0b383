/* Says which value could not be packed: "argument 2, field a.cb is a function". */
#include "node/codec/packer.h"

#include <ctype.h>
#include <lauxlib.h>

enum {
    SHOWN_LEVELS = 12,
    SHOWN_KEY_BYTES = 48
};

static bool is_name(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)text[i]) && text[i] != '_')
            return false;
    }
    return size > 0 && size <= SHOWN_KEY_BYTES && !isdigit((unsigned char)text[0]);
}

static void add_string_key(luaL_Buffer *path, const char *text, size_t size, bool first)
{
    if (is_name(text, size)) {
        luaL_addstring(path, first ? "" : ".");
        luaL_addlstring(path, text, size);
        return;
    }
    luaL_addstring(path, "[\"");
    for (size_t i = 0; i < MIN_OF(size, SHOWN_KEY_BYTES); i++)
        luaL_addchar(path, iscntrl((unsigned char)text[i]) ? '?' : text[i]);
    luaL_addstring(path, size > SHOWN_KEY_BYTES ? "...\"]" : "\"]");
}

void codec_add_key(luaL_Buffer *path, int index, bool first)
{
    lua_State *L = path->L;
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        size_t size;
        const char *text = lua_tolstring(L, index, &size);
        add_string_key(path, text, size, first);
        return;
    }
    luaL_addchar(path, '[');
    if (type == LUA_TNUMBER || type == LUA_TBOOLEAN)
        luaL_tolstring(L, index, NULL);
    else
        lua_pushfstring(L, "a %s", lua_typename(L, type));
    luaL_addvalue(path);
    luaL_addchar(path, ']');
}

char *packer_refuse(struct packer *packer, const char *complaint, ...)
{
    if (!packer->careful)
        return NULL;
    lua_State *L = packer->L;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    luaL_where(L, 2);
    lua_pushfstring(L, "cannot pack: argument %d%s", packer->argument,
                    packer->depth > 0 ? ", field " : "");
    luaL_Buffer path;
    luaL_buffinit(L, &path);
    for (int i = 0; i < MIN_OF(packer->depth, SHOWN_LEVELS); i++)
        codec_add_key(&path, packer->levels[i].key, i == 0);
    luaL_addstring(&path, packer->depth > SHOWN_LEVELS ? "... " : " ");
    luaL_pushresult(&path);
    va_list arguments;
    va_start(arguments, complaint);
    lua_pushvfstring(L, complaint, arguments);
    va_end(arguments);
    lua_concat(L, 4);
    lua_error(L);
    return NULL;
}

static bool is_walked(const struct packer *packer, int index, int depth)
{
    for (int i = 0; i < depth; i++) {
        if (lua_rawequal(packer->L, packer->levels[i].table, index))
            return true;
    }
    return false;
}

bool packer_find_cycle(struct packer *packer, int index)
{
    if (!is_walked(packer, index, packer->depth))
        return false;
    for (int depth = 1; depth < packer->depth; depth++) {
        if (is_walked(packer, packer->levels[depth].table, depth))
            packer->depth = depth;
    }
    return true;
}
