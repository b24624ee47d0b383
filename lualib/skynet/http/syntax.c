/* skynet.http.syntax: HTTP/1.1 (RFC 9112) as functions from strings to values. Nothing here reads,
 * waits or keeps state. Positions count from 1. */
#include "lualib/skynet/http/syntax.h"

#include "node/config/config.h"

#define MAX_HEAD_BYTES 32768
#define MAX_CHUNK_LINE_BYTES 1024

const struct config_key http_config_keys[] = {
    {"http_timeout", CONFIG_SECONDS, "60",
     .help = "Time an HTTP client has to send a head, or the next 64 KiB of a body; 0 is no limit"},
    {"http_max_body", CONFIG_BYTES, "256MiB",
     .help = "Largest HTTP body, or WebSocket message from a server, read with no limit given"},
    {"websocket_max_message", CONFIG_BYTES, "1MiB",
     .help = "Largest message that a WebSocket server accepts"},
    {0},
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static const char *skip_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

static bool is_line_end(const char *at)
{
    return at[0] == '\r' && at[1] == '\n';
}

/* The string at index 1, from the position at index 2. */
struct cursor {
    const char *base, *at, *end;
};

static struct cursor check_cursor(lua_State *L)
{
    size_t size;
    const char *base = luaL_checklstring(L, 1, &size);
    size_t offset = (size_t)luaL_checkinteger(L, 2) - 1;
    luaL_argcheck(L, offset <= size, 2, "out of range");
    return (struct cursor){base, base + offset, base + size};
}

static int refuse(lua_State *L, int status, const char *why)
{
    lua_pushboolean(L, false);
    lua_pushinteger(L, status);
    lua_pushstring(L, why);
    return 3;
}

/* ---- Reading. Each function returns nothing when it needs more, and `false, status, why` for
 * what it refuses. */

/* head_end(data, at, seen): the position after the first empty line. The first `seen` bytes from
 * `at` are known to hold none, so a head that comes in drips is still scanned once. */
static int head_end(lua_State *L)
{
    struct cursor in = check_cursor(L);
    size_t size = MIN_OF((size_t)(in.end - in.at), MAX_HEAD_BYTES);
    size_t seen = (size_t)luaL_checkinteger(L, 3);
    for (; seen < size; seen++) {
        const char *feed = memchr(in.at + seen, '\n', size - seen);
        if (!feed)
            break;
        seen = (size_t)(feed - in.at);
        if (seen == 0 || feed[-1] != '\r')
            return refuse(L, 400, "a line does not end with CR LF");
        if (seen == 1 || feed[-2] == '\n') {
            lua_pushinteger(L, feed - in.base + 2);
            return 1;
        }
    }
    return size == MAX_HEAD_BYTES ? refuse(L, 413, "the head is longer than 32 KiB") : 0;
}

/* Reads "HTTP/x.y" as the number xy, or gives -1. */
static int read_version(const char *at)
{
    if (strncmp(at, "HTTP/", 5) != 0 || !is_digit(at[5]) || at[6] != '.' || !is_digit(at[7]))
        return -1;
    return (at[5] - '0') * 10 + at[7] - '0';
}

/* request_line(data, at): the next position, method, target and version (10 or 11). */
static int request_line(lua_State *L)
{
    struct cursor in = check_cursor(L);
    const char *method_end = skip_token(in.at);
    if (method_end == in.at || *method_end != ' ')
        return refuse(L, 400, "the request has no method");
    const char *target = method_end + 1, *target_end = target;
    while ((unsigned char)*target_end > ' ' && *target_end != 0x7f)
        target_end++;
    int version = target_end > target && *target_end == ' ' ? read_version(target_end + 1) : -1;
    if (version < 0 || !is_line_end(target_end + 9))
        return refuse(L, 400, "the request line is malformed");
    if (version != 10 && version != 11)
        return refuse(L, 505, "the version is not HTTP/1.0 or HTTP/1.1");
    lua_pushinteger(L, target_end + 11 - in.base + 1);
    lua_pushlstring(L, in.at, (size_t)(method_end - in.at));
    lua_pushlstring(L, target, (size_t)(target_end - target));
    lua_pushinteger(L, version);
    return 4;
}

/* status_line(data, at): the next position and the status. */
static int status_line(lua_State *L)
{
    struct cursor in = check_cursor(L);
    if (read_version(in.at) / 10 != 1 || in.at[8] != ' ')
        return refuse(L, 400, "the reply is not HTTP/1");
    const char *code = in.at + 9, *end = skip_text(code);
    if (strspn(code, "0123456789") != 3 || *code == '0' || !is_line_end(end) ||
        (code + 3 != end && code[3] != ' '))
        return refuse(L, 400, "the status line is malformed");
    lua_pushinteger(L, end + 2 - in.base + 1);
    lua_pushinteger(L, strtol(code, NULL, 10));
    return 2;
}

void syntax_add_field(lua_State *L, int table)
{
    lua_pushvalue(L, -2);
    switch (lua_rawget(L, table)) {
    case LUA_TNIL:
        lua_pop(L, 1);
        break;
    case LUA_TTABLE:
        lua_insert(L, -2);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        break;
    default:
        lua_createtable(L, 2, 0);
        lua_insert(L, -3);
        lua_rawseti(L, -3, 1);
        lua_rawseti(L, -2, 2);
    }
    lua_rawset(L, table);
}

/* fields(data, at): a table of the fields up to an empty line, by their lower-case names. */
static int fields(lua_State *L)
{
    const char *at = check_cursor(L).at;
    lua_createtable(L, 0, 8);
    int header = lua_gettop(L);
    while (!is_line_end(at)) {
        const char *colon = skip_token(at);
        if (colon == at || *colon != ':')
            return refuse(L, 400, "a header's name is malformed");
        const char *value = skip_blanks(colon + 1), *line_end = skip_text(value), *end = line_end;
        if (!is_line_end(line_end))
            return refuse(L, 400, "a header's value has a control character");
        while (end > value && is_blank(end[-1]))
            end--;

        luaL_Buffer name;
        luaL_buffinit(L, &name);
        while (at < colon)
            luaL_addchar(&name, to_lower(*at++));
        luaL_pushresult(&name);
        lua_pushlstring(L, value, (size_t)(end - value));
        syntax_add_field(L, header);
        at = line_end + 2;
    }
    return 1;
}

/* chunk_line(data, at): the next position and the chunk's size. */
static int chunk_line(lua_State *L)
{
    struct cursor in = check_cursor(L);
    size_t available = MIN_OF((size_t)(in.end - in.at), MAX_CHUNK_LINE_BYTES);
    if (!memchr(in.at, '\n', available))
        return available < MAX_CHUNK_LINE_BYTES ? 0 : refuse(L, 400, "a chunk's line is too long");
    lua_Integer size = 0;
    const char *at = in.at;
    for (; hex_value(*at) >= 0; at++) {
        if (size >> 48)
            return refuse(L, 413, "a chunk is too large");
        size = size * 16 + hex_value(*at);
    }
    const char *end = skip_blanks(at);
    if (*end == ';')
        end = skip_text(end);
    if (at == in.at || !is_line_end(end))
        return refuse(L, 400, "a chunk's size is malformed");
    lua_pushinteger(L, end + 2 - in.base + 1);
    lua_pushinteger(L, size);
    return 2;
}

/* limits(): `http_timeout` in centiseconds, `http_max_body` and `websocket_max_message`. */
static int limits(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)((config_duration_ns("http_timeout") + 9999999) / 10000000));
    lua_pushinteger(L, (lua_Integer)config_bytes("http_max_body"));
    lua_pushinteger(L, (lua_Integer)config_bytes("websocket_max_message"));
    return 3;
}

int luaopen_skynet_http_syntax(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"head_end", head_end},
        {"request_line", request_line},
        {"status_line", status_line},
        {"fields", fields},
        {"chunk_line", chunk_line},
        {"format_fields", syntax_format_fields},
        {"unescape", syntax_unescape},
        {"parse_query", syntax_parse_query},
        {"split_authority", syntax_split_authority},
        {"limits", limits},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
