/* A snapshot as one Lua state sees it. All of this runs on the thread that holds `L`, and can raise
 * unless it says otherwise.
 *
 * A view is a userdata that holds a reference to a snapshot. A proxy is a Lua table that stands for
 * one of the snapshot's tables, and keeps its view alive. There is one proxy for a table for as
 * long as anything holds it, so they compare as tables do. */
#ifndef NODE_SHARED_VIEW_H
#define NODE_SHARED_VIEW_H
#include "node/shared/snapshot.h"

#include <lauxlib.h>

/* For warmth.c. */
struct warmth {
    uint32_t made, repeats; /* proxies, and those among them that were sampled before */
    uint32_t samples[16];
};

struct view {
    const void *magic;
    struct snapshot *snapshot; /* NULL while it is closed */
    bool is_frozen;            /* its tables may go by reference in messages */
    uint32_t dice;
    uint32_t walked[4]; /* the entry that a walk came to last, by the low bits of its table */
    struct warmth warmth;
};

/* Pushes a closed view. It takes over the reference that the caller then puts in `snapshot`. */
struct view *view_new(lua_State *L);

/* NULL for any other value. Cannot raise. */
struct view *view_at(lua_State *L, int index);

/* Lets go of the snapshot before the collector would. Proxies that are left raise when read. */
void view_close(struct view *view);

/* view_close() as a Lua function. */
int view_collect(lua_State *L);

/* Pushes the proxy for a table of the open view at `index`. */
void view_push_table(lua_State *L, int index, uint32_t table);

/* Makes each proxy of one open view stand for the table at the same path in another. Returns how
 * many have no such table, and stay as they were. */
size_t view_move(lua_State *L, int from, int to);

/* Tells the collector of the memory that an open view keeps, which it cannot see. */
void view_weigh(lua_State *L, const struct view *view);

/* ---- Proxies. These need four free slots. */

/* The view of the proxy at `index`, or NULL for any other table. Cannot raise. */
struct view *proxy_view(lua_State *L, int index, uint32_t *table);

/* Pushes that view, or nothing. */
bool proxy_push_view(lua_State *L, int index);

/* As lua_rawget(), lua_next() and lua_rawlen(), seeing the contents when the table is a proxy. */
int proxy_rawget(lua_State *L, int index);
int proxy_next(lua_State *L, int index);
lua_Unsigned proxy_rawlen(lua_State *L, int index);

/* `next`, made of proxy_next(). */
int proxy_lua_next(lua_State *L);

/* Lets go of the proxies that are kept only for speed, ahead of a program's own collection. */
void shared_cool(lua_State *L);

/* A full collection, after which the next is due by the size that the state has now. */
void shared_collect(lua_State *L);

/* Gives a new state a `next`, `rawget`, `rawlen` and `getmetatable` to which a proxy is a plain
 * table, and a `collectgarbage` that begins with shared_cool(). It has its standard libraries. */
void shared_open_base(lua_State *L);

#endif
