#include "node/service/route.h"

#include "node/log/log.h"
#include "node/service/lifecycle.h"
#include "node/service/names.h"

#include <stdarg.h>

static _Atomic(struct outlet *) harbor;
static size_t max_message_bytes = UINT32_MAX, mailbox_limit_bytes = SIZE_MAX;

void route_init(size_t max_message, size_t mailbox_limit)
{
    max_message_bytes = max_message;
    mailbox_limit_bytes = mailbox_limit;
}

size_t route_max_message(void)
{
    return max_message_bytes;
}

void route_set_harbor(struct outlet *outlet)
{
    harbor = outlet;
}

struct message *message_detach(struct message *message)
{
    if (!message->owner)
        return message;
    struct message *copy;
    if (message->owner->expand) {
        size_t size;
        void *block = message->owner->expand(message, &size);
        copy = message_wrap(block, size, NULL);
    } else {
        copy = message_copy(message->data, message->size);
    }
    message_stamp(copy, message->source, message->type, message->session);
    copy->flags |= message->flags & MESSAGE_CALL;
    message_free(message);
    return copy;
}

static NEVER_INLINE enum send_result refuse(struct message *message, enum send_result result)
{
    message_free(message);
    return result;
}

static NEVER_INLINE enum send_result send_out(struct outlet *outlet, struct service *sender,
                                              const struct address *to, struct message *message)
{
    if (!outlet)
        return refuse(message, SEND_NO_SERVICE);
    if (UNLIKELY(message->owner))
        message = message_detach(message);
    if (UNLIKELY(message->size > max_message_bytes))
        return refuse(message, SEND_TOO_LARGE);
    return outlet->send(outlet, message_is_reply(message) ? NULL : sender, to, message);
}

static bool is_full(const struct service *receiver)
{
    return mailbox_load_bytes(mailbox_load(&receiver->mailbox)) >= mailbox_limit_bytes;
}

bool route_is_full(uint32_t handle)
{
    const struct service *receiver = handle_pin(handle);
    if (!receiver)
        return false;
    bool full = is_full(receiver);
    handle_unpin();
    return full;
}

static inline enum send_result send_in(struct service *receiver, struct service *sender,
                                       struct message *message)
{
    bool is_reply = message_is_reply(message);
    bool crowded = !is_reply && service_is(receiver, SERVICE_OVERFULL | SERVICE_STALLED);
    if (UNLIKELY(message->size > max_message_bytes))
        return refuse(message, SEND_TOO_LARGE);
    bool full = UNLIKELY(crowded) && is_full(receiver);
    if (full && !(message->flags & MESSAGE_ADMITTED))
        return refuse(message, SEND_FULL);
    message->flags &= ~MESSAGE_ADMITTED;
    bool is_sample = service_enqueue(receiver, message);
    if (full)
        return SEND_CROWDED;
    return UNLIKELY(crowded || (is_sample && !is_reply)) ? pressure_after_send(receiver, sender)
                                                         : SEND_OK;
}

HOT_PATH enum send_result route_send(struct service *sender, uint32_t destination,
                                     struct message *message)
{
    struct service *receiver = handle_pin(destination);
    if (!receiver) {
        struct outlet *outlet = handle_is_local(destination) ? NULL : harbor;
        return send_out(outlet, sender, &(struct address){outlet, destination}, message);
    }
    struct outlet *outlet = receiver->outlet;
    enum send_result result =
        LIKELY(!outlet) ? send_in(receiver, sender, message)
                        : send_out(outlet, sender, &(struct address){outlet, destination}, message);
    handle_unpin();
    return result;
}

enum send_result route_send_to(struct service *sender, const struct address *to,
                               struct message *message)
{
    if (!to->outlet)
        return route_send(sender, to->handle, message);
    return send_out(to->outlet, sender, to, message);
}

