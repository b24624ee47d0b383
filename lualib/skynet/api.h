/* The parts of the `skynet` module. types/skynet.lua describes each function. All of it
 * runs in the service's turn, and can raise. */
#ifndef LUALIB_SKYNET_API_H
#define LUALIB_SKYNET_API_H
#include "node/lua/runtime.h"

extern const luaL_Reg api_messaging_functions[];
extern const luaL_Reg api_reply_functions[];
extern const luaL_Reg api_protocol_functions[];
extern const luaL_Reg api_scheduling_functions[];
extern const luaL_Reg api_service_functions[];
extern const luaL_Reg api_trace_functions[];

/* Pushes the field of the service's `skynet` table, and returns whether the program has put
 * something else there in place of `ours`. */
bool api_push_replacement(lua_State *L, const struct host *host, const char *name,
                          lua_CFunction ours);
/* skynet.dispatch_message */
int api_dispatch_message(lua_State *L);
/* (type, payload, size, session, source): queues a copy of a message for this service. */
int api_enqueue(lua_State *L);
/* skynet.redirect for a type's number, which need not be a registered protocol's. */
int api_redirect_raw(lua_State *L);

/* (callback, address, protocol, ...): sends a call and returns its id without blocking, or nil and
 * the error. */
int api_call_async(lua_State *L);

#endif
