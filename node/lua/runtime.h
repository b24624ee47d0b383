/* The Lua host from inside, for its own files and for the `skynet` module. Other modules use
 * host.h. All of it belongs to the service's turn.
 *
 * A vm is a Lua state. A host is a service in one: alone, or with others when it is pooled.
 *
 * Lua code runs only between vm_enter() and vm_leave(), and only then does the memory limit hold.
 * So the host itself may create Lua values without a protected call. */
#ifndef NODE_LUA_RUNTIME_H
#define NODE_LUA_RUNTIME_H
#include "node/base/buffer.h"
#include "node/base/list.h"
#include "node/base/map.h"
#include "node/lua/host.h"
#include "node/service/lifecycle.h"
#include "node/service/timers.h"

struct vm {
    lua_State *L;
    size_t memory_bytes, ceiling_bytes, warning_bytes;
    size_t block_used, block_size; /* of the block that it heads */
    const void *lua_protocol;      /* the state's own "lua", to know the name by its address */
    struct list idle_fibers;
    unsigned idle_count, fiber_count, fiber_warning_count;
    struct pool *pool;     /* NULL when it has one service */
    struct host *resident; /* of a pool: whose globals are the state's */
    /* For the signal handler: the coroutine that is running, if one is. */
    lua_State *volatile active;
    lua_State *pausable; /* that one, if it is the program's own and a pause can reach its fiber */
    volatile bool unwinding; /* what is running must end, whatever it catches */
    struct user_hook {
        lua_State *thread;
        lua_Hook function;
        int mask, count;
    } user_hook;      /* displaced by an interruption */
    struct map codes; /* that the state uses in place, by the hash of their path */
    /* While its service is marked as RAISED: who got the error, and when it becomes uncatchable. */
    const struct fiber *raised_in;
    uint64_t unwinds_at_ns;
};

/* Something that will end with a reply, a failure or a timeout. It has a session while it lasts. */
struct wait {
    struct timer timer;
    int callback; /* a reference to a function, or 0 in a fiber's own wait */
    bool is_call, is_watch;
    bool was_withdrawn; /* of a call that has timed out: it had not left yet */
    struct address to;
};

enum fiber_state {
    FIBER_RUNNING,
    FIBER_WAITING,
    FIBER_WOKEN,
    FIBER_FORKED,
    FIBER_PAUSED,
    FIBER_IDLE,
};

struct fiber {
    lua_State *L;
    struct list link; /* among the idle, the woken or the forked */
    struct host *host;
    int reference;
    enum fiber_state state;
    /* The request that it serves, if any. */
    struct request {
        uint32_t source;
        int32_t session;
        bool exists, is_call;
        bool is_open; /* `ret` may still be called */
    } request;
    bool is_start, wakes_by_thread, untraced, is_profiled;
    struct wait wait;
    uint64_t waits_since_ns;
    int token; /* a reference to what skynet.wakeup knows it by, unless that is its thread */
    /* How its last wait ended. */
    int32_t ended_session;
    enum wait_outcome outcome;
    host_continuation *then;
    char *trace_tag;
    uint64_t
        profile_ns; /* the total when it is not running, and less the thread's time when it is */
};

/* A service's own Lua values. */
enum host_slot {
    SLOT_GLOBALS,
    SLOT_PACKAGE,
    SLOT_LOADED,
    SLOT_LUA_DISPATCH,
    SLOT_PROTOCOLS,
    SLOT_SLEEPERS,
    SLOT_INITS,
    SLOT_FORWARD_MAP,
    SLOT_FILTER,
    SLOT_UNKNOWN_REQUEST,
    SLOT_UNKNOWN_RESPONSE,
    SLOT_FINALIZERS,
    SLOT_OBSERVER, /* called in place of a dispatch function, with that as its first argument */
    SLOT_COUNT
};

enum cache_mode {
    CACHE_ON,
    CACHE_EXIST,
    CACHE_OFF
};

/* `true` stands for all reasons that last. */
#define DETOUR_OBSERVER 2

