#include "lualib/skynet/http/syntax.h"

#include <strings.h>

/* A buffer has the top of the stack, so whatever else is in use has a slot below it. */
enum slot {
    HEADER = 1,
    SIZED,
    KEY,
    VALUE,
    NAME,
    TEXT
};

/* The fields that the rest of a message depends on. */
enum known {
    TRANSFER_ENCODING,
    CONTENT_LENGTH,
    HOST,
    OTHER
};

static enum known classify(const char *name, size_t size)
{
    static const char *const names[] = {"transfer-encoding", "content-length", "host"};
    enum known which = 0;
    while (which < OTHER && (size != strlen(names[which]) || strcasecmp(name, names[which]) != 0))
        which++;
    return which;
}

/* Pops a value, and keeps it in `slot` as tostring() would give it. */
static const char *keep_text(lua_State *L, enum slot slot, size_t *size)
{
    lua_replace(L, slot);
    if (lua_type(L, slot) != LUA_TSTRING) {
        luaL_tolstring(L, slot, NULL);
        lua_replace(L, slot);
    }
    return lua_tolstring(L, slot, size);
}

/* Pops the value. */
static void add_line(lua_State *L, luaL_Buffer *lines, const char *name, size_t name_size)
{
    size_t size;
    const char *text = keep_text(L, TEXT, &size);
    if (skip_text(text) != text + size)
        luaL_error(L, "header %s holds CR, LF or another control character", name);
    char *at = luaL_prepbuffsize(lines, name_size + size + 4);
    at = mempcpy(mempcpy(at, name, name_size), ": ", 2);
    mempcpy(mempcpy(at, text, size), "\r\n", 2);
    luaL_addsize(lines, name_size + size + 4);
}

/* Writes KEY and VALUE, and notes in `has` what it has written. */
static void add_lines(lua_State *L, luaL_Buffer *lines, bool *has)
{
    size_t size, before = luaL_bufflen(lines);
    lua_pushvalue(L, KEY);
    const char *name = keep_text(L, NAME, &size);
    if (size == 0 || skip_token(name) != name + size)
        luaL_error(L, "a header's name may hold only letters, digits and -_.!#$%%&'*+^`|~");
    enum known which = classify(name, size);
    if (which == CONTENT_LENGTH && lua_toboolean(L, SIZED))
        return;
    if (lua_istable(L, VALUE)) {
        for (lua_Integer i = 1; lua_geti(L, VALUE, i) != LUA_TNIL; i++)
            add_line(L, lines, name, size);
        lua_pop(L, 1);
    } else {
        lua_pushvalue(L, VALUE);
        add_line(L, lines, name, size);
    }
    has[which] |= luaL_bufflen(lines) > before;
}

/* For a shared table, among others. Sees the __pairs of HEADER on top. */
static void replace_with_plain_table(lua_State *L)
{
    lua_pushvalue(L, HEADER);
    lua_call(L, 1, 3);
    lua_newtable(L);
    lua_replace(L, HEADER);
    for (;;) {
        for (int i = 0; i < 3; i++)
            lua_pushvalue(L, -3);
        lua_call(L, 2, 2);
        if (lua_isnil(L, -2))
            return;
        lua_copy(L, -2, -3);
        lua_rawset(L, HEADER);
    }
}

/* format_fields(header, sized): the lines, and whether there is a Transfer-Encoding, a
 * Content-Length and a Host among them. Raises rather than let a name or a value end its line. */
int syntax_format_fields(lua_State *L)
{
    bool has[OTHER + 1] = {0}, is_empty = !lua_toboolean(L, HEADER);
    luaL_argexpected(L, is_empty || lua_istable(L, HEADER), HEADER, "a header as a table");
    lua_settop(L, TEXT);
    if (luaL_getmetafield(L, HEADER, "__pairs") != LUA_TNIL) {
        replace_with_plain_table(L);
        lua_settop(L, TEXT);
    }
    luaL_Buffer lines;
    luaL_buffinit(L, &lines);
    if (!is_empty) {
        for (lua_pushnil(L); lua_next(L, HEADER); lua_pushvalue(L, KEY)) {
            lua_replace(L, VALUE);
            lua_replace(L, KEY);
            add_lines(L, &lines, has);
        }
    }
    luaL_pushresult(&lines);
    for (enum known which = 0; which < OTHER; which++)
        lua_pushboolean(L, has[which]);
    return 1 + OTHER;
}
