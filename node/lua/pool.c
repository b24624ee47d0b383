/* Pools: Lua states that several services share. A pool is a strand, so its services take turns,
 * and all but pool_reserve() runs in one of those. */
#include "node/base/release.h"
#include "node/config/config.h"
#include "node/lua/environment.h"

#include <pthread.h>

#if LUA_VERSION_NUM >= 505
#define GC_STEP_SIZE(bytes) ((size_t)(bytes))
#else
#define GC_STEP_SIZE(bytes) ((int)((bytes) / 1024 + 1))
#endif

enum {
    POOLS_PER_WORKER = 2,
    /* Some of the collector's steps take a time that grows with the state, so more pools open. */
    MOST_MEMBERS = 8192,
    /* A state up to this size is collected whenever a program asks, and kept when it is empty. */
    SMALL_STATE_BYTES = 1 << 20,
    /* A larger one spends one part in this many of its time on such collections. */
    COLLECTION_SHARE = 50,
};

/* Never freed, but it has a state only while it needs one. */
struct pool {
    struct strand strand;
    struct vm *vm;
    struct environment_model model;
    size_t hosts, most_hosts;
    uint64_t may_collect_ns;
    /* Under the lock. */
    struct pool *next;
    size_t members; /* hosts, and those on their way */
};

const struct config_key pool_config_keys[] = {
    {.name = "pooled",
     .help = "Names of services, separated by commas, that share Lua states; * for all of the "
             "program's."},
    {.name = "pool_states",
     .kind = CONFIG_INTEGER,
     .lowest = 1,
     .highest = 65536,
     .help = "How many states pooled services are spread over at first. By default, two for each "
             "worker."},
    {0},
};

static const char *pooled_names;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Each lane is a list of pools. New services go to the lanes in turn. */
static struct pool **lanes;
static size_t lane_count, next_lane;

void pools_configure(unsigned workers)
{
    pooled_names = config_text("pooled");
    lane_count = config_text("pool_states") ? (size_t)config_integer("pool_states")
                                            : (size_t)workers * POOLS_PER_WORKER;
    lanes = must_zalloc(lane_count * sizeof(struct pool *));
}

bool pools_exist(void)
{
    return pooled_names != NULL;
}

static bool is_pooled(const char *name)
{
    for (const char *rest = pooled_names; rest && *(rest += strspn(rest, ", "));) {
        size_t size = strcspn(rest, ", ");
        if ((size == 1 && *rest == '*' && !loader_is_builtin(name)) ||
            (strncmp(rest, name, size) == 0 && name[size] == '\0'))
            return true;
        rest += size;
    }
    return false;
}

struct pool *pool_reserve(struct service *service)
{
    if (!is_pooled(service->name))
        return NULL;
    pthread_mutex_lock(&lock);
    struct pool **place = &lanes[next_lane++ % lane_count];
    while (*place && (*place)->members == MOST_MEMBERS)
        place = &(*place)->next;
    if (!*place) {
        *place = must_zalloc_lines(sizeof **place);
        turn_init_strand(&(*place)->strand);
    }
    struct pool *pool = *place;
    pool->members++;
    pthread_mutex_unlock(&lock);
    service->strand = &pool->strand;
    return pool;
}

size_t pool_share_of_memory(const struct vm *vm)
{
    return vm->memory_bytes / vm->pool->hosts;
}

/* ---- The collector, which no one service may stop, retune or keep busy */

static int collect_garbage(lua_State *L)
{
    const char *option = luaL_optstring(L, 1, "collect");
    struct vm *vm = host_of(L)->vm;
    bool is_full = strcmp(option, "collect") == 0;
    if (!is_full && strcmp(option, "count") != 0 && strcmp(option, "step") != 0 &&
        strcmp(option, "isrunning") != 0) {
        bool names_mode = strcmp(option, "generational") == 0 || strcmp(option, "incremental") == 0;
        names_mode ? (void)lua_pushliteral(L, "incremental") : lua_pushinteger(L, 0);
        return 1;
    }
    uint64_t began_ns = clock_now_ns();
    if (is_full && vm->memory_bytes > SMALL_STATE_BYTES && began_ns < vm->pool->may_collect_ns) {
        lua_pushinteger(L, 0);
        return 1;
    }
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    if (is_full)
        vm->pool->may_collect_ns = began_ns + (clock_now_ns() - began_ns) * COLLECTION_SHARE;
    return lua_gettop(L);
}

/* ---- Coming and going */

static void open_state(struct pool *pool)
{
    pool->vm = vm_new();
    pool->vm->pool = pool;
    lua_State *L = pool->vm->L;
    /* A major collection would stop all of its services at once. */
    lua_gc(L, LUA_GCINC, 0, 0, 0);
    finalizers_open(L);
    lua_getglobal(L, "collectgarbage");
    lua_pushcclosure(L, collect_garbage, 1);
    lua_setglobal(L, "collectgarbage");

    environment_prepare(&pool->model, L);
}

void pool_admit(struct pool *pool, struct host *host)
{
    if (!pool->vm)
        open_state(pool);
    pool->hosts++;
    pool->most_hosts = MAX_OF(pool->most_hosts, pool->hosts);
    host->vm = pool->vm;
}

void pool_open_environment(lua_State *L, struct host *host)
{
    environment_open(&host->vm->pool->model, L, host);
}

static void evict(struct pool *pool, struct host *host)
{
    struct vm *vm = pool->vm;
    lua_State *L = vm->L;
    size_t share_bytes = pool_share_of_memory(vm);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (host->slots[slot])
            luaL_unref(L, LUA_REGISTRYINDEX, host->slots[slot]);
    }
    if (vm->resident == host) {
        vm->resident = NULL;
        lua_newtable(L);
        lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    }
    pool->hosts--;
    if (vm->memory_bytes <= SMALL_STATE_BYTES)
        return;
    bool is_emptying = pool->hosts < pool->most_hosts / 2;
    if (is_emptying) {
        pool->most_hosts--; /* so that one that stays this small stops counting as emptying */
        release_begin();
    }
    if (pool->hosts == 0) {
        vm_free(vm);
        pool->most_hosts = 0;
        pool->vm = NULL;
    } else {
        /* The collector is paced by what is allocated, and a pool that is emptying allocates
         * little. */
        lua_gc(L, LUA_GCSTEP, GC_STEP_SIZE(MIN_OF(share_bytes, (size_t)SMALL_STATE_BYTES)));
    }
    if (is_emptying)
        release_end();
}

void pool_leave(struct pool *pool, struct host *host)
{
    if (host)
        evict(pool, host);
    pthread_mutex_lock(&lock);
    pool->members--;
    pthread_mutex_unlock(&lock);
}
