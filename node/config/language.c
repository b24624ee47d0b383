#include "node/config/language.h"

#include <ctype.h>
#include <errno.h>
#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define SECRET_LIKE_DIGITS 24

/* The upvalues of every C function here. */
#define VALUES lua_upvalueindex(1)
#define ORIGINS lua_upvalueindex(2)
#define USED lua_upvalueindex(3)
#define GLOBALS lua_upvalueindex(4) /* empty, so that its metatable sees every access */
#define FILES lua_upvalueindex(5)   /* the paths being run, outermost first */
#define UPVALUES 5

/* ---- From a file to Lua source */

static int close_file(lua_State *L)
{
    FILE **file = lua_touserdata(L, 1);
    if (*file)
        fclose(*file);
    return 0;
}

static void push_file_text(lua_State *L, const char *path)
{
    FILE **file = lua_newuserdatauv(L, sizeof(FILE *), 0);
    *file = NULL;
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_file);
    lua_setfield(L, -2, "__close");
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);

    luaL_Buffer text;
    luaL_buffinit(L, &text);
    *file = fopen(path, "rbe");
    while (*file && !feof(*file) && !ferror(*file)) {
        luaL_addsize(&text, fread(luaL_prepbuffer(&text), 1, LUAL_BUFFERSIZE, *file));
        if (luaL_bufflen(&text) > CONFIG_MAX_FILE_BYTES)
            luaL_error(L, "%s is larger than %d MiB", path, CONFIG_MAX_FILE_BYTES >> 20);
    }
    if (!*file || ferror(*file))
        luaL_error(L, "cannot read %s: %s", path, strerror(errno));
    if (memchr(luaL_buffaddr(&text), '\0', luaL_bufflen(&text)))
        luaL_error(L, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);
    luaL_pushresult(&text);
    lua_closeslot(L, -2);
    lua_remove(L, -2);
}

/* Past the long bracket that opens at `at`, or NULL if none does. */
static const char *skip_long_bracket(const char *at)
{
    size_t level = *at == '[' ? strspn(at + 1, "=") : 0;
    if (*at != '[' || at[level + 1] != '[')
        return NULL;
    for (const char *end = strchr(at, ']'); end; end = strchr(end + 1, ']')) {
        if (strspn(end + 1, "=") == level && end[level + 1] == ']')
            return end + level + 2;
    }
    return at + strlen(at);
}

static const char *skip_comment(const char *at)
{
    const char *end = skip_long_bracket(at + 2);
    return end ? end : at + strcspn(at, "\r\n");
}

struct expansion {
    luaL_Buffer source;
    const char *path, *text;
    char quote; /* of the string being read, or 0 */
};

