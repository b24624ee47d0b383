/* skynet.h. A context is the service itself, under another name. */
#include "node/service/c_service.h"

#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/log/log.h"
#include "node/service/commands.h"
#include "node/service/lifecycle.h"
#include "node/service/module.h"
#include "node/service/timers.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>

struct c_service {
    void *instance;
    skynet_cb callback;
    void *user_data;
    _Atomic uint32_t last_session;
    struct command_result result;
    /* The calls that it has taken and not yet answered or passed on, to fail when it ends. They
     * have a lock, since a thread of the module's own may answer. */
    pthread_mutex_t lock;
    struct map accepted;
};

static struct service *service_of(struct skynet_context *context)
{
    return (struct service *)context;
}

static const struct c_module *module_of(const struct service *service)
{
    return (const struct c_module *)service->module;
}

static uint64_t call_key(uint32_t caller, int32_t session)
{
    return (uint64_t)caller << 32 | (uint32_t)session;
}

/* Returns whether it was an accepted call. */
static bool settle_call(struct c_service *self, uint32_t caller, int32_t session)
{
    pthread_mutex_lock(&self->lock);
    bool was_accepted = map_remove(&self->accepted, call_key(caller, session));
    pthread_mutex_unlock(&self->lock);
    return was_accepted;
}

static int32_t new_session(struct c_service *self)
{
    return (int32_t)(self->last_session++ % INT32_MAX) + 1;
}

static void handle(struct service *service, struct message *message)
{
    struct c_service *self = service->instance;
    message = message_detach(message);
    struct message header = *message;
    if (header.flags & MESSAGE_CALL) {
        if (self->callback) {
            pthread_mutex_lock(&self->lock);
            map_put(&self->accepted, call_key(header.source, header.session), self);
            pthread_mutex_unlock(&self->lock);
        } else {
            route_fail(service_handle(service), header.source, header.session,
                       "the service has no callback");
        }
    }
    /* From here on only the payload is left, which the callback may keep. */
    if (!(header.flags & MESSAGE_INLINE))
        free(message);
    void *payload = header.size > 0 ? header.data : NULL;
    bool kept = self->callback &&
                self->callback((struct skynet_context *)service, self->user_data, header.type,
                               header.session, header.source, payload, header.size);
    if (!kept || !payload)
        free_of_size(header.data, header.size);
}

static void expire(struct service *service, struct timer *timer)
{
    int32_t session = timer->session;
    free(timer);
    handle(service, message_stamp(message_new(0), 0, PTYPE_RESPONSE, session));
}

