/* What the files of skynet.http.syntax share. None of it keeps state. */
#ifndef LUALIB_SKYNET_HTTP_SYNTAX_H
#define LUALIB_SKYNET_HTTP_SYNTAX_H
#include "node/base/base.h"

#include <lauxlib.h>
#include <string.h>

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline char to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* -1 for any other character. */
static inline int hex_value(char c)
{
    c = to_lower(c);
    return is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* These scans need no end: a Lua string has a terminator, at which each of them stops. */

static inline const char *skip_token(const char *at)
{
    while ((to_lower(*at) >= 'a' && to_lower(*at) <= 'z') || is_digit(*at) || *at == '-' ||
           (*at && *at != ':' && strchr("_.!#$%&'*+^`|~", *at)))
        at++;
    return at;
}

/* Up to a control character other than a tab. */
static inline const char *skip_text(const char *at)
{
    while (((unsigned char)*at >= ' ' && *at != 0x7f) || *at == '\t')
        at++;
    return at;
}

/* Pops a name and a value into the table at index `table`, where a repeated name has a list. */
void syntax_add_field(lua_State *L, int table);

/* ---- syntax_write.c */

int syntax_format_fields(lua_State *L);

/* ---- syntax_url.c */

int syntax_unescape(lua_State *L);
int syntax_parse_query(lua_State *L);
int syntax_split_authority(lua_State *L);

#endif
