/* A service's side of the sockets that it uses through skynet.socket. In its turn.
 *
 * An entry may go whenever Lua runs, so a fiber that has waited looks it up again by id. */
#ifndef LUALIB_SKYNET_SOCKET_ENTRY_H
#define LUALIB_SKYNET_SOCKET_ENTRY_H
#include "lualib/skynet/socket/common.h"
#include "lualib/skynet/socket/unread.h"
#include "node/base/map.h"

enum callback {
    ON_ARRIVAL, /* of a client or a datagram */
    ON_CLOSE,
    ON_WARNING,
    ON_FAREWELL,
    CALLBACKS
};

struct entry {
    int id;
    bool is_listener, connecting, paused, closing;
    bool ended;       /* `unread` is all the input that there will be */
    bool has_untaken; /* socket_take() has more */
    bool has_news;    /* input has come since the last socket.block */
    int32_t reader;   /* the session of the fiber that is inside a read, blocked or woken; or 0 */
    /* The sessions of the fibers that wait to read or connect, and to close; or 0. */
    int32_t waiter, closer;
    int callbacks[CALLBACKS]; /* references into the registry */
    size_t wanted;            /* by the last read that waited, if it had a size */
    size_t limit;             /* 0 for none */
    char *failure;            /* why it could not connect */
    struct unread unread;
};

struct entries {
    struct map by_id;
    uint32_t handle;
    char *dialled; /* the host of the last socket.open that succeeded */
};

struct entries *entries_of(struct host *host);
struct socket_owner entry_owner(lua_State *L);

struct entry *entry_add(lua_State *L, int id);
/* For the id at `index`. The first gives NULL, and the second raises, when there is none. */
struct entry *entry_find(lua_State *L, int index);
struct entry *entry_check(lua_State *L, int index);
/* Wakes whoever waits for it. */
void entry_remove(lua_State *L, struct entry *entry);

/* To the function, or nil, at `index`. */
void entry_set_callback(lua_State *L, struct entry *entry, enum callback which, int index);

void entry_take(struct host *host, struct entry *entry);
/* Closes a connection whose unread input is over `limit`. */
void entry_overflow(struct host *host, struct entry *entry, size_t limit);

/* ---- read.c */

int lua_socket_read(lua_State *L);
int lua_socket_readline(lua_State *L);
int lua_socket_readall(lua_State *L);
int lua_socket_block(lua_State *L);

#endif
