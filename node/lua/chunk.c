/* Lua 5.5 can load bytecode in place. Lua 5.4 always copies it, so there the copies are swapped
 * for shared ones afterwards. Those are the arrays that a function's prototype points to and that
 * hold no pointers: Lua never writes them, and they are the same in every state. */
#include "node/lua/chunk.h"

#include "node/lua/blocks.h"

#include <lauxlib.h>

#define LOADS_IN_PLACE (LUA_VERSION_NUM >= 505)

struct loan {
    uint32_t borrower; /* they are counted in the order that loading makes them */
    uint32_t word_at;  /* in the borrower */
    uint32_t lent_at, size;
};

/* The objects that no Lua value can refer to: prototypes, and the chunk's upvalue. */
static bool is_borrower(size_t kind)
{
    return kind > LUA_TTHREAD;
}

static int load_bytecode(const struct chunk *chunk, lua_State *L, const char *mode)
{
    return luaL_loadbufferx(L, chunk->bytecode.bytes, chunk->bytecode.size, "=cached", mode);
}

/* ---- Compiling */

static bool can_lend(const struct blocks *blocks, const struct block *block)
{
    if (!block || block->kind != 0 || block->size < 2 * CHUNK_LENT_SHIFT)
        return false;
    for (size_t at = 0; at < block->size; at += BLOCK_ALIGNMENT) {
        if (blocks_target(blocks, block->start + at))
            return false;
    }
    return true;
}

static void plan_loans_to(struct chunk *chunk, const struct blocks *blocks,
                          const struct block *borrower)
{
    for (size_t at = 0; at < borrower->size; at += BLOCK_ALIGNMENT) {
        const struct block *array = blocks_target(blocks, borrower->start + at);
        if (!can_lend(blocks, array))
            continue;
        while (!chunk_lent((void *)chunk->lent.size, array->size))
            buffer_append(&chunk->lent, &(uint64_t){0}, CHUNK_LENT_SHIFT);
        struct loan loan = {(uint32_t)chunk->borrower_count, (uint32_t)at,
                            (uint32_t)chunk->lent.size, (uint32_t)array->size};
        buffer_append(&chunk->loans, &loan, sizeof loan);
        buffer_append(&chunk->lent, array->start, block_padded(array->size));
    }
    chunk->borrower_count++;
}

static void plan_loans(struct chunk *chunk)
{
    struct blocks blocks = {0};
    bool is_loaded = load_bytecode(chunk, blocks_new_state(&blocks), "b") == LUA_OK;
    blocks_index(&blocks);
    for (size_t i = 0; is_loaded && i < blocks.count; i++) {
        if (is_borrower(blocks.oldest_first[i].kind))
            plan_loans_to(chunk, &blocks, &blocks.oldest_first[i]);
    }
    blocks_free(&blocks);
}

static int append_to(lua_State *L, const void *bytes, size_t size, void *buffer)
{
    buffer_append(buffer, bytes, size);
    return 0;
}

bool chunk_compile(struct chunk *chunk, const char *text, size_t size, const char *name)
{
    lua_State *scratch = luaL_newstate();
    if (!scratch)
        out_of_memory(size);
    bool is_compiled = luaL_loadbufferx(scratch, text, size, name, NULL) == LUA_OK;
    if (is_compiled)
        lua_dump(scratch, append_to, &chunk->bytecode, 0);
    lua_close(scratch);
    if (is_compiled && !LOADS_IN_PLACE)
        plan_loans(chunk);
    return is_compiled;
}

void chunk_free(struct chunk *chunk)
{
    buffer_free(&chunk->bytecode);
    buffer_free(&chunk->lent);
    buffer_free(&chunk->loans);
}

/* ---- Loading */

struct loading {
    lua_Alloc allocate;
    void *user_data;
    struct buffer borrowers;
};

static void *allocate_and_note(void *user_data, void *old, size_t old_size, size_t new_size)
{
    struct loading *loading = user_data;
    void *block = loading->allocate(loading->user_data, old, old_size, new_size);
    if (block && !old && is_borrower(old_size))
        buffer_append(&loading->borrowers, &block, sizeof block);
    return block;
}

static void lend(const struct chunk *chunk, const struct loading *loading)
{
    assert(loading->borrowers.size == chunk->borrower_count * sizeof(char *));
    char *const *borrowers = (char *const *)loading->borrowers.bytes;
    const struct loan *loans = (const struct loan *)chunk->loans.bytes;
    for (size_t i = 0; i < chunk->loans.size / sizeof *loans; i++) {
        char **array = (char **)(borrowers[loans[i].borrower] + loans[i].word_at);
        loading->allocate(loading->user_data, *array, loans[i].size, 0);
        *array = chunk->lent.bytes + loans[i].lent_at;
    }
}

int chunk_load(const struct chunk *chunk, lua_State *L, bool in_place)
{
    if (!in_place || chunk->loans.size == 0)
        return load_bytecode(chunk, L, in_place && LOADS_IN_PLACE ? "B" : "b");
    struct loading loading = {0};
    loading.allocate = lua_getallocf(L, &loading.user_data);
    lua_setallocf(L, allocate_and_note, &loading);
    int status = load_bytecode(chunk, L, "b");
    lua_setallocf(L, loading.allocate, loading.user_data);
    if (status == LUA_OK)
        lend(chunk, &loading);
    buffer_free(&loading.borrowers);
    return status;
}