enum send_result route_deliver(uint32_t destination, struct message *message)
{
    bool is_call = message->flags & MESSAGE_CALL;
    uint32_t caller = message->source;
    int32_t session = message->session;
    enum send_result result = route_send(NULL, destination, message);
    if (result > SEND_CROWDED && is_call)
        route_fail(destination, caller, session, "%s", route_refusal(result));
    return result;
}

NEVER_INLINE void route_fail(uint32_t from, uint32_t caller, int32_t session, const char *format,
                             ...)
{
    char cause[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    struct message *message = message_copy(cause, MIN_OF(strlen(cause), max_message_bytes));
    route_send(NULL, caller, message_stamp(message, from, PTYPE_ERROR, session));
}

void route_reject(const struct service *receiver, const struct message *message, const char *cause)
{
    if (message->flags & MESSAGE_CALL)
        route_fail(service_handle(receiver), message->source, message->session, "%s", cause);
    else
        log_warning(receiver, "dropped a message of type %d from :%08x: %s", message->type,
                    message->source, cause);
}

NEVER_INLINE bool route_parse(const char *text, size_t size, struct address *address)
{
    *address = (struct address){.name = text, .name_size = size};
    if (text[0] == ':') {
        *address = (struct address){.handle = (uint32_t)strtoul(text + 1, NULL, 16)};
    } else if (text[0] == '.') {
        address->handle = names_find(text, size);
        return address->handle != 0;
    } else {
        struct outlet *outlet = harbor;
        address->handle = outlet && outlet->resolve ? outlet->resolve(outlet, text, size) : 0;
        address->outlet = address->handle ? NULL : outlet;
    }
    return true;
}

uint32_t route_find(const char *text, size_t size)
{
    struct address address;
    if (text[0] == ':' || text[0] == '.')
        return route_parse(text, size, &address) ? address.handle : 0;
    struct outlet *outlet = harbor;
    return outlet && outlet->find ? outlet->find(outlet, text, size) : 0;
}

bool route_forget(const struct address *to, uint32_t caller, int32_t session)
{
    const struct service *receiver = to->outlet ? NULL : handle_pin(to->handle);
    struct address target = *to;
    if (!to->outlet) {
        target = (struct address){.handle = to->handle};
        target.outlet = receiver ? receiver->outlet : handle_is_local(to->handle) ? NULL : harbor;
    }
    bool was_waiting = target.outlet && target.outlet->forget &&
                       target.outlet->forget(target.outlet, &target, caller, session);
    if (receiver)
        handle_unpin();
    return was_waiting;
}

static void describe_handle(const char *name, uint32_t handle, char *text, size_t capacity)
{
    char where[32];
    int size = snprintf(where, sizeof where, ":%08x", handle);
    if (!handle_is_local(handle))
        snprintf(where + size, sizeof where - (size_t)size, " on node %u", handle_node(handle));
    if (name && handle)
        snprintf(text, capacity, "%s (%s)", name, where);
    else
        snprintf(text, capacity, "%s", name ? name : where);
}

void route_describe(const struct address *to, uint32_t answerer, char *text, size_t capacity)
{
    if (to->outlet && to->outlet != harbor && to->outlet->describe) {
        to->outlet->describe(to->outlet, to, text, capacity);
        return;
    }
    uint32_t handle = to->handle ? to->handle : answerer;
    const struct service *target = handle_pin(handle);
    struct outlet *outlet = target ? target->outlet : NULL;
    if (outlet && outlet->describe)
        outlet->describe(outlet, &(struct address){outlet, handle}, text, capacity);
    else
        describe_handle(to->name || !target ? to->name : target->name, handle, text, capacity);
    if (target)
        handle_unpin();
}

const char *route_refusal(enum send_result result)
{
    switch (result) {
    case SEND_TOO_LARGE:
        return "the message is larger than max_message (not sent)";
    case SEND_FULL:
        return "too much is queued for it already (not sent)";
    default:
        return "no such service (not sent)";
    }
}
