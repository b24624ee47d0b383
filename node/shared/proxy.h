/* What view.c, which keeps the proxies, shares with proxy.c, which reads through them. */
#ifndef NODE_SHARED_PROXY_H
#define NODE_SHARED_PROXY_H
#include "node/shared/view.h"

/* A view's user values, each made when it is first needed. */
enum view_part {
    /* Weak, by page number. A page is a weak table of the proxies for a run of table numbers, which
     * those proxies keep alive. Lua never shrinks a table that only loses entries, so one table of
     * all proxies would stay large for good after a walk. */
    VIEW_PAGES = 1,
    /* Only a table with positions has `__len`, which some JSON encoders take to mean an array. */
    VIEW_MAP_METATABLE,
    VIEW_LIST_METATABLE,
    VIEW_CACHE_METATABLE,
    VIEW_PAIRS,
    VIEW_FUNCTIONS, /* those loaded, by their word */
    VIEW_KEPT,      /* a list of proxies: see warmth.c */
    VIEW_PARTS = VIEW_KEPT
};

/* Its address is the key of a proxy's raw field with its mark. */
extern const char proxy_table_key;

/* The table's number, in the low half, and enough of the serial to tell when the proxy has moved.
 */
static inline lua_Integer proxy_mark(const struct snapshot *snapshot, uint32_t table)
{
    return (lua_Integer)(snapshot->serial << 32 | table);
}

/* Pushes that proxy above whatever else it took. The view is at an absolute or upvalue `index`. */
void view_fetch_table(lua_State *L, struct view *view, int index, uint32_t table);

/* Pushes the metatable that a view's proxies share until they are read often. */
void proxy_push_metatable(lua_State *L, int view_index, bool is_list);

/* Gives the proxy on top a cache, and leaves it there. */
void proxy_turn_hot(lua_State *L, struct view *view, int view_index, uint32_t number);

/* These take a view's absolute or upvalue index, and leave the proxy that is on top. The first is
 * for a new one. The second keeps it for a while, and then leaves it cold. */
void warmth_count(lua_State *L, struct view *view, int index, uint32_t table);
void warmth_keep(lua_State *L, int index);

/* Pushes a table whose keys and values are weak. */
void view_push_weak_table(lua_State *L);

#endif