struct host {
    struct service *service;
    struct vm *vm;
    struct fiber *running;
    struct message *message; /* being handled */
    struct list woken, forked;
    struct pause *pause;
    /* Waits by session: no two sessions in use fall on the same place. */
    struct wait **waits;
    uint32_t wait_capacity, wait_count;
    int32_t last_session, last_id;
    int slots[SLOT_COUNT];    /* references, or 0 */
    size_t limit_bytes;       /* 0 for none */
    uint64_t cleanup_ends_ns; /* 0 unless it is slow to end */
    struct part *parts;
    struct launch *launch; /* until `start` has returned */
    bool is_loading, has_called_start, has_exited;
    uint8_t takes_detours; /* some "lua" messages or replies cannot go the short way */
    bool lua_protocol_is_exposed;
    bool has_loaded_builtin; /* with `loadfile`, as the user's loader does */
    bool replies_plainly;    /* it is known to have left skynet.ret and skynet.pack alone */
    uint8_t cache_mode;
};

/* The service whose Lua code this thread is running. */
extern _Thread_local struct host *current_host;

static inline struct host *host_required(lua_State *L)
{
    return LIKELY(current_host) ? current_host : host_of(L);
}

static inline uint32_t host_handle(const struct host *host)
{
    return service_handle(host->service);
}

/* Pushes nil for an empty slot, and returns the type. */
static inline int slot_push(lua_State *L, const struct host *host, enum host_slot slot)
{
    if (host->slots[slot])
        return lua_rawgeti(L, LUA_REGISTRYINDEX, host->slots[slot]);
    lua_pushnil(L);
    return LUA_TNIL;
}

/* Raises a message as it is, with no position before it. */
#define RAISE(L, ...) (lua_pushfstring(L, __VA_ARGS__), lua_error(L))

/* ---- host.c */

/* Pops the value. */
void slot_set(lua_State *L, struct host *host, enum host_slot slot);
/* Pushes the slot's table, which it makes at first use. */
void slot_push_table(lua_State *L, struct host *host, enum host_slot slot);
/* NULL when the service has not used the part. */
void *host_find_part(const struct host *host, const struct host_part *part);
bool host_intercept(struct host *host);
/* A closed part stays until it is freed, for finalizers to find. */
void host_close_parts(struct host *host);
void host_free_parts(struct host *host);
/* Calls `module.name` with all the values on the stack. It may block. */
int host_call_module(lua_State *L, const char *module, const char *name);

/* ---- vm.c */

/* Once the loader and `require` are configured. */
void vm_configure(void);
struct vm *vm_new(void);
void vm_free(struct vm *vm);
/* Outside Lua, when it has passed `warning_bytes`. */
void vm_note_growth(struct host *host);
/* Calls `function` on the main thread, with `argument` as a light userdata, and no fiber. On
 * failure it returns the cause, which the caller frees, and has logged it if `log` is set. */
char *vm_protect(struct host *host, lua_CFunction function, void *argument, bool log);
/* The error value on top of `from` as text, which the caller frees. Pops it. */
char *vm_take_error(struct host *host, lua_State *from);

/* ---- pool.c */

void pools_configure(unsigned workers);
bool pools_exist(void);
/* Any thread. Gives the service a place and its strand, if services of its name are pooled. */
struct pool *pool_reserve(struct service *service);
/* Gives the host its vm; the environment follows, once it has been entered. */
void pool_admit(struct pool *pool, struct host *host);
void pool_open_environment(lua_State *L, struct host *host);
size_t pool_share_of_memory(const struct vm *vm);
/* `host` is NULL when the place was never taken. */
void pool_leave(struct pool *pool, struct host *host);

/* ---- environment.c */

/* Makes a pooled service's globals those of the state. */
void environment_enter(struct host *host);

/* ---- finalizers.c */

/* Gives a pool's state a setmetatable whose finalizers run as the service that set them. */
void finalizers_open(lua_State *L);
/* Runs those that an ending service has left. */
void finalizers_run(struct host *host);

/* ---- Around all Lua code */

static inline void vm_enter(struct host *host, lua_State *thread)
{
    struct vm *vm = host->vm;
    current_host = host;
    if (vm->pool && vm->resident != host)
        environment_enter(host);
    /* A pool cannot tell whose its memory is, so there the limit is on growth at one go. */
    if (UNLIKELY(host->limit_bytes))
        vm->ceiling_bytes = host->limit_bytes + (vm->pool ? vm->memory_bytes : 0);
    vm->active = thread;
}

static inline void vm_leave(struct host *host)
{
    struct vm *vm = host->vm;
    vm->active = NULL;
    vm->ceiling_bytes = SIZE_MAX;
    current_host = NULL;
    RELAXED_STORE(&host->service->stats.memory_bytes,
                  vm->pool ? pool_share_of_memory(vm) : vm->memory_bytes);
    if (UNLIKELY(vm->memory_bytes > vm->warning_bytes))
        vm_note_growth(host);
}

