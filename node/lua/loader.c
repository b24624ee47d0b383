/* Finding a service's file and running it: by our own rules, or through the user's `lualoader`. */
#include "node/base/search_path.h"
#include "node/config/config.h"
#include "node/log/log.h"
#include "node/lua/code_cache.h"
#include "node/lua/runtime.h"

#include <lualib.h>
#include <stdio.h>

#define SPACES " \t\r\n"
#define BUILTIN_SERVICES CODE_BUILTIN_PREFIX "service/?.lua"

const struct config_key loader_config_keys[] = {
    {.name = "luaservice",
     .fallback = CONFIG_FOLDER "/?.lua;" CONFIG_FOLDER "/service/?.lua;./service/?.lua",
     .help = "Where Lua services are found."},
    {.name = "lua_path",
     .fallback = CONFIG_FOLDER "/?.lua;" CONFIG_FOLDER "/lualib/?.lua;"
                               "./lualib/?.lua;./lualib/?/init.lua",
     .help = "Where Lua modules are found."},
    {.name = "lua_cpath",
     .fallback = "./luaclib/?.so",
     .help = "Where C modules for Lua are found."},
    {.name = "lualoader",
     .help = "A Lua file that finds and runs services in place of the built-in loader."},
    {.name = "preload", .help = "A Lua file that every service runs before its own."},
    {0},
};

/* Constant once the node has started. */
static const char *service_path, *lua_path, *lua_cpath, *user_loader, *preload;
static bool loader_can_run_builtins;

/* One that gives `loadfile` what LUA_SERVICE leads to can be led to our own services. Any other
 * might find skynet's in their place. Both names are in a compiled loader too. */
static bool follows_service_path(FILE *loader)
{
    char text[64 * 1024];
    size_t size = fread(text, 1, sizeof text, loader);
    return memmem(text, size, "LUA_SERVICE", strlen("LUA_SERVICE")) &&
           memmem(text, size, "loadfile", strlen("loadfile"));
}

void loader_configure(void)
{
    service_path = config_text("luaservice");
    lua_path = config_text("lua_path");
    lua_cpath = config_text("lua_cpath");
    preload = config_text("preload");
    user_loader = config_text("lualoader");
    FILE *loader = user_loader ? fopen(user_loader, "re") : NULL;
    if (loader) {
        loader_can_run_builtins = follows_service_path(loader);
        fclose(loader);
    } else if (user_loader) {
        /* Most often it is skynet's own, in a tree that is no longer needed. */
        log_info(NULL, "there is no lualoader at %s; the built-in one is used", user_loader);
        user_loader = NULL;
    }
}

void loader_set_paths(lua_State *L)
{
    lua_getglobal(L, "package");
    lua_pushstring(L, lua_path);
    lua_setfield(L, -2, "path");
    lua_pushstring(L, lua_cpath ? lua_cpath : "");
    lua_setfield(L, -2, "cpath");
    lua_pop(L, 1);
}

static void set_global(lua_State *L, const char *name, const char *text)
{
    lua_pushstring(L, text);
    lua_setglobal(L, name);
}

static const char *skip_words(const char *text, int count)
{
    for (text += strspn(text, SPACES); count > 0; count--) {
        text += strcspn(text, SPACES);
        text += strspn(text, SPACES);
    }
    return text;
}

static int push_words(lua_State *L, const char *text)
{
    int count = 0;
    for (; *text; text = skip_words(text, 1), count++) {
        luaL_checkstack(L, 1, "too many arguments for a service");
        lua_pushlstring(L, text, strcspn(text, SPACES));
    }
    return count;
}

static int run_preload(lua_State *L)
{
    if (host_load_file(L, preload) != LUA_OK)
        return luaL_error(L, "preload: %s", lua_tostring(L, -1));
    lua_call(L, push_words(L, skip_words(current_host->service->launch_line, 1)), 0);
    return 0;
}

/* Runs the chunk on top of the stack. */
static void run_main(lua_State *L, struct host *host, bool is_builtin)
{
    set_global(L, "SERVICE_NAME", host->service->name);
    if (preload) {
        lua_pushcfunction(L, run_preload);
        /* It may count on what the user's loader does, which has been passed over. */
        if (!is_builtin || !user_loader)
            lua_call(L, 0, 0);
        else if (lua_pcall(L, 0, 0, 0) != LUA_OK)
            lua_pop(L, 1);
    }
    lua_call(L, push_words(L, skip_words(host->service->launch_line, 2)), 0);
}

/* A service that has a folder to itself, as in "?/main.lua", also requires from there. */
static void set_service_path(lua_State *L, const struct host *host,
                             const struct search_path *search)
{
    const char *slash = memrchr(search->pattern, '/', search->pattern_size);
    if (!slash)
        return;
    size_t folder_size = (size_t)(slash + 1 - search->pattern);
    const char *folder = lua_pushlstring(L, search->pattern, folder_size);
    if (!memchr(slash, '?', search->pattern_size - folder_size + 1)) {
        folder = luaL_gsub(L, folder, "?", host->service->name);
        slot_push(L, host, SLOT_PACKAGE);
        lua_pushfstring(L, "%s?.lua;%s", folder, lua_path);
        lua_setfield(L, -2, "path");
        lua_pop(L, 1);
    }
    lua_setglobal(L, "SERVICE_PATH");
}

