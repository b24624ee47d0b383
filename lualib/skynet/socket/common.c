#include "lualib/skynet/socket/common.h"

#include "node/base/clock.h"

#include <limits.h>

int check_socket_id(lua_State *L, int index)
{
    lua_Integer id = luaL_checkinteger(L, index);
    return id > 0 && id <= INT_MAX ? (int)id : 0;
}

size_t check_byte_count(lua_State *L, int index)
{
    lua_Integer count = luaL_checkinteger(L, index);
    luaL_argcheck(L, count >= 0, index, "a size cannot be negative");
    return (size_t)count;
}

void check_endpoint(lua_State *L, int index, struct endpoint *endpoint)
{
    struct error err;
    size_t size;
    const char *host = luaL_checklstring(L, index, &size);
    luaL_argcheck(L, strlen(host) == size, index, "the address contains a zero byte");
    if (lua_isnoneornil(L, index + 1)
            ? endpoint_parse(endpoint, host, &err)
            : endpoint_set(endpoint, host, luaL_checkinteger(L, index + 1), &err))
        luaL_error(L, "Invalid address: %s", err.text);
}

int check_backlog(lua_State *L, int index)
{
    lua_Integer backlog = luaL_optinteger(L, index, 0);
    return backlog > 0 && backlog <= INT_MAX ? (int)backlog : 0;
}

int push_socket_id(lua_State *L, int id, const struct error *err)
{
    if (id < 0)
        return luaL_error(L, "%s", err->text);
    lua_pushinteger(L, id);
    return 1;
}

struct payload {
    const void *bytes;
    size_t size;
    void *block; /* to be freed after the write */
};

static void push_joined(lua_State *L, int list)
{
    luaL_Buffer joined;
    luaL_buffinit(L, &joined);
    for (lua_Integer i = 1; lua_geti(L, list, i) != LUA_TNIL; i++) {
        if (!lua_isstring(L, -1))
            luaL_argerror(L, list, lua_pushfstring(L, "item %I is not a string", i));
        luaL_addvalue(&joined);
    }
    lua_pop(L, 1);
    luaL_pushresult(&joined);
}

static struct payload check_payload(lua_State *L, int index)
{
    struct payload payload = {0};
    switch (lua_type(L, index)) {
    case LUA_TLIGHTUSERDATA:
        payload.bytes = payload.block = lua_touserdata(L, index);
        payload.size = check_byte_count(L, index + 1);
        luaL_argcheck(L, payload.bytes || payload.size == 0, index, "the pointer is null");
        break;
    case LUA_TUSERDATA:
        payload.bytes = lua_touserdata(L, index);
        payload.size = luaL_opt(L, check_byte_count, index + 1, lua_rawlen(L, index));
        luaL_argcheck(L, payload.size <= lua_rawlen(L, index), index + 1, "over the data's size");
        break;
    case LUA_TTABLE:
        push_joined(L, index);
        payload.bytes = lua_tolstring(L, -1, &payload.size);
        break;
    default:
        payload.bytes = luaL_checklstring(L, index, &payload.size);
    }
    return payload;
}

static int write_with(lua_State *L, enum socket_priority priority)
{
    int id = check_socket_id(L, 1);
    struct payload payload = check_payload(L, 2);
    lua_pushboolean(L, socket_send(id, payload.bytes, payload.size, priority));
    free(payload.block);
    return 1;
}

int lua_socket_write(lua_State *L)
{
    return write_with(L, SOCKET_URGENT);
}

int lua_socket_lwrite(lua_State *L)
{
    return write_with(L, SOCKET_BULK);
}

static void check_packed_address(lua_State *L, int index, union ip_address *address)
{
    size_t size;
    const char *packed = luaL_checklstring(L, index, &size);
    luaL_argcheck(L, packed_address_read(packed, size, address), index,
                  "not the address that came with a datagram");
}

