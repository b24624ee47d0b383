/* What the C half of a Lua module may ask of the service that it runs in. All of it belongs to
 * that service's turn.
 *
 * Several services may share a Lua state. So a module keeps per-service data in a part (below) or
 * in upvalues, never in the registry or the state's globals; `luaopen_` runs once per service.
 *
 * A fiber is a coroutine of the runtime's: one runs each request, fork and timer. The functions
 * that block it are used as `return host_...(L, ...)`. */
#ifndef NODE_LUA_HOST_H
#define NODE_LUA_HOST_H
#include "node/service/service.h"

#include <lauxlib.h>
#include <lua.h>

/* A Lua service. */
struct host;

/* The service that `L` is running for. Raises when there is none, as in a late finalizer. */
struct host *host_of(lua_State *L);
/* NULL when the service is not written in Lua. */
struct host *host_of_service(struct service *service);
struct service *host_service(struct host *host);

/* Pushes the service's own table of globals. */
void host_push_globals(lua_State *L);
/* Pushes require(name), which must not block. Can raise. */
void host_require(lua_State *L, const char *name);
/* As luaL_loadfile(), through the code cache and with the service's own globals. */
int host_load_file(lua_State *L, const char *path);

/* Reads a handle, ":hex", ".local" or a global name. False means a local name with no owner.
 * Raises for any other type. A name in `address` is good while the value stays on the stack. */
bool host_check_address(lua_State *L, int index, struct address *address);
/* Reads centiseconds, with a fraction if need be. Gives 0 for less, and HOST_NO_TIMEOUT for a
 * lifetime or more. Can raise. */
uint64_t host_check_delay_ns(lua_State *L, int index);

/* ---- Sending values as the "lua" protocol: those from index `first` up */

#define HOST_NO_TIMEOUT UINT64_MAX
/* The `call_timeout` key decides. */
#define HOST_USUAL_TIMEOUT (UINT64_MAX - 1)

/* As skynet.send and skynet.calltimeout. An outlet in `to` must outlast the call, and a name must
 * be one of the strings below `first`. */
int host_send(lua_State *L, const struct address *to, int first);
int host_call(lua_State *L, const struct address *to, int first, uint64_t timeout_ns);

/* After sends of a module's own that gave SEND_CROWDED: returns the top `results` values, after
 * the pause where the service can stop here. */
int host_pause(lua_State *L, int results);

/* ---- Blocking until something happens */

/* Returns the session of a new wait for the running fiber, and raises if that cannot block here.
 * host_wait() must follow, with nothing between that can raise. The wait ends on the first of: a
 * PTYPE_RESPONSE or PTYPE_ERROR message with that session, from any thread; host_wake(); the
 * timeout. Those that come later, or after the fiber was killed, are ignored. */
int32_t host_wait_begin(lua_State *L, uint64_t timeout_ns);

/* Whether host_wait_begin() would succeed. */
bool host_can_wait(lua_State *L);

/* Between host_wait_begin() and host_wait(): lets skynet.wakeup(coroutine) end this wait. */
void host_allow_wakeup(lua_State *L);

enum wait_outcome {
    WAIT_REPLIED,
    WAIT_FAILED,
    WAIT_WOKEN,
    WAIT_TIMED_OUT
};

/* Finds the stack as host_wait() left it, and returns as a lua_CFunction does. `reply` is NULL
 * unless a message ended the wait, and stays the host's. */
typedef int host_continuation(lua_State *L, enum wait_outcome outcome, const struct message *reply);

/* With no `then`: a reply's values are returned, a failure's text is raised, a wake-up returns
 * nothing, and a timeout raises. */
int host_wait(lua_State *L, host_continuation *then);

/* Queues the waiting fiber as skynet.wakeup does. False means that it waits no more. */
bool host_wake(struct host *host, int32_t session);

/* ---- Per-service state, and events from outside Lua */

/* A constant that describes a module's state in one service. */
struct host_part {
    size_t size;
    /* Optional. Sees each message of `type` before the protocols do, outside Lua, and returns
     * true when it has dealt with it. The host frees the message, once fibers have run. */
    bool (*intercept)(struct host *host, void *state, struct message *message);
    int type;
    /* Optional. When the service ends, after its last Lua code but for finalizers. `L` is for
     * luaL_unref(). */
    void (*close)(lua_State *L, void *state);
};

/* The state, all zero at first use. It lasts as long as the service. */
void *host_part(struct host *host, const struct host_part *part);

/* From `intercept` or an errand, never from Lua. Runs `body` in a new fiber, with `argument` as a
 * light userdata at index 1, until it ends or blocks; then the wake-ups and forks that are due. An
 * error is logged. `body` calls Lua code that may block with `return host_tail_call(L, n)`. */
void host_run(struct host *host, lua_CFunction body, void *argument);

/* Calls the function below the top `arguments` values, and returns its results. */
int host_tail_call(lua_State *L, int arguments);

/* As lua_toclose(), for a `__close` in C that must run even at the memory limit, where Lua skips
 * one that it cannot grow the stack for. Can raise, and has then marked nothing. */
static inline void host_to_close(lua_State *L, int index)
{
    /* Its frame, and below that its arguments and a few results of the caller's. */
    luaL_checkstack(L, LUA_MINSTACK + 8, "or not enough memory");
    lua_toclose(L, index);
}

/* Whether a fiber has stopped inside a send. An errand that runs Lua code more than once must stop
 * when it has, and go on in a later errand. */
bool host_is_paused(const struct host *host);

/* From an errand, after host_wake(): runs the fibers that are due. */
void host_run_ready(struct host *host);

#endif
