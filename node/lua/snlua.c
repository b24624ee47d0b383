/* The module of Lua services: their launch, their first turn and their last. */
#include "node/log/log.h"
#include "node/lua/launch.h"
#include "node/lua/runtime.h"
#include "node/node.h"

#define OUTCOME_UNKNOWN " (outcome unknown)"

struct launch {
    struct errand load;
    struct pool *pool;
    launch_done *done;
    void *context;
};

static void tell_launcher(struct host *host, uint32_t handle, const char *failure)
{
    struct launch *launch = host->launch;
    host->launch = NULL;
    if (launch && launch->done)
        launch->done(launch->context, handle, failure);
    free(launch);
}

void snlua_started(struct host *host, const char *failure)
{
    /* In this order, so that the launcher finds its names free. */
    if (failure)
        service_end(host_handle(host), "the service failed to start");
    tell_launcher(host, failure ? 0 : host_handle(host), failure);
    host->has_exited |= failure != NULL;
}

static int start_unless_begun(lua_State *L)
{
    if (!current_host->has_called_start)
        snlua_started(current_host, NULL);
    return 0;
}

/* With skynet.core.callback in place of skynet.start, a service either calls skynet.init_service
 * from a timeout of 0, which comes before this one, or has nothing more to do. */
static void await_own_start(struct host *host)
{
    lua_pushcfunction(host->vm->L, start_unless_begun);
    wait_end_soon(host, wait_begin_callback(host->vm->L, host, NULL, HOST_NO_TIMEOUT));
}

static void load(struct errand *errand, struct service *service)
{
    if (!service)
        return;
    struct host *host = service->instance;
    if (host->launch->pool)
        pool_admit(host->launch->pool, host);
    else
        host->vm = vm_new();
    host->is_loading = true;
    char *failure = vm_protect(host, loader_run, NULL, true);
    host->is_loading = false;
    bool lacks_start = !host->has_called_start && !host->has_exited;
    if (failure && !host->has_exited) {
        snlua_started(host, failure);
    } else if (lacks_start && host->slots[SLOT_FILTER]) {
        await_own_start(host);
    } else if (lacks_start) {
        if (!node_is_aborting())
            log_warning(service, "never called skynet.start");
        snlua_started(host, NULL);
        host_run_ready(host);
    }
    free(failure);
}

static int start(struct service *service, const char *arguments, struct error *err)
{
    if (!*arguments)
        return fail(err, "snlua needs the name of a Lua service");
    struct launch *launch = must_alloc(sizeof *launch);
    *launch = service->instance ? *(struct launch *)service->instance : (struct launch){0};
    launch->load.run = load;
    launch->pool = pool_reserve(service);
    if (launch->done && !loader_is_private(service->name))
        service->state |= SERVICE_LISTED;

    struct host *host = must_alloc(whole_lines(sizeof *host));
    *host = (struct host){.service = service, .launch = launch};
    list_init(&host->woken);
    list_init(&host->forked);
    service->instance = host;
    service->handler = dispatch_message;
    mailbox_push_front(&service->mailbox, errand_message(&launch->load));
    return 0;
}

char *snlua_loss(const struct host *host)
{
    /* Whoever is killing it may not have got as far as saying why. */
    bool is_known = service_is(host->service, SERVICE_ENDED);
    struct buffer loss = {0};
    const char *cause = is_known ? host->service->end_cause : snlua_exit_cause;
    buffer_append(&loss, cause, strlen(cause));
    buffer_append(&loss, OUTCOME_UNKNOWN, sizeof OUTCOME_UNKNOWN);
    return loss.bytes;
}

static void end_fibers(struct host *host)
{
    char *cause = snlua_loss(host);
    dispatch_end_pause(host, cause);
    do {
        waits_end_all(host, cause);
        for (struct list *link; (link = list_shift(&host->forked));)
            fiber_kill(CONTAINER_OF(link, struct fiber, link), NULL, cause);
    } while (host->wait_count > 0);
    free(cause);
}

/* Finalizers may still send and log. Timers and forks are refused once a service has exited. */
static void close_state(struct host *host)
{
    struct vm *vm = host->vm;
    if (vm->pool)
        finalizers_run(host);
    host_close_parts(host);
    if (vm->pool) {
        pool_leave(vm->pool, host);
        return;
    }
    current_host = host;
    vm_free(vm);
    current_host = NULL;
}

static void stop(struct service *service)
{
    struct host *host = service->instance;
    bool left_by_itself = service->end_cause == snlua_exit_cause;

    host->has_exited = true;
    if (host->vm) {
        end_fibers(host);
        close_state(host);
    } else if (host->launch->pool) {
        pool_leave(host->launch->pool, NULL);
    }
    tell_launcher(host, 0, left_by_itself ? NULL : service->end_cause);
    host_free_parts(host);
    free(host);
}

const char snlua_exit_cause[] = "the service has exited";

const struct module snlua_module = {
    .name = "snlua",
    .named_by_argument = true,
    .start = start,
    .stop = stop,
    .expire = dispatch_timer,
    .signal = interrupt_signal,
    .interrupt = interrupt_turn,
};

uint32_t host_launch(const char *line, launch_done *done, void *context)
{
    struct error err;
    struct launch launch = {.done = done, .context = context};
    uint32_t handle = service_launch_module(&snlua_module, line, &launch, &err);
    if (!handle)
        done(context, 0, err.text);
    return handle;
}
