/* skynet.http.frame: WebSocket frames (RFC 6455, section 5) to and from strings. */
#include "lualib/skynet/crypt.h"
#include "node/base/base.h"

#include <lauxlib.h>
#include <string.h>

enum {
    /* The first byte. */
    FINAL = 0x80,
    RESERVED_BITS = 0x70,
    OPCODE_BITS = 0x0f,
    CONTROL = 0x08,
    LAST_DATA_OPCODE = 2,
    LAST_CONTROL_OPCODE = 10,
    /* The second. */
    MASKED = 0x80,
    SIZE_BITS = 0x7f,
    SIZE_IN_2_BYTES = 126,
    SIZE_IN_8_BYTES = 127,

    MAX_CONTROL_PAYLOAD = 125,
    MASK_SIZE = 4,
    MAX_HEAD_SIZE = 14,

    CLOSE_PROTOCOL_ERROR = 1002,
    CLOSE_TOO_BIG = 1009,
};

static int refuse(lua_State *L, int close_code, const char *why)
{
    lua_pushboolean(L, false);
    lua_pushinteger(L, close_code);
    lua_pushstring(L, why);
    return 3;
}

static int need(lua_State *L, size_t missing)
{
    lua_pushnil(L);
    lua_pushinteger(L, (lua_Integer)missing);
    return 2;
}

static size_t size_field_width(unsigned code)
{
    return code == SIZE_IN_8_BYTES ? 8 : code == SIZE_IN_2_BYTES ? 2 : 0;
}

/* decode(data, at, limit): the next position, opcode, payload and whether the frame is final; or
 * nil and the least number of bytes missing; or false, a close code and why. */
static int decode(lua_State *L)
{
    size_t available;
    const char *data = luaL_checklstring(L, 1, &available);
    size_t offset = (size_t)luaL_checkinteger(L, 2) - 1;
    lua_Integer limit = luaL_checkinteger(L, 3);
    luaL_argcheck(L, offset <= available, 2, "out of range");
    luaL_argcheck(L, limit >= 0, 3, "negative");
    const unsigned char *head = (const unsigned char *)data + offset;
    available -= offset;
    if (available < 2)
        return need(L, 2 - available);

    int opcode = head[0] & OPCODE_BITS;
    bool control = opcode & CONTROL, final = head[0] & FINAL, masked = head[1] & MASKED;
    uint64_t size = head[1] & SIZE_BITS;
    if (head[0] & RESERVED_BITS || opcode > (control ? LAST_CONTROL_OPCODE : LAST_DATA_OPCODE))
        return refuse(L, CLOSE_PROTOCOL_ERROR, "a frame has a reserved bit or opcode");
    if (control && (!final || size > MAX_CONTROL_PAYLOAD))
        return refuse(L, CLOSE_PROTOCOL_ERROR, "a control frame is split or too long");

    size_t width = size_field_width(size), head_size = 2 + width + (masked ? MASK_SIZE : 0);
    if (available < 2 + width)
        return need(L, 2 + width - available);
    for (size_t i = 0; i < width; i++)
        size = (i ? size << 8 : 0) | head[2 + i];
    if (!control && size > (uint64_t)limit)
        return refuse(L, CLOSE_TOO_BIG, "payload_len is too large");
    if (available < head_size + size)
        return need(L, head_size + size - available);

    const char *payload = (const char *)head + head_size;
    lua_pushinteger(L, (lua_Integer)(offset + head_size + size) + 1);
    lua_pushinteger(L, opcode);
    if (masked) {
        luaL_Buffer out;
        crypt_xor(luaL_buffinitsize(L, &out, size), payload, size, payload - MASK_SIZE, MASK_SIZE);
        luaL_pushresultsize(&out, size);
    } else {
        lua_pushlstring(L, payload, size);
    }
    lua_pushboolean(L, final);
    return 4;
}

static char *write_big_endian(char *at, uint64_t number, size_t width)
{
    while (width-- > 0)
        *at++ = (char)(number >> width * 8);
    return at;
}

/* encode(opcode, payload, mask): one final frame, masked with a number, or at random for `true`. */
static int encode(lua_State *L)
{
    size_t size;
    lua_Integer opcode = luaL_checkinteger(L, 1);
    const char *payload = luaL_optlstring(L, 2, "", &size);
    bool masked = lua_toboolean(L, 3);
    uint32_t mask = 0;
    if (masked && lua_isboolean(L, 3))
        crypt_random(&mask, sizeof mask);
    else if (masked)
        mask = (uint32_t)luaL_checkinteger(L, 3);
    luaL_argcheck(L, !(opcode & CONTROL) || size <= MAX_CONTROL_PAYLOAD, 2, "over 125 bytes");

    unsigned code = size > UINT16_MAX ? SIZE_IN_8_BYTES : (unsigned)MIN_OF(size, SIZE_IN_2_BYTES);
    luaL_Buffer out;
    char *start = luaL_buffinitsize(L, &out, MAX_HEAD_SIZE + size), *at = start;
    *at++ = (char)(FINAL | opcode);
    *at++ = (char)(masked ? MASKED | code : code);
    at = write_big_endian(at, size, size_field_width(code));
    if (masked) {
        at = write_big_endian(at, mask, MASK_SIZE);
        crypt_xor(at, payload, size, at - MASK_SIZE, MASK_SIZE);
    } else {
        memcpy(at, payload, size);
    }
    luaL_pushresultsize(&out, (size_t)(at - start) + size);
    return 1;
}

int luaopen_skynet_http_frame(lua_State *L)
{
    static const luaL_Reg functions[] = {{"decode", decode}, {"encode", encode}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
