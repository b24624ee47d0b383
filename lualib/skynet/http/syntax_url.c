#include "lualib/skynet/http/syntax.h"

#include <curl/curl.h>

/* Decodes %XX and "+". A "%" with no two digits after it stands for itself. What follows `end` is
 * no digit. */
static void push_unescaped(lua_State *L, const char *at, const char *end)
{
    luaL_Buffer out;
    char *start = luaL_buffinitsize(L, &out, (size_t)(end - at)), *to = start;
    for (; at < end; at++) {
        if (*at == '%' && hex_value(at[1]) >= 0 && hex_value(at[2]) >= 0) {
            *to++ = (char)(hex_value(at[1]) * 16 + hex_value(at[2]));
            at += 2;
        } else {
            *to++ = (char)(*at == '+' ? ' ' : *at);
        }
    }
    luaL_pushresultsize(&out, (size_t)(to - start));
}

/* unescape(text) */
int syntax_unescape(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    push_unescaped(L, text, text + size);
    return 1;
}

/* parse_query(text): a table of the fields. One with no "=" is left out. */
int syntax_parse_query(lua_State *L)
{
    size_t size;
    const char *at = luaL_checklstring(L, 1, &size), *end = at + size;
    lua_newtable(L);
    int form = lua_gettop(L);
    while (at < end) {
        const char *field_end = memchr(at, '&', (size_t)(end - at));
        field_end = field_end ? field_end : end;
        const char *equals = memchr(at, '=', (size_t)(field_end - at));
        if (equals) {
            push_unescaped(L, at, equals);
            push_unescaped(L, equals + 1, field_end);
            syntax_add_field(L, form);
        }
        at = field_end + 1;
    }
    return 1;
}

/* split_authority(text): the host and the port, if any, or nil and why not. */
int syntax_split_authority(lua_State *L)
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
