/* The cache holds a chunk for each file, which a state of its own loads.
 *
 * Services in a pool share a file's prototypes but not its upvalues, and Lua has no call for that.
 * So for them the text is compiled inside a maker, a function that takes the globals and returns
 * a fresh closure of the file. Each state loads the maker once. */
#include "node/lua/code_cache.h"

#include "node/lua/code.h"
#include "node/lua/runtime.h"

#include <pthread.h>
#include <unistd.h>

/* On the file's first line, so that every line keeps its number. */
#define MAKER_OPENING "local _ENV = ...; return function(...) "
#define MAKER_CLOSING "\nend"
#define MAKERS "skyharbor.makers"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map codes_by_path;
static lua_Integer last_version;

void code_release(struct code *code)
{
    if (--code->references > 0)
        return;
    free(code->path);
    buffer_free(&code->text);
    chunk_free(&code->chunk);
    chunk_free(&code->maker);
    free(code);
}

struct code *code_find(const char *path)
{
    pthread_mutex_lock(&lock);
    struct code *code = map_get_text(&codes_by_path, path, strlen(path));
    if (code)
        code->references++;
    pthread_mutex_unlock(&lock);
    return code;
}

/* Returns what the cache has for the path now, which another thread may have put there first. */
static struct code *keep(const char *path, struct code *compiled)
{
    pthread_mutex_lock(&lock);
    struct code *code = map_get_text(&codes_by_path, path, strlen(path));
    if (!code) {
        code = compiled;
        code->version = ++last_version;
        map_put_text(&codes_by_path, path, strlen(path), code);
    }
    code->references++;
    pthread_mutex_unlock(&lock);
    if (code != compiled)
        code_release(compiled);
    return code;
}

void code_cache_forget(const char *path)
{
    pthread_mutex_lock(&lock);
    if (path) {
        struct code *code = map_remove_text(&codes_by_path, path, strlen(path));
        if (code)
            code_release(code);
    } else {
        MAP_EACH (entry, &codes_by_path)
            code_release(entry->value);
        map_free(&codes_by_path);
    }
    pthread_mutex_unlock(&lock);
}

void code_cache_release_all(struct vm *vm)
{
    MAP_EACH (entry, &vm->codes)
        code_release(entry->value);
    map_free(&vm->codes);
}

/* ---- Compiling */

/* What Lua passes over at the start of a file: a byte order mark, and a line that starts with #. */
static size_t preamble_size(const char *text, size_t size)
{
    size_t at = size >= 3 && memcmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    if (at == size || text[at] != '#')
        return at;
    const char *line_end = memchr(text, '\n', size);
    at = line_end ? (size_t)(line_end - text) : size;
    return at + 1 < size && text[at + 1] == LUA_SIGNATURE[0] ? at + 1 : at;
}

static bool is_builtin(const char *path)
{
    return strncmp(path, CODE_BUILTIN_PREFIX, strlen(CODE_BUILTIN_PREFIX)) == 0;
}

/* NULL means a mistake in the text. The caller has Lua load it again for the words, since raising
 * here would leak. */
static struct code *compile(const char *text, size_t size, const char *path)
{
    size_t skipped = preamble_size(text, size);
    text += skipped;
    size -= skipped;
    char *name = must_format("@%s", path);
    struct code *code = must_zalloc(sizeof *code);
    code->references = 1;
    code->was_binary = size > 0 && text[0] == LUA_SIGNATURE[0];
    code->path = must_strdup(path);
    for (const char *letter = path; *letter; letter++)
        code->path_hash = code->path_hash * 31 + (unsigned char)*letter;
    if (!code->was_binary && !is_builtin(path))
        buffer_append(&code->text, text, size);
    bool is_compiled = chunk_compile(&code->chunk, text, size, name);
    if (is_compiled && !code->was_binary && pools_exist()) {
        struct buffer wrapped = {0};
        buffer_append(&wrapped, MAKER_OPENING, strlen(MAKER_OPENING));
        buffer_append(&wrapped, text, size);
        buffer_append(&wrapped, MAKER_CLOSING, strlen(MAKER_CLOSING));
        /* A file at the very limit of nesting fails here, and is then loaded for each service. */
        chunk_compile(&code->maker, wrapped.bytes, wrapped.size, name);
        buffer_free(&wrapped);
    }
    free(name);
    if (is_compiled)
        return keep(path, code);
    code_release(code);
    return NULL;
}

/* Raises for a mistake in the text. */
static struct code *compile_or_raise(lua_State *L, const char *text, size_t size, const char *path)
{
    struct code *code = compile(text, size, path);
    if (!code) {
        size_t skipped = preamble_size(text, size);
        luaL_loadbuffer(L, text + skipped, size - skipped, lua_pushfstring(L, "@%s", path));
        lua_error(L);
    }
    return code;
}