int lua_socket_sendto(lua_State *L)
{
    union ip_address peer;
    int id = check_socket_id(L, 1);
    check_packed_address(L, 2, &peer);
    struct payload payload = check_payload(L, 3);
    lua_pushboolean(L, socket_send_to(id, &peer, payload.bytes, payload.size));
    free(payload.block);
    return 1;
}

int lua_socket_unsent(lua_State *L)
{
    uint64_t received, unsent;
    lua_pushnil(L);
    if (socket_count(check_socket_id(L, 1), &received, &unsent))
        lua_pushinteger(L, (lua_Integer)unsent);
    return 1;
}

int lua_socket_received(lua_State *L)
{
    uint64_t received, unsent;
    lua_pushnil(L);
    if (socket_count(check_socket_id(L, 1), &received, &unsent))
        lua_pushinteger(L, (lua_Integer)received);
    return 1;
}

int lua_socket_sendlimit(lua_State *L)
{
    socket_set_send_limit(check_socket_id(L, 1), check_byte_count(L, 2));
    return 0;
}

int lua_socket_udp_address(lua_State *L)
{
    union ip_address address;
    char text[IP_TEXT_CAPACITY];
    check_packed_address(L, 1, &address);
    lua_pushstring(L, ip_host_text(&address, text));
    lua_pushinteger(L, ip_port(&address));
    return 2;
}

int lua_socket_header(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    luaL_argcheck(L, size >= 1 && size <= 4, 1, "a header has 1 to 4 bytes");
    lua_Integer value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)bytes[i];
    lua_pushinteger(L, value);
    return 1;
}

static void set_integer(lua_State *L, const char *key, uint64_t value)
{
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

static void push_report(lua_State *L, const struct socket_report *report)
{
    static const char *const kinds[] = {"LISTEN", "TCP", "UDP", "BIND"};
    bool is_listener = report->kind == SOCKET_LISTENER;
    lua_createtable(L, 0, is_listener ? 6 : 11);
    lua_pushstring(L, report->closing ? "CLOSING" : kinds[report->kind]);
    lua_setfield(L, -2, "type");
    set_integer(L, "id", (uint64_t)report->id);
    set_integer(L, "address", report->owner);
    set_integer(L, is_listener ? "accept" : "read", report->received);
    set_integer(L, "rtime", MIN_OF(report->received_ns / NS_PER_CS, clock_program_cs()));
    if (report->address.any.sa_family) {
        char text[IP_TEXT_CAPACITY];
        lua_pushstring(L, ip_text(&report->address, text));
        lua_setfield(L, -2, is_listener ? "sock" : "peer");
    }
    if (is_listener)
        return;
    set_integer(L, "write", report->sent);
    set_integer(L, "wbuffer", report->unsent);
    set_integer(L, "wtime", MIN_OF(report->sent_ns / NS_PER_CS, clock_program_cs()));
    lua_pushboolean(L, report->reading);
    lua_setfield(L, -2, "reading");
    lua_pushboolean(L, report->writing);
    lua_setfield(L, -2, "writing");
}

static int by_id(const void *a, const void *b)
{
    return ((const struct socket_report *)a)->id - ((const struct socket_report *)b)->id;
}

static int push_reports(lua_State *L)
{
    const struct buffer *buffer = lua_touserdata(L, 1);
    struct socket_report *reports = (struct socket_report *)buffer->bytes;
    size_t count = buffer->size / sizeof *reports;
    if (count > 0)
        qsort(reports, count, sizeof *reports, by_id);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_report(L, &reports[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

int lua_socket_netstat(lua_State *L)
{
    struct buffer reports = {0};
    sockets_report(&reports);
    lua_pushcfunction(L, push_reports);
    lua_pushlightuserdata(L, &reports);
    int status = lua_pcall(L, 1, 1, 0);
    buffer_free(&reports);
    return status == LUA_OK ? 1 : lua_error(L);
}