/* ---- fiber.c */

/* A fiber with an empty stack. `L` is the running thread, or the main one outside Lua. */
struct fiber *fiber_take(lua_State *L, struct host *host);
/* Outside Lua. Runs it until it blocks or ends; a new one has its function below `arguments`. */
void fiber_resume(struct fiber *fiber, int arguments);
/* Ends a fiber that is not running, closes its variables, and fails its call with `cause`. `from`
 * is the running thread, or NULL outside Lua. */
void fiber_kill(struct fiber *fiber, lua_State *from, const char *cause);
/* Inside Lua, for skynet.killthread and its like. False means that it is in the middle of a run. */
bool fiber_cancel(struct fiber *fiber, lua_State *L);
/* The fiber that has this thread in use, for any service of the state, or NULL. */
struct fiber *fiber_using(lua_State *thread);
/* The host's fiber with this thread, or NULL. */
struct fiber *fiber_of_thread(const struct host *host, lua_State *thread);
void fibers_free_idle(lua_State *L, struct vm *vm);

/* ---- wait.c */

#define FIRST_SESSION 0x10000001

/* Waits have odd sessions from FIRST_SESSION up, and skynet.genid gives even ones. So a late
 * reply is known for what it is with nothing kept, and a gate's descriptor is not taken for one. */
static inline bool is_wait_session(int32_t session)
{
    return session >= FIRST_SESSION && session % 2 == 1;
}

static inline struct wait *wait_find(const struct host *host, int32_t session)
{
    struct wait *wait =
        host->waits ? host->waits[(uint32_t)session / 2 & (host->wait_capacity - 1)] : NULL;
    return wait && wait->timer.session == session ? wait : NULL;
}

static inline struct fiber *wait_fiber(struct wait *wait)
{
    return wait->callback ? NULL : CONTAINER_OF(wait, struct fiber, wait);
}

/* The running fiber, if it can block in `L`. Raises otherwise. */
struct fiber *wait_check_fiber(lua_State *L, const struct host *host);
int32_t wait_begin(struct fiber *fiber, uint64_t timeout_ns);
/* A wait that runs the function on top of the stack, which it pops, in a new fiber. With `to` it
 * is for a call, and the function gets true and the payload, or false and the error. */
struct wait *wait_begin_callback(lua_State *L, struct host *host, const struct address *to,
                                 uint64_t timeout_ns);
/* Has the wait end when all that is in the mailbox now has been handled. */
void wait_end_soon(struct host *host, const struct wait *wait);
/* Ends a wait with nothing run. A callback's is freed. */
void wait_cancel(lua_State *L, struct host *host, struct wait *wait);
/* Outside Lua. Ends it and runs what was waiting. */
void wait_finish(struct host *host, struct wait *wait, enum wait_outcome outcome);
void waits_end_all(struct host *host, const char *cause);

/* ---- dispatch.c */

void dispatch_message(struct service *service, struct message *message);
void dispatch_timer(struct service *service, struct timer *timer);
/* Pushes the pointer and size of the message being handled. */
void dispatch_push_payload(lua_State *L, struct host *host);
/* Whether its payload is the program's to free. */
bool dispatch_is_lent(const struct message *message);
/* Whether a yield from `L`, which is running, would stop its fiber unseen by the program. */
static inline bool dispatch_can_pause(lua_State *L, const struct host *host)
{
    return host->running && (L == host->running->L || L == host->vm->pausable) &&
           lua_isyieldable(L);
}
/* Outside Lua. Kills the fiber that has stopped inside a send, if there is one. */
void dispatch_end_pause(struct host *host, const char *cause);

/* ---- protocol.c */

int protocol_pack(lua_State *L);
int protocol_unpack(lua_State *L);
/* Pushes the table of classes by name and id. "lua" is only in it once it has been exposed. */
void protocols_push(lua_State *L, struct host *host);
void protocols_expose_lua(lua_State *L, struct host *host);
/* The id for the name or id at `index`, where it leaves the class unless the protocol is plain:
 * "lua", with no class. Raises when there is no such protocol. */
int protocol_check(lua_State *L, struct host *host, int index, bool *is_plain);
/* A message from a string, or from a pointer and a size, which it takes over. Raises otherwise. */
struct message *payload_take(lua_State *L, int index);
/* The bytes of the same, which stay the program's. */
const char *payload_view(lua_State *L, int index, size_t *size);
/* Packs the values from `first` up, as the class at index `class` says, or plainly for 0. */
struct message *protocol_pack_message(lua_State *L, int class, int first, const struct address *to);

