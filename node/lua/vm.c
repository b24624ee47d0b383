/* Lua states: their memory, their libraries, and calls into them from outside a fiber. */
#include "node/log/log.h"
#include "node/lua/blocks.h"
#include "node/lua/chunk.h"
#include "node/lua/code_cache.h"
#include "node/lua/image.h"
#include "node/lua/runtime.h"
#include "node/node.h"
#include "node/shared/view.h"

#include <lualib.h>
#include <malloc.h>
#include <sodium.h>

enum {
    SMALL_BLOCK_BYTES = 1024,
    FIRST_WARNING_BYTES = 32 << 20,
    FIRST_WARNING_FIBERS = 16384
};

/* Constant once the node has started. */
static struct image image;
static lua_Integer seed;

/* A state's first objects lie in one block with its vm: those of the image, and then as many as fit
 * in what the allocator has rounded that block up by. */
static inline bool is_built_in(const struct vm *vm, const void *block)
{
    return (uintptr_t)block - (uintptr_t)vm < vm->block_used;
}

/* Room in the block is not used twice, so it is for objects, which unlike arrays do not move. A
 * userdata may need more alignment than the block has. */
static inline bool fits_in_block(const struct vm *vm, size_t kind, size_t size)
{
    return block_padded(size) <= vm->block_size - vm->block_used && kind >= LUA_TSTRING &&
           kind != LUA_TUSERDATA;
}

static NEVER_INLINE void *allocate_with_care(struct vm *vm, void *block, size_t old_size,
                                             size_t new_size)
{
    size_t total = vm->memory_bytes + new_size - (block ? old_size : 0);
    if (UNLIKELY(total > vm->ceiling_bytes) && total > vm->memory_bytes)
        return NULL;
    void *moved;
    if (!block && fits_in_block(vm, old_size, new_size)) {
        moved = (char *)vm + vm->block_used;
        vm->block_used += block_padded(new_size);
    } else if (!block && old_size == LUA_TTHREAD) {
        moved = malloc(whole_lines(new_size));
    } else if (!block || !is_built_in(vm, block)) {
        moved = new_size > HUGE_BYTES ? huge_realloc(block, new_size) : realloc(block, new_size);
    } else if ((moved = malloc(new_size))) {
        memcpy(moved, block, MIN_OF(old_size, new_size));
    }
    if (LIKELY(moved))
        vm->memory_bytes = total;
    return moved;
}

/* With no block, `old_size` is the kind of object. The usual cases end in a tail call. A small
 * block is counted before it is made, which is wrong only when the process has no memory left. */
static void *allocate(void *user_data, void *block, size_t old_size, size_t new_size)
{
    struct vm *vm = user_data;
    if (new_size == 0) {
        if (UNLIKELY(is_built_in(vm, block))) {
            vm->memory_bytes -= old_size;
        } else if (block && !chunk_lent(block, old_size)) {
            vm->memory_bytes -= old_size;
            free_of_size(block, old_size);
        }
        return NULL;
    }
    if (block || new_size > SMALL_BLOCK_BYTES || vm->ceiling_bytes != SIZE_MAX ||
        old_size == LUA_TTHREAD || fits_in_block(vm, old_size, new_size))
        return allocate_with_care(vm, block, old_size, new_size);
    vm->memory_bytes += new_size;
    return malloc(new_size);
}

static int panic(lua_State *L)
{
    fprintf(stderr, "skyharbor: unprotected Lua error: %s\n", lua_tostring(L, -1));
    abort();
}

/* Lua gives a warning in pieces. Errors in finalizers come this way. */
static void log_lua_warning(void *user_data, const char *piece, int more_follow)
{
    static _Thread_local char text[512];
    size_t size = strlen(text);
    snprintf(text + size, sizeof text - size, "%s", piece);
    if (more_follow)
        return;
    if (text[0] != '@')
        log_warning(service_current(), "Lua warning: %s", text);
    text[0] = '\0';
}

static int exit_process(lua_State *L)
{
    if (lua_isboolean(L, 1))
        node_exit(lua_toboolean(L, 1) ? EXIT_SUCCESS : EXIT_FAILURE);
    node_exit((int)luaL_optinteger(L, 1, EXIT_SUCCESS));
}

/* Replaces the table on top with a copy that has this much room. */
static void copy_table(lua_State *L, int fields)
{
    lua_createtable(L, 0, fields);
    for (lua_pushnil(L); lua_next(L, -3);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
    lua_replace(L, -2);
}

/* Functions that some builds of Lua keep from 5.2. They would double the table in every state. */
static luaL_Reg old_math[] = {{"atan2"}, {"cosh"}, {"frexp"}, {"ldexp"},
                              {"log10"}, {"pow"},  {"sinh"},  {"tanh"}};

static int index_old_math(lua_State *L)
{
    for (size_t i = 0; i < COUNT_OF(old_math) && lua_type(L, 2) == LUA_TSTRING; i++) {
        if (old_math[i].func && strcmp(old_math[i].name, lua_tostring(L, 2)) == 0) {
            lua_pushcfunction(L, old_math[i].func);
            lua_pushvalue(L, -1);
            lua_setfield(L, 1, old_math[i].name);
            return 1;
        }
    }
    return 0;
}

static int open_lean_math(lua_State *L)
{
    luaopen_math(L);
    for (size_t i = 0; i < COUNT_OF(old_math); i++) {
        lua_getfield(L, -1, old_math[i].name);
        old_math[i].func = lua_tocfunction(L, -1);
        lua_pushnil(L);
        lua_setfield(L, -3, old_math[i].name);
        lua_pop(L, 1);
    }
    copy_table(L, 32);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, index_old_math);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    return 1;
}