/* Pushes the user's loader and its argument. */
static void push_user_loader(lua_State *L, const struct host *host, const char *services)
{
    set_global(L, "LUA_SERVICE", services);
    set_global(L, "LUA_PATH", lua_path);
    set_global(L, "LUA_CPATH", lua_cpath);
    set_global(L, "LUA_PRELOAD", preload);
    if (host_load_file(L, user_loader) != LUA_OK)
        luaL_error(L, "lualoader: %s", lua_tostring(L, -1));
    lua_pushstring(L, skip_words(host->service->launch_line, 1));
}

/* What a loader adds to every service is counted on in ours as well: some run the program's code,
 * and all get its debug commands. Returns false when the loader could not find the file. */
static bool run_builtin_with_user_loader(lua_State *L, const struct host *host)
{
    push_user_loader(L, host, BUILTIN_SERVICES);
    bool failed = lua_pcall(L, 1, 0, 0) != LUA_OK;
    if (failed && host->has_loaded_builtin)
        lua_error(L);
    if (!failed && !host->has_loaded_builtin)
        RAISE(L, "%s is built in, but %s ran another; it must loadfile what LUA_SERVICE leads to",
              host->service->name, user_loader);
    return !failed;
}

static bool find_on_path(lua_State *L, const char *name, struct search_path *search)
{
    for (search->rest = service_path; search_path_next(search, name);) {
        if (code_cache_can_read(L, search->file))
            return true;
    }
    return false;
}

static const struct builtin_file *find_builtin(const char *name)
{
    struct search_path search;
    search.rest = "service/?.lua";
    return search_path_next(&search, name) ? builtin_find_file(search.file) : NULL;
}

/* Every tree of skynet has a console, so only one that lies elsewhere is the program's. */
static bool is_in_skynet_tree(lua_State *L, const struct search_path *search)
{
    int top = lua_gettop(L);
    const char *pattern = lua_pushlstring(L, search->pattern, search->pattern_size);
    bool is_there = code_cache_can_read(L, luaL_gsub(L, pattern, "?", "cdummy"));
    lua_settop(L, top);
    return is_there;
}

static bool find_users(lua_State *L, const char *name, struct search_path *search)
{
    if (strcmp(name, "debug_console") == 0)
        return find_on_path(L, name, search) && !is_in_skynet_tree(L, search);
    bool is_fallback = strcmp(name, "gate") == 0 || strcmp(name, "console") == 0;
    return (is_fallback || !find_builtin(name)) && find_on_path(L, name, search);
}

bool loader_is_builtin(const char *name)
{
    return find_builtin(name) != NULL;
}

bool loader_is_private(const char *name)
{
    return strchr(name, '/') && strcmp(name, "test/agent") != 0 && find_builtin(name);
}

/* skynet's own would load, and then fail obscurely or start a second harbor. */
static void refuse_retired_service(lua_State *L, const char *name)
{
    if (strcmp(name, "cdummy") == 0 || strcmp(name, "cmaster") == 0 || strcmp(name, "cslave") == 0)
        RAISE(L, "skyharbor has no %s; a bootstrap of your own must launch 'snlua bootstrap'",
              name);
}

static void open_own_environment(lua_State *L, struct host *host)
{
    lua_pushglobaltable(L);
    slot_set(L, host, SLOT_GLOBALS);
    lua_getglobal(L, "package");
    slot_set(L, host, SLOT_PACKAGE);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    slot_set(L, host, SLOT_LOADED);
    /* Where C modules that were written for skynet look for it. */
    lua_pushlightuserdata(L, host->service);
    lua_setfield(L, LUA_REGISTRYINDEX, "skynet_context");
}

int loader_run(lua_State *L)
{
    struct host *host = current_host;
    const char *name = host->service->name;
    if (host->vm->pool)
        pool_open_environment(L, host);
    else
        open_own_environment(L, host);
    refuse_retired_service(L, name);

    struct search_path search;
    const struct builtin_file *builtin = find_builtin(name);
    bool is_users = find_users(L, name, &search);
    if (loader_is_private(name)) {
        code_cache_load_builtin(L, builtin);
        lua_call(L, push_words(L, skip_words(host->service->launch_line, 2)), 0);
    } else if (builtin && !is_users) {
        if (loader_can_run_builtins && run_builtin_with_user_loader(L, host))
            return 0;
        code_cache_load_builtin(L, builtin);
        run_main(L, host, true);
    } else if (user_loader) {
        push_user_loader(L, host, service_path);
        lua_call(L, 1, 0);
    } else if (is_users) {
        set_service_path(L, host, &search);
        if (host_load_file(L, search.file) != LUA_OK)
            return lua_error(L);
        run_main(L, host, false);
    } else {
        return RAISE(L, "no service '%s' on luaservice (%s)", name, service_path);
    }
    return 0;
}
