/* Lua values to msgpack and back. Each function runs on the thread that holds `L`, raises a Lua
 * error that names the value at fault, and leaks nothing when it does. None yields. */
#ifndef NODE_CODEC_CODEC_H
#define NODE_CODEC_CODEC_H
#include "node/service/message.h"

#include <lua.h>

enum codec_reach {
    CODEC_THIS_NODE, /* frozen values go by reference, held by the message's owner */
    CODEC_UNKNOWN,   /* self-contained bytes; a light userdata is good on this node only */
    CODEC_OTHER_NODE /* self-contained bytes; a light userdata raises */
};

/* These pack the values from index `first` to the top, which they leave in place. Errors count
 * arguments from `first`. */

/* The caller owns the message and fills in its header. */
struct message *codec_pack_message(lua_State *L, int first, enum codec_reach reach);
/* The caller frees the block, which is never NULL. Its reach is CODEC_UNKNOWN, as is the next. */
void *codec_pack_block(lua_State *L, int first, size_t *size);
/* Pushes a string. */
void codec_pack_string(lua_State *L, int first);

/* These push the values and return their number. */
int codec_unpack(lua_State *L, const void *bytes, size_t size);
int codec_unpack_message(lua_State *L, const struct message *message);
/* The same for at most `most` scalars, which the stack has room for. It raises only for lack of
 * memory: for anything else it returns -1, and may have pushed some. */
int codec_unpack_scalars(lua_State *L, const struct message *message, int most);

#endif
