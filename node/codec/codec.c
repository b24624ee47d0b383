/* Hands over what was packed, as a message, a block or a string. */
#include "node/codec/packer.h"
#include "node/codec/scalar.h"
#include "node/service/route.h"
#include "node/shared/frozen.h"

size_t packer_block_limit(void)
{
    return MAX_OF(route_max_message(), (size_t)1 << 30);
}

/* The block has a terminator, as the payload of an inline message does. */
static char *take_block(struct packer *packer)
{
    if (packer->bytes == packer->small)
        return must_copy(packer->bytes, packer->size);
    char *block = must_realloc(packer->bytes, packer->size + 1);
    block[packer->size] = '\0';
    return block;
}

static struct message *take_with_frozen(struct packer *packer)
{
    struct message *message = message_copy(packer->bytes, packer->size);
    message->owner = frozen_owner_new((struct snapshot **)packer->frozen.bytes,
                                      packer->frozen.size / sizeof(struct snapshot *));
    buffer_free(&packer->frozen);
    packer_discard(packer);
    return message;
}

static NEVER_INLINE struct message *pack_message(lua_State *L, int first, enum codec_reach reach)
{
    struct packer packer;
    packer_init(&packer, L, reach, route_max_message());
    packer_run(&packer, first);
    if (UNLIKELY(packer.frozen.size > 0))
        return take_with_frozen(&packer);
    if (LIKELY(packer.bytes == packer.small))
        return message_copy(packer.small, packer.size);
    return message_wrap(take_block(&packer), packer.size, NULL);
}

/* Most messages are a command and a few numbers, which need no packer and no second copy. */
struct message *codec_pack_message(lua_State *L, int first, enum codec_reach reach)
{
    char *cell = cell_new(), *at = cell;
    for (int index = first, last = lua_gettop(L); index <= last; index++) {
        at = scalar_write(L, index, lua_type(L, index), at, cell + CELL_BYTES);
        if (UNLIKELY(!at)) {
            cell_free(cell);
            return pack_message(L, first, reach);
        }
    }
    size_t size = (size_t)(at - cell);
    if (LIKELY(message_fits_cell(message_header_at(size))))
        return message_behind(cell, size);
    struct message *message = message_copy(cell, size);
    cell_free(cell);
    return message;
}

static void *pack_block(lua_State *L, int first, size_t *size, bool takes_functions)
{
    struct packer packer;
    packer_init(&packer, L, CODEC_UNKNOWN, packer_block_limit());
    packer.takes_functions = takes_functions;
    packer_run(&packer, first);
    *size = packer.size;
    return take_block(&packer);
}

void *codec_pack_block(lua_State *L, int first, size_t *size)
{
    return pack_block(L, first, size, false);
}

void *codec_pack_with_functions(lua_State *L, int first, size_t *size)
{
    return pack_block(L, first, size, true);
}

static int push_packed(lua_State *L)
{
    const struct packer *packer = lua_touserdata(L, 1);
    lua_pushlstring(L, packer->bytes, packer->size);
    return 1;
}

void codec_pack_string(lua_State *L, int first)
{
    struct packer packer;
    luaL_checkstack(L, 2, NULL);
    packer_init(&packer, L, CODEC_UNKNOWN, packer_block_limit());
    packer_run(&packer, first);
    if (packer.bytes == packer.small) {
        lua_pushlstring(L, packer.small, packer.size);
        return;
    }
    lua_pushcfunction(L, push_packed);
    lua_pushlightuserdata(L, &packer);
    int status = lua_pcall(L, 1, 1, 0);
    packer_discard(&packer);
    if (status != LUA_OK)
        lua_error(L);
}