/* NULL also when it cannot be read. */
static struct code *compile_file(const char *path)
{
    struct buffer text = {0};
    FILE *file = fopen(path, "rbe");
    for (size_t got = 1; file && got > 0; text.size += got)
        got = fread(buffer_reserve(&text, BUFSIZ), 1, BUFSIZ, file);
    struct code *code = file && !ferror(file) ? compile(text.bytes, text.size, path) : NULL;
    if (file)
        fclose(file);
    buffer_free(&text);
    return code;
}

/* ---- Loading */

/* What a state uses in place is kept until it closes. So that is only its first version of a file,
 * or one that reloads again and again would keep them all. */
static int load_chunk(lua_State *L, struct vm *vm, struct code *code, const struct chunk *chunk)
{
    const struct code *first = map_get(&vm->codes, code->path_hash);
    if (!first) {
        map_put(&vm->codes, code->path_hash, code);
        code->references++;
    }
    return chunk_load(chunk, L, !first || first == code);
}

static int load_own_copy(lua_State *L, struct host *host, struct code *code)
{
    struct vm *vm = host->vm;
    size_t before_bytes = vm->memory_bytes;
    int status = load_chunk(L, vm, code, &code->chunk);
    if (vm->memory_bytes > before_bytes && !vm->pool)
        loaded_count_copy(host, vm->memory_bytes - before_bytes);
    return status;
}

/* For a protected call, with the code as a light userdata. The state keeps one maker for
 * each path, under the path, and its version under the maker. */
static int make_closure(lua_State *L)
{
    enum {
        MAKERS_AT = 2,
        MAKER
    };
    struct code *code = lua_touserdata(L, 1);
    const char *path = code->path;
    luaL_getsubtable(L, LUA_REGISTRYINDEX, MAKERS);
    lua_getfield(L, MAKERS_AT, path);
    lua_pushvalue(L, MAKER);
    lua_rawget(L, MAKERS_AT);
    if (lua_tointeger(L, -1) != code->version) {
        if (!lua_isnil(L, MAKER)) {
            lua_pushvalue(L, MAKER);
            lua_pushnil(L);
            lua_rawset(L, MAKERS_AT);
        }
        if (load_chunk(L, current_host->vm, code, &code->maker) != LUA_OK)
            return lua_error(L);
        lua_copy(L, -1, MAKER);
        lua_setfield(L, MAKERS_AT, path);
        /* As loaded, it would keep the globals of this one service for good. */
        lua_pushnil(L);
        lua_setupvalue(L, MAKER, 1);
        lua_pushvalue(L, MAKER);
        lua_pushinteger(L, code->version);
        lua_rawset(L, MAKERS_AT);
    }
    lua_settop(L, MAKER);
    host_push_globals(L);
    lua_call(L, 1, 1);
    return 1;
}

/* Releases the code. */
static int instantiate(lua_State *L, struct host *host, struct code *code)
{
    int status;
    if (host->vm->pool && code->maker.bytecode.size > 0) {
        lua_pushcfunction(L, make_closure);
        lua_pushlightuserdata(L, code);
        status = lua_pcall(L, 1, 1, 0);
    } else {
        status = load_own_copy(L, host, code);
    }
    if (status == LUA_OK && code->text.size > 0)
        loaded_note(host, code, false);
    code_release(code);
    return status;
}

int code_cache_load(lua_State *L, const char *path, const char *mode)
{
    struct host *host = host_of(L);
    struct code *code = path && host->cache_mode != CACHE_OFF ? code_find(path) : NULL;
    if (!code && path && host->cache_mode == CACHE_ON)
        code = compile_file(path);
    if (code && (!mode || strchr(mode, code->was_binary ? 'b' : 't')))
        return instantiate(L, host, code);
    if (code)
        code_release(code);
    return luaL_loadfilex(L, path, mode);
}

int host_load_file(lua_State *L, const char *path)
{
    return code_cache_load(L, path, NULL);
}

void code_cache_load_builtin(lua_State *L, const struct builtin_file *file)
{
    struct host *host = host_of(L);
    char path[256];
    snprintf(path, sizeof path, CODE_BUILTIN_PREFIX "%s", file->path);
    struct code *code = code_find(path);
    if (!code)
        code = compile_or_raise(L, file->bytes, (size_t)(file->end - file->bytes), path);
    if (instantiate(L, host, code) != LUA_OK)
        lua_error(L);
}

bool code_cache_can_read(lua_State *L, const char *path)
{
    struct code *code = host_of(L)->cache_mode == CACHE_OFF ? NULL : code_find(path);
    if (code)
        code_release(code);
    return code || access(path, R_OK) == 0;
}

lua_Integer code_cache_install(lua_State *L, const char *path, const char *text, size_t size)
{
    code_cache_forget(path);
    struct code *code = compile_or_raise(L, text, size, path);
    lua_Integer version = code->version;
    code_release(code);
    return version;
}
