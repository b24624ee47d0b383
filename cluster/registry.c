#include "cluster/registry.h"

#include "node/base/map.h"
#include "node/codec/reader.h"
#include "node/codec/writer.h"
#include "node/log/log.h"
#include "node/service/names.h"
#include "node/service/service.h"

#include <pthread.h>

struct registration {
    uint32_t handle;
    size_t size;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_name, by_handle;
static uint32_t query_handle;

/* Under the lock. */
static void drop(struct registration *registration)
{
    if (!registration)
        return;
    map_remove_text(&by_name, registration->name, registration->size);
    map_remove(&by_handle, registration->handle);
    free(registration);
}

static void drop_name_of(uint32_t handle)
{
    pthread_mutex_lock(&lock);
    drop(map_get(&by_handle, handle));
    pthread_mutex_unlock(&lock);
}

/* Under the lock. */
static void insert(const char *name, size_t size, uint32_t handle)
{
    struct registration *registration = must_zalloc(sizeof *registration + size + 1);
    registration->handle = handle;
    registration->size = size;
    memcpy(registration->name, name, size);

    struct registration *earlier = map_get(&by_handle, handle);
    if (earlier)
        log_warning(NULL, "@%s replaces @%s: a service has one cluster name", registration->name,
                    earlier->name);
    drop(earlier);
    map_put_text(&by_name, name, size, registration);
    map_put(&by_handle, handle, registration);
}

int registry_add(const char *name, size_t size, uint32_t handle, struct error *err)
{
    if (size == 0 || size > NAME_MAX_BYTES)
        return fail(err, "a cluster name must have 1 to %d bytes", NAME_MAX_BYTES);

    pthread_mutex_lock(&lock);
    struct registration *taken = map_get_text(&by_name, name, size);
    /* Nothing here sees a service on another node end, so its name may be given again. */
    if (taken && !handle_is_local(taken->handle)) {
        drop(taken);
        taken = NULL;
    }
    uint32_t owner = taken ? taken->handle : 0;
    if (!taken)
        insert(name, size, handle);
    pthread_mutex_unlock(&lock);
    if (taken)
        return fail(err, "the cluster name %.*s belongs to :%08x", (int)size, name, owner);

    if (handle_is_local(handle) && !service_on_end(handle, drop_name_of)) {
        drop_name_of(handle);
        return fail(err, "cannot register %.*s: there is no service :%08x", (int)size, name,
                    handle);
    }
    return 0;
}

void registry_remove(const char *name, size_t size)
{
    pthread_mutex_lock(&lock);
    drop(map_get_text(&by_name, name, size));
    pthread_mutex_unlock(&lock);
}

uint32_t registry_find(const char *name, size_t size)
{
    pthread_mutex_lock(&lock);
    const struct registration *registration = map_get_text(&by_name, name, size);
    uint32_t handle = registration ? registration->handle : 0;
    pthread_mutex_unlock(&lock);
    return handle;
}

uint32_t registry_resolve(const char *text, size_t size)
{
    if (size == 0 || size > NAME_MAX_BYTES + 1)
        return 0;
    if (text[0] == '@')
        return size == 1 ? query_handle : registry_find(text + 1, size - 1);

    char name[NAME_MAX_BYTES + 2];
    memcpy(name, text, size);
    name[size] = '\0';
    return route_find(name, size);
}

static void answer_query(const struct message *query)
{
    struct reader reader = reader_of(query->data, query->size);
    const char *name = "";
    size_t size = 0;
    uint32_t handle = reader_string(&reader, &name, &size) ? registry_find(name, size) : 0;
    if (!handle) {
        route_fail(0, query->source, query->session, "no such service: @%.*s is not registered",
                   (int)MIN_OF(size, NAME_MAX_BYTES), name);
        return;
    }
    struct buffer packed = {0};
    writer_uint64(&packed, handle);
    struct message *reply = message_wrap(packed.bytes, packed.size, NULL);
    route_send(NULL, query->source,
               message_stamp(reply, query_handle, PTYPE_RESPONSE, query->session));
}

static enum send_result take_query(struct outlet *outlet, struct service *sender,
                                   const struct address *to, struct message *message)
{
    if (message->flags & MESSAGE_CALL)
        answer_query(message);
    message_free(message);
    return SEND_OK;
}

int registry_start(struct error *err)
{
    static struct outlet queries = {.send = take_query};
    if (!query_handle)
        query_handle = service_launch_outlet(&queries, "clusternames", err);
    return query_handle ? 0 : -1;
}
