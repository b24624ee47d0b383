/* What commands and tests need of the system and the node, and Lua's own library lacks. These
 * functions block, and raise when they fail. */
#include "node/base/clock.h"
#include "node/builtin.h"
#include "node/log/queue.h"
#include "node/node.h"
#include "node/sched/scheduler.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <lauxlib.h>
#include <limits.h>
#include <sodium.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>
#include <uv.h>

#define LOG_DRAIN_NS NS_PER_S

static int raise_errno(lua_State *L, const char *action, const char *path)
{
    return luaL_error(L, "cannot %s %s: %s", action, path, strerror(errno));
}

static int kind(lua_State *L)
{
    struct stat facts;
    const char *path = luaL_checkstring(L, 1);
    if (stat(path, &facts) < 0)
        return 0;
    lua_pushstring(L, S_ISDIR(facts.st_mode) ? "folder" : "file");
    lua_pushboolean(L, access(path, X_OK) == 0);
    return 2;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int list(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct dirent **entries;
    int count = scandir(path, &entries, is_child, alphasort);
    if (count < 0)
        return raise_errno(L, "list", path);
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, entries[i]->d_name);
        lua_rawseti(L, -2, i + 1);
        free(entries[i]);
    }
    free(entries);
    return 1;
}

static int make_folder(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    return mkdir(path, 0777) < 0 && errno != EEXIST ? raise_errno(L, "make the folder", path) : 0;
}

static int make_unique_folder(lua_State *L)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%sXXXXXX", luaL_checkstring(L, 1));
    if (!mkdtemp(path))
        return raise_errno(L, "make the folder", path);
    lua_pushstring(L, path);
    return 1;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    return remove(path);
}

static int remove_tree(lua_State *L)
{
    int flags = FTW_DEPTH | FTW_PHYS | FTW_MOUNT;
    lua_pushboolean(L, nftw(luaL_checkstring(L, 1), remove_entry, 16, flags) == 0);
    return 1;
}

static int absolute(lua_State *L)
{
    char resolved[PATH_MAX];
    const char *path = luaL_checkstring(L, 1);
    if (!realpath(path, resolved))
        return raise_errno(L, "find", path);
    lua_pushstring(L, resolved);
    return 1;
}

static int environment(lua_State *L)
{
    lua_newtable(L);
    for (char **entry = environ; *entry; entry++) {
        size_t name_size = strcspn(*entry, "=");
        lua_pushlstring(L, *entry, name_size);
        lua_pushstring(L, *entry + name_size + ((*entry)[name_size] == '='));
        lua_rawset(L, -3);
    }
    return 1;
}

/* The socket stays bound and never listens. So the kernel gives its port to nobody else, and yet a
 * server that sets SO_REUSEADDR, as servers do, can listen there. */
static int reserve_port(lua_State *L)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(holder, (struct sockaddr *)&address, size) < 0 ||
        getsockname(holder, (struct sockaddr *)&address, &size) < 0)
        return raise_errno(L, "reserve", "a port");
    lua_pushinteger(L, ntohs(address.sin_port));
    return 1;
}

static int random_hex(lua_State *L)
{
    unsigned char bytes[32];
    char hex[2 * sizeof bytes + 1];
    randombytes_buf(bytes, sizeof bytes);
    lua_pushstring(L, sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes));
    return 1;
}

static int real_clock(lua_State *L)
{
    lua_pushnumber(L, (double)clock_now_ns() / NS_PER_S);
    return 1;
}

static int use_real_time(lua_State *L)
{
    scheduler_set_virtual_time(false);
    return 0;
}

static int drain_log(lua_State *L)
{
    log_queue_drain(clock_now_ns() + LOG_DRAIN_NS);
    return 0;
}

static int built_in_files(lua_State *L)
{
    size_t size;
    const char *folder = luaL_checklstring(L, 1, &size);
    lua_newtable(L);
    for (const struct builtin_file *file = builtin_files; file->path; file++) {
        if (strncmp(file->path, folder, size) == 0) {
            lua_pushlstring(L, file->bytes, (size_t)(file->end - file->bytes));
            lua_setfield(L, -2, file->path + size);
        }
    }
    return 1;
}

static int is_built_in_library(lua_State *L)
{
    lua_pushboolean(L, builtin_find_library(luaL_checkstring(L, 1)) != NULL);
    return 1;
}

static struct termios usual_terminal;
static _Atomic bool has_changed_terminal;

static void restore_terminal(void)
{
    if (has_changed_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &usual_terminal);
}

static int read_keys_singly(lua_State *L)
{
    if (!has_changed_terminal && tcgetattr(STDIN_FILENO, &usual_terminal) == 0) {
        struct termios single = usual_terminal;
        single.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        has_changed_terminal = true;
        tcsetattr(STDIN_FILENO, TCSANOW, &single);
    }
    lua_pushboolean(L, has_changed_terminal);
    return 1;
}

static void end_by_signal(int number)
{
    restore_terminal();
    _exit(128 + number);
}

static int end_on_signals(lua_State *L)
{
    node_trap_signals(end_by_signal);
    return 0;
}

static int exit_node(lua_State *L)
{
    restore_terminal();
    node_abort((int)luaL_checkinteger(L, 1));
    return 0;
}

int luaopen_skynet_toolkit_system(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"kind", kind},
        {"list", list},
        {"make_folder", make_folder},
        {"make_unique_folder", make_unique_folder},
        {"remove_tree", remove_tree},
        {"absolute", absolute},
        {"environment", environment},
        {"reserve_port", reserve_port},
        {"random_hex", random_hex},
        {"clock", real_clock},
        {"use_real_time", use_real_time},
        {"drain_log", drain_log},
        {"built_in_files", built_in_files},
        {"is_built_in_library", is_built_in_library},
        {"read_keys_singly", read_keys_singly},
        {"end_on_signals", end_on_signals},
        {"exit", exit_node},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    char path[PATH_MAX];
    size_t size = sizeof path;
    lua_pushstring(L, uv_exepath(path, &size) == 0 ? path : "skyharbor");
    lua_setfield(L, -2, "executable");
    lua_pushinteger(L, uv_available_parallelism());
    lua_setfield(L, -2, "cpus");
    lua_pushboolean(L, isatty(STDOUT_FILENO));
    lua_setfield(L, -2, "on_terminal");
    return 1;
}
