/* Calls a service's Lua function for events that happen on the loop, in their order. */
#ifndef LUALIB_SKYNET_HARBOR_SUBSCRIPTION_H
#define LUALIB_SKYNET_HARBOR_SUBSCRIPTION_H
#include "node/base/buffer.h"
#include "node/lua/host.h"

struct subscription {
    /* In the service's turn, once: when Lua cancels it, or the service ends. It sees to it that the
     * subscription is freed. */
    void (*cancel)(struct subscription *subscription);
    /* Optional. In the service's turn: makes the arguments of a call that was posted with none. */
    struct message *(*catch_up)(struct subscription *subscription);
    _Atomic size_t backlog_bytes; /* of the calls that are still to be made */
    /* Constant after subscription_begin(). */
    uint32_t service;
    uint64_t id;
    int callback;
};

/* In the service's turn, and can raise. Returns a zeroed block of `size` bytes that begins with a
 * subscription of the function at the absolute index `callback`, and pushes its canceller. */
struct subscription *subscription_begin(lua_State *L, int callback, size_t size,
                                        void (*on_cancel)(struct subscription *subscription));

/* Any thread. Calls the function in a new coroutine with msgpack values, unless it is cancelled
 * first. It takes over `arguments`. */
void subscription_post(struct subscription *subscription, struct message *arguments);

/* The handle of the service that `L` runs for. */
static inline uint32_t self_handle(lua_State *L)
{
    return service_handle(host_service(host_of(L)));
}

/* In the service's turn. Pushes the msgpack values in `values`, and frees that even if it raises.
 * Returns their number. */
int push_and_free(lua_State *L, struct buffer *values);

#endif
