/* Goes through every reference that a Lua service holds, nearest to the roots first. In that
 * service's turn. Shared data is not entered, nor are the libraries that a pool shares, nor a
 * coroutine's calls beyond its innermost 2,000. */
#ifndef LUALIB_SKYNET_OPERATE_WALK_H
#define LUALIB_SKYNET_OPERATE_WALK_H
#include "lualib/skynet/operate/core.h"

enum reference_kind {
    REFERENCE_FIELD,
    REFERENCE_KEY,
    REFERENCE_METATABLE,
    REFERENCE_UPVALUE,
    REFERENCE_USERVALUE,
    REFERENCE_FRAME,
    REFERENCE_LOCAL,
    REFERENCE_ROOT,
    REFERENCE_KINDS
};

/* Objects are numbered from 1 in the order found, and these two are first. */
enum {
    OBJECT_GLOBALS = 1,
    OBJECT_LOADED
};

struct reference {
    enum reference_kind kind;
    uint32_t holder;  /* its number, or 0 for the runtime */
    int holder_at;    /* its place on the stack */
    uint32_t found;   /* the value's number, if it is an object and this is the first way to it */
    int index, level; /* of an upvalue, a user value or a local; of a frame or a local */
    const char *name; /* of an upvalue or a local */
};

/* The value is on top of the stack, above a field's key, and eight slots are free. The visitor may
 * add to its own tables with lua_rawseti(), but must call nothing that can run the collector. So
 * the service's strings stay where they are until the walk's caller next lets that run. */
typedef void walk_visitor(lua_State *L, const struct reference *reference, void *context);

/* The stack starts with the service's globals, its loaded modules, and an object to pass over or
 * nil. The memory limit does not hold meanwhile, and so it cannot raise. */
void walk_service(lua_State *L, walk_visitor *visit, void *context);

#endif
