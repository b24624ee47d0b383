/* What looks on at a service: watchers, a lease, the message log, and overload warnings. */
#include "node/service/lifecycle.h"

#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/config/config.h"
#include "node/log/log.h"

#include <errno.h>
#include <inttypes.h>

#define OVERLOAD_FORGOTTEN_NS (60 * NS_PER_S)
#define UNPRUNED_WATCHES 16

/* Sets the lease, or else turns the message log on or off. */
struct change {
    struct errand errand;
    const _Atomic uint64_t *lease_until_ns;
    bool log_messages;
};

static struct service_extras *extras_of(struct service *service)
{
    if (!service->extras)
        service->extras = must_zalloc(sizeof *service->extras);
    return service->extras;
}

static void set_message_log(struct service *service, bool on)
{
    struct service_extras *extras = extras_of(service);
    if (on && !extras->message_log) {
        const char *folder = config_text("logpath");
        char *path = must_format("%s/%08x.log", folder ? folder : ".", service_handle(service));
        extras->message_log = fopen(path, "ae");
        if (extras->message_log)
            log_info(service, "messages are logged to %s", path);
        else
            log_error(service, "cannot log messages to %s: %s", path, strerror(errno));
        free(path);
    } else if (!on && extras->message_log) {
        fclose(extras->message_log);
        extras->message_log = NULL;
    }
}

static void apply_change(struct errand *errand, struct service *service)
{
    struct change *change = CONTAINER_OF(errand, struct change, errand);
    if (service) {
        if (change->lease_until_ns)
            extras_of(service)->lease_until_ns = change->lease_until_ns;
        else
            set_message_log(service, change->log_messages);
        service->state |= SERVICE_OBSERVED;
    }
    free(change);
}

static bool post_change(uint32_t handle, const _Atomic uint64_t *lease_until_ns, bool log_messages)
{
    struct change *change = must_alloc(sizeof *change);
    *change = (struct change){{.run = apply_change}, lease_until_ns, log_messages};
    bool posted = service_post(handle, &change->errand);
    if (!posted)
        free(change);
    return posted;
}

bool service_set_lease(uint32_t handle, const _Atomic uint64_t *until_ns)
{
    return post_change(handle, until_ns, false);
}

bool observe_set_message_log(uint32_t handle, bool on)
{
    return post_change(handle, NULL, on);
}

static void log_message(FILE *file, const struct message *message)
{
    fprintf(file, ":%08x %d %d %" PRIu64 " ", message->source, message->type, message->session,
            clock_program_ns() / NS_PER_CS);
    for (uint32_t i = 0; i < message->size; i++)
        fprintf(file, "%02x", ((const unsigned char *)message->data)[i]);
    fputc('\n', file);
    fflush(file);
}

NEVER_INLINE bool observe_message(struct service *service, const struct message *message)
{
    const struct service_extras *extras = service->extras;
    if (service_is(service, SERVICE_ENDED))
        return false;
    if (extras->lease_until_ns && clock_now_ns() > *extras->lease_until_ns) {
        service_end(service_handle(service), "the service's lease has lapsed");
        return false;
    }
    if (extras->message_log && !(message->flags & MESSAGE_ERRAND))
        log_message(extras->message_log, message);
    return true;
}

/* The most frequent source among the messages that the consumer has taken. */
static uint32_t top_sender(const struct mailbox *mailbox, size_t *most)
{
    struct map counts = {0};
    uint32_t top = 0;
    *most = 0;
    for (const struct inbox_item *item = mailbox->taken; item; item = item->next) {
        uint32_t source = CONTAINER_OF(item, struct message, link)->source;
        size_t *count = map_get(&counts, source);
        if (!count)
            map_put(&counts, source, count = must_zalloc(sizeof *count));
        if (++*count > *most) {
            *most = *count;
            top = source;
        }
    }
    MAP_EACH (entry, &counts)
        free(entry->value);
    map_free(&counts);
    return top;
}

NEVER_INLINE void observe_overload(struct service *service, size_t length)
{
    struct service_extras *extras = extras_of(service);
    uint64_t now_ns = task_lap_began_ns();
    if (length < 2 * extras->overload_length &&
        now_ns - extras->overload_ns < OVERLOAD_FORGOTTEN_NS)
        return;
    extras->overload_length = length;
    extras->overload_ns = now_ns;
    size_t count;
    char sender[128];
    route_describe(&(struct address){.handle = top_sender(&service->mailbox, &count)}, 0, sender,
                   sizeof sender);
    log_warning(service, "May overload, message queue length = %zu, of which %zu from %s", length,
                count, sender);
}

/* Or a service that lives long would keep a call for every watcher that it has outlived. */
static void prune_watches(struct service_extras *extras)
{
    struct map kept = {0};
    MAP_EACH (entry, &extras->watches) {
        if (!handle_is_gone((uint32_t)(entry->id >> 32)))
            map_put(&kept, entry->id, entry->value);
    }
    map_free(&extras->watches);
    extras->watches = kept;
    extras->watches_pruned_at = kept.count;
}

NEVER_INLINE void observe_note_watch(struct service *service, struct message *message)
{
    struct service_extras *extras = extras_of(service);
    uint64_t key = (uint64_t)message->source << 32 | (uint32_t)message->session;
    if (message->flags & MESSAGE_CALL)
        map_put(&extras->watches, key, service);
    else
        map_remove(&extras->watches, key);
    message_free(message);
    if (extras->watches.count > 2 * extras->watches_pruned_at + UNPRUNED_WATCHES)
        prune_watches(extras);
}

void observe_unwatch(uint32_t watched, uint32_t watcher, int32_t session)
{
    route_send(NULL, watched, message_stamp(message_new(0), watcher, PTYPE_WATCH, session));
}

void observe_end(struct service *service)
{
    struct service_extras *extras = service->extras;
    if (!extras)
        return;
    MAP_EACH (entry, &extras->watches)
        route_fail(service_handle(service), (uint32_t)(entry->id >> 32), (int32_t)entry->id, "%s",
                   service->end_cause);
    map_free(&extras->watches);
    set_message_log(service, false);
    free(extras);
}
