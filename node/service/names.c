#include "node/service/names.h"

#include "node/base/map.h"
#include "node/service/service.h"

#include <pthread.h>

enum {
    CACHED_NAMES = 128,
    CACHED_NAME_BYTES = 48
};

struct local_name {
    struct local_name *next; /* of the same service */
    uint32_t handle;
    size_t size;
    char text[];
};

struct cached_name {
    uint64_t removals;
    uint32_t handle, size;
    char text[CACHED_NAME_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map names;
/* A name that was found stays right until one is removed. */
static _Alignas(CACHE_LINE) _Atomic uint64_t removals = 1;
static _Thread_local struct cached_name cache[CACHED_NAMES];

/* A name from before handle_set_node() lacks the node's id. */
static uint32_t with_node(uint32_t handle)
{
    return handle_node(handle) ? handle : handle | handle_this_node() << HANDLE_NODE_SHIFT;
}

int names_register(const char *name, size_t size, uint32_t handle, struct error *err)
{
    if (size > NAME_MAX_BYTES)
        return fail(err, "the name '%.40s...' is longer than %d bytes", name, NAME_MAX_BYTES);
    struct service *service = handle_pin(handle);
    if (!service && handle_is_local(handle))
        return fail(err, "cannot give the name '%s' to :%08x: no such service", name, handle);

    int result = 0;
    pthread_mutex_lock(&lock);
    struct local_name *entry = map_get_text(&names, name, size);
    /* Nothing here sees a remote service end, so its name may be given again. */
    if (entry && !handle_is_local(entry->handle)) {
        free(map_remove_text(&names, name, size));
        removals++;
        entry = NULL;
    }
    if (!entry) {
        entry = must_zalloc(sizeof *entry + size + 1);
        entry->handle = handle;
        entry->size = size;
        memcpy(entry->text, name, size);
        map_put_text(&names, name, size, entry);
        if (service) {
            entry->next = service->names;
            service->names = entry;
        }
    } else if (with_node(entry->handle) != with_node(handle)) {
        result = fail(err, "the name '%s' belongs to :%08x", name, with_node(entry->handle));
    }
    pthread_mutex_unlock(&lock);
    if (service)
        handle_unpin();
    return result;
}

uint32_t names_find(const char *name, size_t size)
{
    size_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + (unsigned char)name[i];
    struct cached_name *cached = &cache[hash % CACHED_NAMES];
    if (cached->removals == removals && cached->size == size &&
        memcmp(cached->text, name, size) == 0)
        return with_node(cached->handle);

    pthread_mutex_lock(&lock);
    const struct local_name *entry = map_get_text(&names, name, size);
    uint32_t handle = entry ? with_node(entry->handle) : 0;
    if (entry && size <= CACHED_NAME_BYTES) {
        *cached = (struct cached_name){removals, handle, (uint32_t)size};
        memcpy(cached->text, name, size);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

void names_each(void (*visit)(void *context, const char *name, uint32_t handle), void *context)
{
    pthread_mutex_lock(&lock);
    MAP_EACH (item, &names) {
        const struct local_name *entry = item->value;
        visit(context, entry->text, with_node(entry->handle));
    }
    pthread_mutex_unlock(&lock);
}

void names_drop(struct service *service)
{
    if (!service->names)
        return;
    pthread_mutex_lock(&lock);
    for (struct local_name *entry; (entry = service->names); free(entry)) {
        service->names = entry->next;
        map_remove_text(&names, entry->text, entry->size);
    }
    removals++;
    pthread_mutex_unlock(&lock);
}
