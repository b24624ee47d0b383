/* Hex and base64. OpenSSL's and libsodium's take several times as long. */
#include "lualib/skynet/crypt.h"

#include "node/base/base.h"

#include <lauxlib.h>
#include <string.h>

/* ---- Hex */

static uint8_t hex_digit(uint8_t value)
{
    return (uint8_t)(value + (value < 10 ? '0' : 'a' - 10));
}

static ALWAYS_INLINE void write_hex(uint8_t *restrict text, const uint8_t *restrict bytes,
                                    size_t size)
{
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = hex_digit(bytes[i] >> 4);
        text[2 * i + 1] = hex_digit(bytes[i] & 0xf);
    }
}

void crypt_push_hex(lua_State *L, const void *bytes, size_t size)
{
    luaL_Buffer out;
    uint8_t *text = (uint8_t *)luaL_buffinitsize(L, &out, size * 2);
    size_t at = 0;
    for (; size - at >= STRIDE; at += STRIDE)
        write_hex(text + 2 * at, (const uint8_t *)bytes + at, STRIDE);
    write_hex(text + 2 * at, (const uint8_t *)bytes + at, size - at);
    luaL_pushresultsize(&out, size * 2);
}

static int hexencode(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    crypt_push_hex(L, bytes, size);
    return 1;
}

static uint8_t is_stray(uint8_t c)
{
    return ((uint8_t)(c - '0') > 9) & ((uint8_t)((c | 0x20) - 'a') > 5);
}

static uint8_t hex_value(uint8_t digit)
{
    return (uint8_t)((digit & 0xf) + (digit > '9' ? 9 : 0));
}

/* Returns 1 if there is a character that is no digit. */
static ALWAYS_INLINE uint8_t read_hex(uint8_t *restrict bytes, const uint8_t *restrict text,
                                      size_t size)
{
    uint8_t has_stray = 0;
    for (size_t i = 0; i < 2 * size; i++)
        has_stray |= is_stray(text[i]);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(hex_value(text[2 * i]) << 4 | hex_value(text[2 * i + 1]));
    return has_stray;
}

static int hexdecode(lua_State *L)
{
    size_t length, at = 0;
    const uint8_t *text = (const uint8_t *)luaL_checklstring(L, 1, &length);
    size_t size = length / 2;
    luaL_Buffer out;
    uint8_t *bytes = (uint8_t *)luaL_buffinitsize(L, &out, size), has_stray = 0;
    for (; size - at >= STRIDE; at += STRIDE)
        has_stray |= read_hex(bytes + at, text + 2 * at, STRIDE);
    has_stray |= read_hex(bytes + at, text + 2 * at, size - at);
    if (has_stray || length % 2)
        return luaL_error(L, "Invalid hex text: it must be pairs of hex digits");
    luaL_pushresultsize(&out, size);
    return 1;
}

/* ---- Base64 */

#define BASE64_SPACE " \t\r\n"
#define NO_DIGIT 0xff

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/* Constant once the program has loaded. */
static char base64_pairs[64 * 64][2];
static uint8_t base64_values[256];

__attribute__((constructor)) static void fill_base64_tables(void)
{
    memset(base64_values, NO_DIGIT, sizeof base64_values);
    for (size_t i = 0; i < COUNT_OF(base64_pairs); i++) {
        base64_pairs[i][0] = base64_digits[i / 64];
        base64_pairs[i][1] = base64_digits[i % 64];
        base64_values[(uint8_t)base64_digits[i % 64]] = i % 64;
    }
}

static ALWAYS_INLINE char *write_base64_group(char *text, const uint8_t *bytes)
{
    unsigned bits = (unsigned)bytes[0] << 16 | (unsigned)bytes[1] << 8 | bytes[2];
    memcpy(text, base64_pairs[bits >> 12], 2);
    memcpy(text + 2, base64_pairs[bits & 0xfff], 2);
    return text + 4;
}

static int base64encode(lua_State *L)
{
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &size);
    size_t length = (size + 2) / 3 * 4, rest = size % 3;
    luaL_Buffer out;
    char *text = luaL_buffinitsize(L, &out, length);
    for (const uint8_t *end = bytes + size - rest; bytes < end; bytes += 3)
        text = write_base64_group(text, bytes);
    if (rest > 0) {
        write_base64_group(text, (uint8_t[3]){bytes[0], rest == 2 ? bytes[1] : 0});
        memset(text + rest + 1, '=', 3 - rest);
    }
    luaL_pushresultsize(&out, length);
    return 1;
}

/* Decodes groups of four digits for as long as they come, and returns their number. */
static size_t read_base64_groups(uint8_t *bytes, const uint8_t *text, size_t length)
{
    size_t count = 0;
    for (; count < length / 4; count++, text += 4, bytes += 3) {
        unsigned a = base64_values[text[0]], b = base64_values[text[1]];
        unsigned c = base64_values[text[2]], d = base64_values[text[3]];
        if ((a | b | c | d) == NO_DIGIT)
            break;
        unsigned bits = a << 18 | b << 12 | c << 6 | d;
        bytes[0] = (uint8_t)(bits >> 16);
        bytes[1] = (uint8_t)(bits >> 8);
        bytes[2] = (uint8_t)bits;
    }
    return count;
}

/* White space and missing padding are allowed. */
static int base64decode(lua_State *L)
{
    size_t length, size = 0, at = 0;
    const char *text = luaL_checklstring(L, 1, &length);
    luaL_Buffer out;
    uint8_t *bytes = (uint8_t *)luaL_buffinitsize(L, &out, length / 4 * 3 + 2);
    unsigned bits = 0, bit_count = 0;
    for (;; at++) {
        if (bit_count == 0) {
            size_t groups =
                read_base64_groups(bytes + size, (const uint8_t *)text + at, length - at);
            size += 3 * groups;
            at += 4 * groups;
        }
        unsigned value = base64_values[(uint8_t)text[at]];
        if (value != NO_DIGIT) {
            bits = bits << 6 | value;
            bit_count += 6;
        } else if (!text[at] || !strchr(BASE64_SPACE, text[at])) {
            break;
        }
        if (bit_count >= 8) {
            bit_count -= 8;
            bytes[size++] = (uint8_t)(bits >> bit_count);
        }
    }
    at += strspn(text + at, "=" BASE64_SPACE);
    if (at != length)
        return luaL_error(L, "Invalid base64 text at byte %I", (lua_Integer)at + 1);
    if (bit_count == 6)
        return luaL_error(L, "Invalid base64 text: it is cut short");
    luaL_pushresultsize(&out, size);
    return 1;
}

void crypt_add_text_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"hexencode", hexencode},
        {"hexdecode", hexdecode},
        {"base64encode", base64encode},
        {"base64decode", base64decode},
        {NULL, NULL},
    };
    luaL_setfuncs(L, functions, 0);
}
