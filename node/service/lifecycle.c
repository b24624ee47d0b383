/* Starting and ending services.
 *
 * Whoever ends a service first makes it unreachable, so that nothing more is sent to it, and
 * then sends it one last errand. Its own turn refuses all that comes before that errand, and frees
 * the service on reaching it. */
#include "node/service/lifecycle.h"

#include "node/log/log.h"
#include "node/service/module.h"
#include "node/service/names.h"
#include "node/service/retired.h"
#include "node/service/timers.h"

#include <pthread.h>

#define SPACES " \t\r\n"

struct end_hook {
    struct end_hook *next;
    void (*ended)(uint32_t handle);
};

static pthread_mutex_t hooks_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t exit_monitor;
static _Atomic size_t allocated;

static const char *skip_word(const char *text)
{
    text += strcspn(text, SPACES);
    return text + strspn(text, SPACES);
}

/* One block holds the launch line and, behind it, the name. */
static struct service *new_service(const struct module *module, const char *line, const char *name,
                                   size_t name_size)
{
    size_t line_size = strlen(line);
    char *text = must_zalloc(line_size + 1 + name_size + 1);
    memcpy(text, line, line_size + 1);
    struct service *service = must_zalloc_lines(sizeof *service);
    service->module = module;
    service->launch_line = text;
    service->name = memcpy(text + line_size + 1, name, name_size);
    turn_init_service(service);
    allocated++;
    return service;
}

static void free_service(struct service *service)
{
    free((char *)service->launch_line);
    free(service);
    allocated--;
}

size_t service_count(void)
{
    return allocated;
}

static uint32_t publish(struct service *service, struct error *err)
{
    uint32_t handle = handle_publish(service);
    if (!handle) {
        fail(err, "all %u handles of this node are in use", HANDLE_COUNTER_MASK);
        free_service(service);
    }
    return handle;
}

/* Until now the mailbox has counted as awake, which kept the service from running. */
static void release_to_workers(struct service *service)
{
    if (!mailbox_sleep(&service->mailbox))
        turn_wake(service);
}

static const struct module empty_module = {.name = "none"};

uint32_t service_launch_module(const struct module *module, const char *line, void *seed,
                               struct error *err)
{
    const char *arguments = skip_word(line);
    const char *name = module->named_by_argument && *arguments ? arguments : line;
    struct service *service = new_service(module, line, name, strcspn(name, SPACES));
    service->instance = seed;
    uint32_t handle = publish(service, err);
    if (!handle)
        return 0;

    struct service *launcher = turn_switch(service);
    bool started = module->start(service, arguments, err) == 0;
    turn_switch(launcher);
    if (started) {
        service->state |= SERVICE_STARTED;
        log_debug(service, "LAUNCH %s", line);
        /* The harbor gives the node its id while it starts. */
        handle = service_handle(service);
    } else {
        service_end(handle, "the service failed to start");
    }
    release_to_workers(service);
    return started ? handle : 0;
}

uint32_t service_launch(const char *line, struct error *err)
{
    line += strspn(line, SPACES);
    const struct module *module = module_find(line, strcspn(line, SPACES), err);
    return module ? service_launch_module(module, line, NULL, err) : 0;
}

uint32_t service_launch_outlet(struct outlet *outlet, const char *name, struct error *err)
{
    struct service *service = new_service(&empty_module, name, name, strlen(name));
    service->outlet = outlet;
    /* Only errands reach its mailbox, and it may take them at once. */
    mailbox_sleep(&service->mailbox);
    return publish(service, err);
}

bool service_post(uint32_t handle, struct errand *errand)
{
    struct service *service = handle_pin(handle);
    if (service) {
        service_enqueue(service, errand_message(errand));
        handle_unpin();
    }
    return service != NULL;
}

bool service_on_end(uint32_t handle, void (*ended)(uint32_t handle))
{
    struct service *service = handle_pin(handle);
    if (!service)
        return false;
    pthread_mutex_lock(&hooks_lock);
    struct end_hook **place = &service->end_hooks;
    while (*place && (*place)->ended != ended)
        place = &(*place)->next;
    if (!*place) {
        *place = must_zalloc(sizeof **place);
        (*place)->ended = ended;
    }
    pthread_mutex_unlock(&hooks_lock);
    handle_unpin();
    return true;
}

uint32_t service_exit_monitor(void)
{
    return exit_monitor;
}

void service_set_exit_monitor(uint32_t handle)
{
    exit_monitor = handle;
}

static void free_last_errand(struct errand *errand, struct service *service)
{
    free(errand);
}

bool service_end(uint32_t handle, const char *cause)
{
    struct service *service = handle_withdraw(handle);
    if (!service)
        return false;
    handle = service_handle(service);
    log_debug(service, "END: %s", cause);
    service->end_cause = cause;
    names_drop(service);
    for (struct end_hook *hook; (hook = service->end_hooks); free(hook)) {
        service->end_hooks = hook->next;
        hook->ended(handle);
    }
    uint32_t monitor = exit_monitor;
    if (monitor && !service->outlet)
        route_send(NULL, monitor, message_stamp(message_new(0), handle, PTYPE_CLIENT, 0));
    /* Only now may its callers hear of it, for they may take its names at once. */
    service->state |= SERVICE_ENDED;
    pressure_forget(service);

    struct errand *last = must_alloc(sizeof *last);
    last->run = free_last_errand;
    service_enqueue(service, errand_message(last));
    return true;
}

/* Returns whether the last errand was among them. */
static bool refuse_queued(struct service *service)
{
    bool reached_last = false;
    for (struct message *message; (message = mailbox_pop(&service->mailbox));) {
        if (message->flags & MESSAGE_ERRAND) {
            struct errand *errand = CONTAINER_OF(message, struct errand, message);
            reached_last |= errand->run == free_last_errand;
            errand->run(errand, NULL);
            continue;
        }
        if (message->flags & MESSAGE_CALL)
            route_fail(service_handle(service), message->source, message->session,
                       "%s (not handled)", service->end_cause);
        message_free(message);
    }
    return reached_last;
}

NEVER_INLINE bool service_wind_up(struct service *service)
{
    if (!refuse_queued(service))
        return false;
    if (service->module->stop && service_is(service, SERVICE_STARTED))
        service->module->stop(service);
    timers_cancel(service);
    refuse_queued(service);
    timers_free(service);
    observe_end(service);
    if (!service->outlet)
        retired_add(service);
    /* A signal handler must not find it any more. */
    turn_switch(NULL);
    atomic_signal_fence(memory_order_seq_cst);
    free_service(service);
    return true;
}
