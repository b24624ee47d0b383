/* One run of packing, private to the codec.
 *
 * The first attempt is hasty: it calls nothing that can raise or run Lua code, so it needs no
 * lua_pcall() to keep its memory safe, and it gives up at a metatable or at anything wrong. The
 * second is careful: it runs protected, follows `__pairs`, and raises. */
#ifndef NODE_CODEC_PACKER_H
#define NODE_CODEC_PACKER_H
#include "node/base/buffer.h"
#include "node/codec/codec.h"
#include "node/codec/format.h"

/* The most that values may pack to where `max_message` is not the limit. There has to be one: a few
 * tables that each hold the next one twice would fill any memory. */
size_t packer_block_limit(void);

/* A table that is being walked. */
struct packer_level {
    int table, key; /* stack indices */
};

struct packer {
    lua_State *L;
    char *bytes, *end;    /* `small`, until it is outgrown, and then a block from malloc */
    size_t size;          /* of the result */
    struct buffer frozen; /* references to snapshots, for the message's owner */
    size_t frozen_size;   /* what they would add to the result */
    size_t limit;
    enum codec_reach reach;
    bool takes_functions;
    bool careful;
    int argument, depth;
    int stack_end; /* Lua's stack is known to reach this far */
    struct packer_level levels[CODEC_MAX_DEPTH];
    char small[2048];
};

/* Field by field, because clearing the large arrays would cost more than most packing. */
static inline void packer_init(struct packer *packer, lua_State *L, enum codec_reach reach,
                               size_t limit)
{
    packer->L = L;
    packer->reach = reach;
    packer->limit = limit;
    packer->takes_functions = packer->careful = false;
}

/* Packs the values from `first` up, or raises and leaves nothing to discard. */
void packer_run(struct packer *packer, int first);
void packer_discard(struct packer *packer);

/* Returns NULL from a hasty attempt. From a careful one, raises the path of the value in hand
 * followed by the complaint, which is in the format of lua_pushfstring(). */
char *packer_refuse(struct packer *packer, const char *complaint, ...);

/* Whether the table at `index` is one of those that are being walked. If so, `depth` goes back to
 * where the walk first met a table again. */
bool packer_find_cycle(struct packer *packer, int index);

#endif
