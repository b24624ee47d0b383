/* Configs other than the node's own, and the keys that the runtime declares. */
#include "cluster/listing.h"
#include "harbor/link/secret.h"
#include "node/config/config.h"
#include "node/config/language.h"
#include "node/config/settings.h"

#include <lauxlib.h>

#define MOST_OVERRIDES 256

struct collector {
    struct settings_reporter reporter;
    lua_State *L; /* with the list of problems on top */
};

static void set_text(lua_State *L, const char *field, const char *text)
{
    lua_pushstring(L, text);
    lua_setfield(L, -2, field);
}

static void append(lua_State *L)
{
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void collect(struct settings_reporter *reporter, bool is_error, const char *text)
{
    lua_State *L = CONTAINER_OF(reporter, struct collector, reporter)->L;
    lua_newtable(L);
    set_text(L, "level", is_error ? "error" : "warning");
    set_text(L, "text", text);
    append(L);
}

static int read_config(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1), *overrides[MOST_OVERRIDES + 1] = {0};
    luaL_argcheck(L, lua_gettop(L) - 1 <= MOST_OVERRIDES, 2, "too many settings");
    for (int i = 2; i <= lua_gettop(L); i++)
        overrides[i - 2] = luaL_checkstring(L, i);

    struct settings settings = {0};
    struct collector collector = {{collect}, L};
    lua_newtable(L);
    lua_newtable(L);
    bool good = settings_read(&settings, path, overrides, &collector.reporter) == 0;
    lua_setfield(L, -2, "problems");
    lua_pushboolean(L, good);
    lua_setfield(L, -2, "good");
    set_text(L, "path", path);
    set_text(L, "folder", settings.folder);
    for (int origins = 0; origins < 2; origins++) {
        lua_newtable(L);
        MAP_EACH (entry, &settings.by_name) {
            const struct setting *setting = entry->value;
            set_text(L, entry->key->bytes, origins ? setting->origin : setting->value);
        }
        lua_setfield(L, -2, origins ? "origins" : "values");
    }
    settings_free(&settings);
    return 1;
}

static int read_table(lua_State *L)
{
    struct error err;
    if (config_read_table(L, luaL_checkstring(L, 1), &err) == 0)
        return 1;
    lua_pushnil(L);
    lua_pushstring(L, err.text);
    return 2;
}

static int find_listing_problem(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct listing listing = {0};
    struct error err;
    bool good = listing_read_table(&listing, L, 1, &err) == 0;
    listing_free(&listing);
    lua_pushstring(L, good ? NULL : err.text);
    return 1;
}

static int read_secrets(lua_State *L)
{
    size_t size;
    const char *text = luaL_optlstring(L, 1, NULL, &size);
    struct link_secrets secrets;
    struct error err;
    if ((text ? secret_parse(text, size, &secrets, &err)
              : secret_read_file(luaL_checkstring(L, 2), &secrets, &err)) < 0) {
        lua_pushnil(L);
        lua_pushstring(L, err.text);
        return 2;
    }
    lua_newtable(L);
    for (unsigned i = 0; i < secrets.count; i++) {
        lua_pushlstring(L, (const char *)secrets.keys[i], sizeof secrets.keys[i]);
        append(L);
    }
    return 1;
}

static int list_keys(lua_State *L)
{
    static const char *const kinds[] = {
        [CONFIG_TEXT] = "text",       [CONFIG_INTEGER] = "integer", [CONFIG_BOOLEAN] = "boolean",
        [CONFIG_SECONDS] = "seconds", [CONFIG_BYTES] = "bytes",     [CONFIG_ADDRESS] = "address"};
    lua_newtable(L);
    CONFIG_EACH_KEY (key) {
        lua_newtable(L);
        set_text(L, "name", key->name);
        set_text(L, "kind", kinds[key->kind]);
        set_text(L, "default", key->fallback);
        set_text(L, "help", key->help);
        append(L);
    }
    return 1;
}

int luaopen_skynet_toolkit_inspect(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"config", read_config},   {"table", read_table}, {"listing_problem", find_listing_problem},
        {"secrets", read_secrets}, {"keys", list_keys},   {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