static void prepare(lua_State *L)
{
    /* Each new thread starts with a copy of this. */
    *(struct fiber **)lua_getextraspace(L) = NULL;
    lua_atpanic(L, panic);
    lua_setwarnf(L, log_lua_warning, NULL);
    luaL_requiref(L, LUA_MATHLIBNAME, open_lean_math, 0);
    luaL_openlibs(L);
    shared_open_base(L);
    search_open(L);
    loader_set_paths(L);
    coroutines_open(L);
    lua_getglobal(L, "os");
    lua_pushcfunction(L, exit_process);
    lua_setfield(L, -2, "exit");
    lua_pushcfunction(L, builtin_find_library("skynet"));
    lua_call(L, 0, 0);
    lua_settop(L, 0);
    /* The main thread's stack keeps it. */
    lua_pushliteral(L, "lua");
    /* This also puts off the next collection until a small service has started. */
    lua_gc(L, LUA_GCCOLLECT);
    lua_gc(L, LUA_GCGEN, 0, 0);
}

void vm_configure(void)
{
    image_make(&image, prepare);
    randombytes_buf(&seed, sizeof seed);
}

/* Or every state would draw the same numbers. */
static void seed_random(lua_State *L)
{
    static _Atomic lua_Integer states;
    lua_getglobal(L, "math");
    lua_getfield(L, -1, "randomseed");
    lua_pushinteger(L, seed);
    lua_pushinteger(L, states++);
    lua_call(L, 2, 0);
    lua_pop(L, 1);
}

struct vm *vm_new(void)
{
    struct vm *vm = must_alloc(sizeof *vm + image.size);
    *vm = (struct vm){.L = image_copy(&image, (char *)(vm + 1)),
                      .memory_bytes = image.lua_bytes,
                      .block_used = sizeof *vm + image.size,
                      .block_size = malloc_usable_size(vm),
                      .ceiling_bytes = SIZE_MAX,
                      .warning_bytes = FIRST_WARNING_BYTES,
                      .fiber_warning_count = FIRST_WARNING_FIBERS};
    list_init(&vm->idle_fibers);
    lua_setallocf(vm->L, allocate, vm);
    vm->lua_protocol = lua_topointer(vm->L, 1);
    seed_random(vm->L);
    return vm;
}

void vm_free(struct vm *vm)
{
    lua_close(vm->L);
    for (struct list *link; (link = list_shift(&vm->idle_fibers));)
        free(CONTAINER_OF(link, struct fiber, link));
    code_cache_release_all(vm);
    free(vm);
}

NEVER_INLINE void vm_note_growth(struct host *host)
{
    struct vm *vm = host->vm;
    /* From this size on, a major collection would stop the service for tens of milliseconds. */
    if (vm->warning_bytes == FIRST_WARNING_BYTES)
        lua_gc(vm->L, LUA_GCINC, 0, 0, 0);
    vm->warning_bytes = vm->memory_bytes * 2;
    if (!vm->pool)
        log_warning(host->service, "Memory warning %.2f M", (double)vm->memory_bytes / (1 << 20));
}

static int to_text(lua_State *L)
{
    luaL_tolstring(L, 1, NULL);
    return 1;
}

char *vm_take_error(struct host *host, lua_State *from)
{
    lua_State *L = host->vm->L;
    lua_xmove(from, L, 1);
    if (lua_type(L, -1) != LUA_TSTRING) {
        lua_pushcfunction(L, to_text);
        lua_insert(L, -2);
        vm_enter(host, L);
        lua_pcall(L, 1, 1, 0);
        vm_leave(host);
        interrupt_end_unwinding(host->vm, L);
    }
    const char *text =
        lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "an error that is not text";
    char *cause = host->limit_bytes && strcmp(text, "not enough memory") == 0
                      ? must_format("%s: memlimit is %zu bytes", text, host->limit_bytes)
                      : must_strdup(text);
    lua_pop(L, 1);
    return cause;
}

static int log_with_traceback(lua_State *L)
{
    if (!current_host->has_exited) {
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
        log_error(current_host->service, "%s", lua_tostring(L, -1));
    }
    lua_settop(L, 1);
    return 1;
}

char *vm_protect(struct host *host, lua_CFunction function, void *argument, bool log)
{
    lua_State *L = host->vm->L;
    int top = lua_gettop(L);
    lua_pushcfunction(L, log_with_traceback);
    lua_pushcfunction(L, function);
    lua_pushlightuserdata(L, argument);
    vm_enter(host, L);
    int status = lua_pcall(L, 1, 0, log ? top + 1 : 0);
    vm_leave(host);
    interrupt_end_unwinding(host->vm, L);
    /* A hook left here would run in the neighbours' main chunks, and every new fiber inherit it. */
    if (host->vm->pool)
        lua_sethook(L, NULL, 0, 0);
    char *cause = status == LUA_OK ? NULL : vm_take_error(host, L);
    lua_settop(L, top);
    return cause;
}