static int line_of(const char *text, const char *at)
{
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

/* Adds what the `$` at `at` stands for, and returns the place after it. */
static const char *expand_variable(lua_State *L, struct expansion *expansion, const char *at)
{
    char name[256] = "";
    size_t size = 0;
    for (; size < sizeof name - 1 && (isalnum((unsigned char)at[size + 1]) || at[size + 1] == '_');
         size++)
        name[size] = at[size + 1];
    const char *value = size > 0 ? getenv(name) : NULL;
    if (!value && (size == 0 || isdigit((unsigned char)name[0]))) {
        luaL_addchar(&expansion->source, '$');
        return at + 1;
    }
    if (!value) {
        lua_pushfstring(L,
                        "%s:%d: the environment variable %s is not set; set it, or write \\036 "
                        "for a dollar sign in a string",
                        expansion->path, line_of(expansion->text, at), name);
        lua_error(L);
        return at;
    }
    for (; *value; value++) {
        /* Between quotes the value is text, whatever is in it. */
        if (expansion->quote && strchr("\\\"'\r\n", *value)) {
            char escape[8];
            snprintf(escape, sizeof escape, "\\%03d", *value);
            luaL_addstring(&expansion->source, escape);
        } else {
            luaL_addchar(&expansion->source, *value);
        }
    }
    return at + 1 + size;
}

static void refuse_stray_byte(lua_State *L, const struct expansion *expansion, const char *at)
{
    lua_pushfstring(L,
                    "%s:%d: outside strings and comments, only plain ASCII will do; look for "
                    "a curly quote or a wide or no-break space",
                    expansion->path, line_of(expansion->text, at));
    lua_error(L);
}

static void push_source(lua_State *L, const char *path, const char *text)
{
    struct expansion expansion = {.path = path, .text = text};
    luaL_buffinit(L, &expansion.source);
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    const char *long_string_end = text;
    for (const char *at = text; *at;) {
        const char *next = at + 1;
        if (*at == '$') {
            at = expand_variable(L, &expansion, at);
            continue;
        }
        if (expansion.quote) {
            if (*at == '\\' && *next && *next != '$')
                next++;
            else if (*at == expansion.quote)
                expansion.quote = 0;
        } else if (at >= long_string_end) {
            const char *end = skip_long_bracket(at);
            if (end)
                long_string_end = end;
            else if (!isascii(*at) || *at == LUA_SIGNATURE[0])
                refuse_stray_byte(L, &expansion, at);
            else if (*at == '"' || *at == '\'')
                expansion.quote = *at;
            else if (*at == '-' && *next == '-')
                next = skip_comment(at);
        }
        luaL_addlstring(&expansion.source, at, (size_t)(next - at));
        at = next;
    }
    luaL_pushresult(&expansion.source);
}

/* ---- Running it */

/* Pushes the path of the file `name`, which is relative to the file that includes it. */
static const char *push_path(lua_State *L, const char *name, lua_Integer depth)
{
    const char *parent = lua_geti(L, FILES, depth) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    const char *slash = name[0] == '/' ? NULL : strrchr(parent, '/');
    lua_pushlstring(L, parent, slash ? (size_t)(slash + 1 - parent) : 0);
    lua_pushstring(L, name);
    lua_concat(L, 2);
    lua_remove(L, -2);
    return lua_tostring(L, -1);
}

static int include(lua_State *L)
{
    lua_Integer depth = luaL_len(L, FILES);
    const char *path = push_path(L, luaL_checkstring(L, 1), depth);
    if (depth > CONFIG_MAX_INCLUDE_DEPTH)
        luaL_error(L, "includes nest more than %d deep; does a file include itself?",
                   CONFIG_MAX_INCLUDE_DEPTH);
    lua_pushvalue(L, -1);
    lua_seti(L, FILES, depth + 1);

    push_file_text(L, path);
    push_source(L, path, lua_tostring(L, -1));
    size_t size;
    const char *source = lua_tolstring(L, -1, &size);
    if (luaL_loadbufferx(L, source, size, lua_pushfstring(L, "@%s", path), "t") != LUA_OK) {
        lua_pushstring(L,
                       strstr(lua_tostring(L, -1), "near '#'") ? "; a comment starts with --" : "");
        lua_concat(L, 2);
        lua_error(L);
    }
    lua_pushvalue(L, GLOBALS);
    lua_setupvalue(L, -2, 1);
    lua_call(L, 0, 0);

    lua_pushnil(L);
    lua_seti(L, FILES, depth + 1);
    return 0;
}

static void push_sibling(lua_State *L, lua_CFunction function)
{
    for (int i = 1; i <= UPVALUES; i++)
        lua_pushvalue(L, lua_upvalueindex(i));
    lua_pushcclosure(L, function, UPVALUES);
}

static int read_global(lua_State *L)
{
    const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    lua_pushvalue(L, 2);
    if (lua_rawget(L, VALUES) != LUA_TNIL) {
        lua_pushboolean(L, true);
        lua_setfield(L, USED, name);
    } else if (strcmp(name, "include") == 0) {
        push_sibling(L, include);
    } else if (strcasecmp(name, "true") == 0 || strcasecmp(name, "false") == 0) {
        luaL_error(L, "%s means nothing; write true and false in lower case", name);
    } else if (strspn(name, HEX_DIGITS) >= SECRET_LIKE_DIGITS) {
        luaL_error(L, "hex digits without quotes mean nothing; put them in quotes");
    }
    return 1;
}

static int write_global(lua_State *L)
{
    if (lua_type(L, 2) != LUA_TSTRING)
        luaL_error(L, "a key must be a name, not a %s", luaL_typename(L, 2));
    const char *name = lua_tostring(L, 2);
    if (lua_getfield(L, ORIGINS, name) == LUA_TBOOLEAN)
        return 0;
    lua_Debug caller = {0};
    if (lua_getstack(L, 1, &caller) && lua_getinfo(L, "Sl", &caller)) {
        lua_pushfstring(L, "%s:%d", caller.source + 1, caller.currentline);
        lua_setfield(L, ORIGINS, name);
    }
    lua_pushvalue(L, 3);
    lua_setfield(L, VALUES, name);
    return 0;
}

static int evaluate(lua_State *L)
{
    lua_createtable(L, 0, 2);
    push_sibling(L, read_global);
    lua_setfield(L, -2, "__index");
    push_sibling(L, write_global);
    lua_setfield(L, -2, "__newindex");
    lua_setmetatable(L, GLOBALS);
    return include(L);
}

/* Lua's errors quote the text near the fault, which may be a secret or a line break. */
static void make_fit_to_print(char *text)
{
    char *quoted = strstr(text, " near '");
    for (char *at = quoted; at && *at; at++) {
        size_t digits = strspn(at, HEX_DIGITS);
        if (digits >= SECRET_LIKE_DIGITS)
            memset(at, '*', digits);
    }
    for (char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    }
}

int config_evaluate(lua_State *L, const char *path, struct error *err)
{
    for (int i = 0; i < 3; i++)
        lua_pushvalue(L, -3);
    lua_newtable(L);
    lua_newtable(L);
    lua_pushcclosure(L, evaluate, UPVALUES);
    lua_pushstring(L, path);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK)
        return 0;
    fail(err, "%s", lua_tostring(L, -1));
    make_fit_to_print(err->text);
    lua_pop(L, 1);
    return -1;
}

int config_read_table(lua_State *L, const char *path, struct error *err)
{
    luaL_checkstack(L, 10, NULL);
    for (int i = 0; i < 3; i++)
        lua_newtable(L);
    int result = config_evaluate(L, path, err);
    lua_pop(L, result == 0 ? 2 : 3);
    return result;
}