/* ---- send.c. These take over the message, and fill in its source and session. */

int send_message(lua_State *L, struct host *host, const struct address *to,
                 struct message *message);
/* For `fiber` from wait_check_fiber(). Returns only by raising or yielding. */
int send_call(lua_State *L, struct fiber *fiber, const struct address *to, struct message *message,
              uint64_t timeout_ns, host_continuation *then);
/* Pushes "call failed: ..." for a call that has ended with no reply. */
void send_push_failure(lua_State *L, const struct wait *wait, const struct message *error);
/* Pushes the error of a call that was refused at once. */
void send_push_refusal(lua_State *L, const struct address *to, enum send_result result);
/* The continuation of a call whose reply is packed values. */
int send_return_values(lua_State *L, enum wait_outcome outcome, const struct message *reply);
/* Returns whether the caller is still there. */
bool send_reply(struct host *host, uint32_t caller, int32_t session, struct message *message);
void send_configure(uint64_t call_timeout_ns);
/* What HOST_USUAL_TIMEOUT stands for. */
uint64_t send_usual_timeout_ns(void);

/* ---- interrupt.c */

void interrupt_signal(struct service *service, int number);
void interrupt_turn(struct service *service);
/* Any thread. `function` is called from the hook of each service that is marked as sampled. */
void interrupt_set_sampler(void (*function)(lua_State *L, struct service *service));
/* Makes the Lua code that is running raise until it has all returned. */
int interrupt_unwind(lua_State *L, struct host *host);
/* Outside Lua, once it has. */
void interrupt_end_unwinding(struct vm *vm, lua_State *thread);

/* ---- coroutines.c */

/* Replaces coroutine.resume, wrap and close with ones that know of fibers and of `active`. */
void coroutines_open(lua_State *L);

/* ---- trace.c */

/* `level` is that of the frame to name, or 0 for none. */
void trace_log(lua_State *L, struct host *host, const char *tag, const char *event, int level);
/* Sends the tag ahead of a call. */
void trace_send(lua_State *L, struct host *host, const struct address *to, const char *tag);
/* For a PTYPE_TRACE message: the next request from its source has that tag. */
void trace_expect(struct host *host, const struct message *message);
/* `force` is the protocol's flag: 1 on, 0 off, -1 neither. */
void trace_request(lua_State *L, struct fiber *fiber, int force);
void trace_begin(lua_State *L, struct fiber *fiber, const char *note);

/* Begins a trace whose steps go to each node's inspector, and not to the log. */
void trace_collect(lua_State *L, struct fiber *fiber, const char *id, const char *command);
/* Sends the node's inspector packed values, whose buffer it takes over. */
void inspector_tell(const struct service *from, struct buffer *values);

static inline void trace_event(lua_State *L, struct fiber *fiber, const char *event, int level)
{
    if (UNLIKELY(fiber->trace_tag))
        trace_log(L, fiber->host, fiber->trace_tag, event, level);
}

/* ---- snlua.c */

/* The cause that skynet.exit gives to service_end(). */
extern const char snlua_exit_cause[];
/* What the calls that an ending service had accepted fail with. The caller frees it. */
char *snlua_loss(const struct host *host);
/* Tells the launcher how `start` has ended: NULL for well. A service that failed is ended. */
void snlua_started(struct host *host, const char *failure);

/* ---- loader.c */

/* Reads the paths from the config. */
void loader_configure(void);
/* Gives a state, or the model for the services of a pool, the configured paths. */
void loader_set_paths(lua_State *L);
bool loader_is_builtin(const char *name);
/* Whether it is one of our helpers, which skynet has no counterpart of. A program that treats
 * skynet's services apart, by name, would take these for its own, so they are kept from its loader,
 * its preload and the launcher's list. */
bool loader_is_private(const char *name);
/* For vm_protect(). Sets up the environment and runs the service's main chunk. */
int loader_run(lua_State *L);

/* ---- search.c */

void search_configure(void);
/* Replaces require, loadfile, dofile and the searcher of Lua files. */
void search_open(lua_State *L);
/* To a stack of a module's name and the loaded modules, adds its loader and that one's argument.
 * Raises when there is none. */
void search_module(lua_State *L, struct host *host);
/* With the stack so, pushes what a loader in C returns. */
void search_open_c_module(lua_State *L);

/* ---- require.c */

int require_module(lua_State *L);
/* skynet.init */
int require_add_init(lua_State *L);

#endif