static void stop(struct service *service)
{
    struct c_service *self = service->instance;
    if (module_of(service)->release)
        module_of(service)->release(self->instance);
    MAP_EACH (entry, &self->accepted)
        route_fail(service_handle(service), (uint32_t)(entry->id >> 32), (int32_t)entry->id,
                   "%s (outcome unknown)", service->end_cause);
    for (struct timer *timer; (timer = timers_take_any(service));)
        free(timer);
    map_free(&self->accepted);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static int start(struct service *service, const char *arguments, struct error *err)
{
    const struct c_module *module = module_of(service);
    struct c_service *self = must_zalloc(sizeof *self);
    pthread_mutex_init(&self->lock, NULL);
    if (module->create && !(self->instance = module->create())) {
        free(self);
        return fail(err, "%s_create returned NULL", module->module.name);
    }
    service->instance = self;
    service->handler = handle;
    int result = module->init(self->instance, (struct skynet_context *)service,
                              *arguments ? arguments : NULL);
    if (result == 0)
        return 0;
    stop(service);
    return fail(err, "%s_init returned %d", module->module.name, result);
}

static void pass_signal(struct service *service, int number)
{
    const struct c_service *self = service->instance;
    if (module_of(service)->signal)
        module_of(service)->signal(self->instance, number);
}

const struct module c_service_host = {
    .start = start, .stop = stop, .signal = pass_signal, .expire = expire};

void skynet_callback(struct skynet_context *context, void *user_data, skynet_cb callback)
{
    struct c_service *self = service_of(context)->instance;
    self->callback = callback;
    self->user_data = user_data;
}

/* NULL for the context of a Lua service, which a C module can find in the registry. */
static struct c_service *c_service_of(struct service *service)
{
    return service && service->handler == handle ? service->instance : NULL;
}

static int send_to(struct service *service, uint32_t source, const struct address *to, int type,
                   int session, void *payload, size_t size)
{
    struct c_service *self = c_service_of(service);
    bool owns_payload = type & PTYPE_TAG_DONTCOPY,
         is_call = (type & PTYPE_TAG_ALLOCSESSION) && self;
    if (is_call)
        session = new_session(self);
    if (size > route_max_message() || !to || (!to->outlet && !to->handle)) {
        if (owns_payload)
            free(payload);
        /* A send of nothing to 0 is how a module takes a session. */
        return size > route_max_message() ? -2 : to && !payload ? session : -1;
    }
    if (source == 0 && service)
        source = service_handle(service);
    struct message *message = owns_payload ? message_wrap(payload, size, NULL)
                                           : message_copy(payload, payload ? size : 0);
    message_stamp(message, source, type & 0xff, session);
    bool is_reply = message_is_reply(message);
    bool was_accepted =
        self && session && !is_call && settle_call(self, is_reply ? to->handle : source, session);
    bool is_passed_on = was_accepted && !is_reply;
    if (is_call || is_passed_on)
        message->flags |= MESSAGE_CALL;

    enum send_result result =
        route_send_to(service == service_current() ? service : NULL, to, message);
    if (result <= SEND_CROWDED)
        return session;
    if (is_passed_on)
        route_fail(to->handle, source, session, "%s", route_refusal(result));
    return -1;
}

int skynet_send(struct skynet_context *context, uint32_t source, uint32_t destination, int type,
                int session, void *payload, size_t size)
{
    return send_to(service_of(context), source, &(struct address){.handle = destination}, type,
                   session, payload, size);
}

int skynet_sendname(struct skynet_context *context, uint32_t source, const char *destination,
                    int type, int session, void *payload, size_t size)
{
    struct address to;
    bool known = route_parse(destination, strlen(destination), &to);
    return send_to(service_of(context), source, known ? &to : NULL, type, session, payload, size);
}

static int32_t start_timeout(struct service *service, const char *centiseconds)
{
    int32_t session = new_session(service->instance);
    double delay_cs = centiseconds ? strtod(centiseconds, NULL) : 0;
    if (delay_cs > 0) {
        struct timer *timer = must_zalloc(sizeof *timer);
        timer->session = session;
        timer_start(service, timer, timer_delay_ns(delay_cs));
    } else {
        service_enqueue(service, message_stamp(message_new(0), 0, PTYPE_RESPONSE, session));
    }
    return session;
}

const char *skynet_command(struct skynet_context *context, const char *command,
                           const char *parameter)
{
    static _Thread_local struct command_result result_for_lua;
    struct service *service = service_of(context);
    struct c_service *self = c_service_of(service);
    struct command_result *result = self ? &self->result : &result_for_lua;
    if (!self || strcmp(command, "TIMEOUT") != 0)
        return command_run(service, command, parameter, result);
    snprintf(result->text, sizeof result->text, "%d", start_timeout(service, parameter));
    return result->text;
}

void skynet_error(struct skynet_context *context, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;
    struct service *service = service_of(context);
    if (service && service == service_current())
        log_text(service, LOG_LEVEL_INFO, text, (size_t)size);
    else
        log_info(service, "%s", text);
    free(text);
}

uint32_t skynet_queryname(struct skynet_context *context, const char *name)
{
    struct address address;
    return route_parse(name, strlen(name), &address) ? address.handle : 0;
}

int skynet_isremote(struct skynet_context *context, uint32_t handle, int *harbor)
{
    if (harbor)
        *harbor = (int)handle_node(handle);
    return !handle_is_local(handle);
}

uint32_t skynet_current_handle(void)
{
    return service_current() ? service_handle(service_current()) : 0;
}

uint64_t skynet_now(void)
{
    return clock_program_cs();
}

void skynet_debug_memory(const char *label)
{
    const struct service *service = service_current();
    log_info(service, "%s: %" PRIu64 " bytes", label,
             service ? RELAXED_LOAD(&service->stats.memory_bytes) : 0);
}

void *skynet_lalloc(void *block, size_t old_size, size_t new_size)
{
    if (new_size > 0)
        return realloc(block, new_size);
    free(block);
    return NULL;
}
