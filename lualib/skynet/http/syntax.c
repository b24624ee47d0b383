/* skynet.http.syntax: HTTP/1.1 (RFC 9112) as functions from strings to values. Nothing here reads,
 * waits or keeps state. Positions count from 1. */
#include "node/config/config.h"

#include <curl/curl.h>
#include <lauxlib.h>
#include <string.h>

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

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static char to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* -1 for any other character. */
static int hex_value(char c)
{
    c = to_lower(c);
    return is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* These scans need no end: a Lua string has a terminator, at which each of them stops. */

static const char *skip_token(const char *at)
{
    while ((to_lower(*at) >= 'a' && to_lower(*at) <= 'z') || is_digit(*at) ||
           (*at && strchr("-_.!#$%&'*+^`|~", *at)))
        at++;
    return at;
}

/* Up to a control character other than a tab. */
static const char *skip_text(const char *at)
{
    while (((unsigned char)*at >= ' ' && *at != 0x7f) || *at == '\t')
        at++;
    return at;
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

/* Pops a name and a value into the table at `header`, where a repeated name has a list. */
static void add_field(lua_State *L, int header)
{
    lua_pushvalue(L, -2);
    switch (lua_rawget(L, header)) {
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
    lua_rawset(L, header);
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
        add_field(L, header);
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

/* ---- Writing */

/* field_line(name, value): the line and the lower-case name. Raises rather than let either of
 * them end the line. */
static int field_line(lua_State *L)
{
    size_t name_size, value_size;
    lua_settop(L, 2);
    const char *name = luaL_tolstring(L, 1, &name_size);
    const char *value = luaL_tolstring(L, 2, &value_size);
    if (name_size == 0 || skip_token(name) != name + name_size)
        return luaL_error(L, "a header's name may hold only letters, digits and -_.!#$%%&'*+^`|~");
    if (skip_text(value) != value + value_size)
        return luaL_error(L, "header %s holds CR, LF or another control character", name);
    lua_pushfstring(L, "%s: %s\r\n", name, value);
    luaL_Buffer lowered;
    luaL_buffinit(L, &lowered);
    while (*name)
        luaL_addchar(&lowered, to_lower(*name++));
    luaL_pushresult(&lowered);
    return 2;
}

/* ---- URLs */

/* unescape(text): decodes %XX and "+". A "%" with no two digits after it stands for itself. */
static int unescape(lua_State *L)
{
    size_t size;
    const char *at = luaL_checklstring(L, 1, &size), *end = at + size;
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    for (; at < end; at++) {
        if (*at == '%' && hex_value(at[1]) >= 0 && hex_value(at[2]) >= 0) {
            luaL_addchar(&out, (char)(hex_value(at[1]) * 16 + hex_value(at[2])));
            at += 2;
        } else {
            luaL_addchar(&out, *at == '+' ? ' ' : *at);
        }
    }
    luaL_pushresult(&out);
    return 1;
}

/* split_authority(text): the host and the port, if any, or nil and why not. */
static int split_authority(lua_State *L)
{
    size_t size;
    const char *authority = luaL_checklstring(L, 1, &size);
    const char *text = lua_pushfstring(L, "http://%s", authority);
    char *host = NULL, *port = NULL, kept_host[256];
    CURLU *url = curl_url();
    CURLUcode code = strcspn(authority, "/?#@") != size ? CURLUE_BAD_HOSTNAME
                                                        : curl_url_set(url, CURLUPART_URL, text, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(url, CURLUPART_HOST, &host, 0);
    if (code == CURLUE_OK && !memccpy(kept_host, host, '\0', sizeof kept_host))
        code = CURLUE_BAD_HOSTNAME;
    bool has_port = code == CURLUE_OK && curl_url_get(url, CURLUPART_PORT, &port, 0) == CURLUE_OK;
    long port_number = has_port ? strtol(port, NULL, 10) : 0;
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);

    if (code != CURLUE_OK) {
        lua_pushnil(L);
        lua_pushstring(L, curl_url_strerror(code));
        return 2;
    }
    lua_pushstring(L, kept_host);
    if (!has_port)
        return 1;
    lua_pushinteger(L, port_number);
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
        {"head_end", head_end}, {"request_line", request_line},       {"status_line", status_line},
        {"fields", fields},     {"chunk_line", chunk_line},           {"field_line", field_line},
        {"unescape", unescape}, {"split_authority", split_authority}, {"limits", limits},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
