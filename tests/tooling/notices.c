/* Stands in for systemd: require("notices")(path) gives a function that returns what has come. */
#include <lauxlib.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static int receive(lua_State *L)
{
    luaL_Buffer notices;
    luaL_buffinit(L, &notices);
    int receiver = (int)lua_tointeger(L, lua_upvalueindex(1));
    char text[256];
    for (ssize_t size; (size = recv(receiver, text, sizeof text, MSG_DONTWAIT)) > 0;) {
        luaL_addlstring(&notices, text, (size_t)size);
        luaL_addchar(&notices, '\n');
    }
    luaL_pushresult(&notices);
    return 1;
}

static int listen_at(lua_State *L)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", luaL_checkstring(L, 1));
    int receiver = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (bind(receiver, (struct sockaddr *)&address, sizeof address) < 0)
        return luaL_error(L, "cannot bind %s", address.sun_path);
    lua_pushinteger(L, receiver);
    lua_pushcclosure(L, receive, 1);
    return 1;
}

int luaopen_notices(lua_State *L)
{
    lua_pushcfunction(L, listen_at);
    return 1;
}
