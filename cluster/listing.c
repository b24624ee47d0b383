#include "cluster/listing.h"

#include "node/config/config.h"
#include "node/config/language.h"
#include "node/config/spelling.h"
#include "node/log/log.h"
#include "node/socket/endpoint.h"

#include <lauxlib.h>
#include <string.h>

#define NOWAITING "__nowaiting"

const struct config_key cluster_config_keys[] = {
    {
        .name = "cluster",
        .kind = CONFIG_TEXT,
        .help = "The file that lists the nodes of skynet.cluster, as name = \"host:port\".",
    },
    {0},
};

int listing_check_name(const char *name, size_t size, struct error *err)
{
    if (size == 0 || size > CLUSTER_NAME_MAX || strlen(name) != size)
        return fail(err, "a node's name must have 1 to %d bytes, none of them zero",
                    CLUSTER_NAME_MAX);
    return 0;
}

static void free_node(struct listed_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        free(node->addresses[i]);
    free((void *)node->addresses);
    free(node->name);
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free_node(&listing->nodes[i]);
    free(listing->nodes);
    *listing = (struct listing){0};
}

/* Reads the value at the top. */
static int read_address(struct listed_node *node, lua_State *L, struct error *err)
{
    if (lua_type(L, -1) != LUA_TSTRING)
        return fail(err,
                    "node %s has a %s for an address; write \"host:port\", a list of those, "
                    "or false%s",
                    node->name, luaL_typename(L, -1),
                    spelling_distance(node->name, NOWAITING) <= 3 ? ". Is it " NOWAITING "?" : "");
    struct endpoint endpoint;
    struct error cause;
    if (endpoint_parse(&endpoint, lua_tostring(L, -1), &cause) < 0)
        return fail(err, "node %s: %s", node->name, cause.text);

    char text[ENDPOINT_TEXT_CAPACITY];
    endpoint_text(&endpoint, text);
    for (size_t i = 0; i < node->count; i++) {
        if (strcmp(node->addresses[i], text) == 0)
            return fail(err, "node %s lists %s twice", node->name, text);
    }
    node->addresses[node->count++] = must_strdup(text);
    return 0;
}

/* Reads the value at the top. */
static int read_addresses(struct listed_node *node, lua_State *L, struct error *err)
{
    if (lua_isboolean(L, -1) && !lua_toboolean(L, -1))
        return 0;
    size_t count = lua_istable(L, -1) ? lua_rawlen(L, -1) : 1;
    if (count == 0 || count > CLUSTER_ADDRESSES_MAX)
        return fail(err, "node %s must list 1 to %d addresses, or be false", node->name,
                    CLUSTER_ADDRESSES_MAX);
    node->addresses = (char **)must_alloc(count * sizeof *node->addresses);
    if (!lua_istable(L, -1))
        return read_address(node, L, err);
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, -1, (lua_Integer)i);
        if (read_address(node, L, err) < 0)
            return -1;
        lua_pop(L, 1);
    }
    return 0;
}

/* Reads the value at the top. */
static void read_option(struct listing *listing, const char *name, lua_State *L)
{
    if (strcmp(name, NOWAITING) == 0) {
        listing->sets_nowaiting = true;
        listing->nowaiting = lua_toboolean(L, -1);
    } else {
        log_warning(NULL, "the cluster option %s is ignored; %s " NOWAITING "%s", name,
                    spelling_distance(name, NOWAITING) <= 3 ? "did you mean" : "the only one is",
                    spelling_distance(name, NOWAITING) <= 3 ? "?" : "");
    }
}

/* Reads the key and value at the top. A `file` is a program, whose other strings, such as a host
 * that several addresses are built from, are passed over. */
static int read_entry(struct listing *listing, lua_State *L, const char *file, struct error *err)
{
    if (lua_type(L, -2) != LUA_TSTRING)
        return fail(err, "a node's name must be a string, not a %s", luaL_typename(L, -2));
    size_t size;
    const char *name = lua_tolstring(L, -2, &size);
    if (strncmp(name, "__", 2) == 0) {
        read_option(listing, name, L);
        return 0;
    }
    if (listing_check_name(name, size, err) < 0)
        return -1;

    bool is_text = lua_type(L, -1) == LUA_TSTRING;
    struct listed_node node = {.name = must_strdup(name)};
    if (read_addresses(&node, L, err) == 0) {
        listing->nodes[listing->count++] = node;
        return 0;
    }
    free_node(&node);
    if (!file || !is_text)
        return -1;
    log_warning(NULL, "%s: %s; it stays unlisted", file, err->text);
    return 0;
}

static int read_entries(struct listing *listing, lua_State *L, int index, const char *file,
                        struct error *err)
{
    int top = lua_gettop(L), status = 0;
    size_t entries = 1;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        entries++;
    listing->nodes = must_alloc(entries * sizeof *listing->nodes);
    for (lua_pushnil(L); status == 0 && lua_next(L, index); lua_pop(L, 1))
        status = read_entry(listing, L, file, err);
    lua_settop(L, top);
    return status;
}

int listing_read_table(struct listing *listing, lua_State *L, int index, struct error *err)
{
    return read_entries(listing, L, lua_absindex(L, index), NULL, err);
}

int listing_read_file(struct listing *listing, struct error *err)
{
    const char *file = config_text("cluster");
    if (!file)
        return 0;
    lua_State *L = luaL_newstate();
    if (!L)
        out_of_memory(0);
    struct error cause;
    int status = 0;
    if (config_read_table(L, file, &cause) < 0)
        status = fail(err, "cannot load the cluster file: %s", cause.text);
    else if (read_entries(listing, L, lua_gettop(L), file, &cause) < 0)
        status = fail(err, "%s: %s", file, cause.text);
    lua_close(L);
    return status;
}
