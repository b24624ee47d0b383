/* The reads of skynet.socket. Each tries what has arrived, and else waits and tries again. Input is
 * taken once for each event, so a fiber that reads a flood still lets the mailbox move. */
#include "lualib/skynet/socket/entry.h"

/* For a socket with no socket.limit. */
#define LINE_LIMIT (64U << 20)

/* Pushes the results and returns their number, or returns 0 to wait. Sees id and one argument. */
typedef int attempt(lua_State *L, struct entry *entry);

static int push_all(lua_State *L, struct entry *entry)
{
    unread_push(L, &entry->unread, unread_size(&entry->unread), 0);
    return 1;
}

static int push_end(lua_State *L, struct entry *entry)
{
    lua_pushboolean(L, false);
    return 1 + push_all(L, entry);
}

static int try_some(lua_State *L, struct entry *entry)
{
    if (unread_size(&entry->unread) > 0)
        return push_all(L, entry);
    return entry->ended ? push_end(L, entry) : 0;
}

static int try_exactly(lua_State *L, struct entry *entry)
{
    size_t size = (size_t)lua_tointeger(L, 2);
    if (size > unread_size(&entry->unread))
        return entry->ended ? push_end(L, entry) : 0;
    unread_push(L, &entry->unread, size, 0);
    return 1;
}

static int try_line(lua_State *L, struct entry *entry)
{
    size_t size = 1, length = unread_size(&entry->unread);
    const char *separator = lua_isnil(L, 2) ? "\n" : lua_tolstring(L, 2, &size);
    size_t limit = entry->limit ? entry->limit : LINE_LIMIT;
    bool is_whole = unread_find(&entry->unread, separator, size, &length);
    if (is_whole && length <= limit) {
        unread_push(L, &entry->unread, length, size);
        return 1;
    }
    if (!entry->ended && length > limit)
        entry_overflow(host_of(L), entry, limit);
    return entry->ended ? push_end(L, entry) : 0;
}

static int try_all(lua_State *L, struct entry *entry)
{
    if (!entry->ended && entry->limit && unread_size(&entry->unread) > entry->limit)
        entry_overflow(host_of(L), entry, entry->limit);
    return entry->ended ? push_all(L, entry) : 0;
}

static int try_news(lua_State *L, struct entry *entry)
{
    if (!entry->ended && !(entry->has_news && unread_size(&entry->unread) > 0))
        return 0;
    entry->has_news = false;
    lua_pushboolean(L, !entry->ended);
    return 1;
}

static int read_with(lua_State *L, struct entry *entry, attempt *try);

static int go_on(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    attempt *try = (attempt *)lua_touserdata(L, 3);
    struct entry *entry = entry_find(L, 1);
    /* The service may have abandoned the socket meanwhile, and started it again. */
    if (entry && entry->reader == lua_tointeger(L, 4)) {
        entry->reader = 0;
        if (!entry->waiter)
            return read_with(L, entry, try);
        /* skynet.wakeup has cut the read short. What has arrived stays for the next. */
        entry->waiter = 0;
    }
    lua_pushboolean(L, false);
    if (try == try_news)
        return 1;
    lua_pushliteral(L, "");
    return 2;
}

static int read_with(lua_State *L, struct entry *entry, attempt *try)
{
    lua_settop(L, 2);
    int results = try(L, entry);
    if (results == 0 && entry->has_untaken) {
        entry_take(host_of(L), entry);
        results = try(L, entry);
    }
    if (results > 0)
        return results;

    if (entry->reader || entry->waiter)
        return luaL_error(L, "socket %d is being read by another coroutine", entry->id);
    lua_pushlightuserdata(L, (void *)try);
    entry->reader = entry->waiter = host_wait_begin(L, HOST_NO_TIMEOUT);
    lua_pushinteger(L, entry->reader);
    entry->wanted = try == try_exactly ? (size_t)lua_tointeger(L, 2) : 0;
    host_allow_wakeup(L);
    if (entry->paused)
        socket_pause(entry->id, false);
    entry->paused = false;
    return host_wait(L, go_on);
}

int lua_socket_read(lua_State *L)
{
    if (lua_isnoneornil(L, 2))
        return read_with(L, entry_check(L, 1), try_some);
    check_byte_count(L, 2);
    return read_with(L, entry_check(L, 1), try_exactly);
}

int lua_socket_readline(lua_State *L)
{
    size_t size;
    luaL_optlstring(L, 2, "\n", &size);
    luaL_argcheck(L, size > 0, 2, "the separator is empty");
    return read_with(L, entry_check(L, 1), try_line);
}

int lua_socket_readall(lua_State *L)
{
    struct entry *entry = entry_check(L, 1);
    if (!entry->ended || unread_size(&entry->unread) > 0)
        return read_with(L, entry, try_all);
    lua_pushboolean(L, false);
    return 1;
}

int lua_socket_block(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (entry)
        return read_with(L, entry, try_news);
    lua_pushboolean(L, false);
    return 1;
}
