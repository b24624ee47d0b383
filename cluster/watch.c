#include "cluster/watch.h"

#include "node/base/map.h"
#include "node/service/service.h"

#include <pthread.h>

struct watcher {
    watch_handler *handler;
};

struct notice {
    struct errand errand;
    watch_handler *handler;
    struct cluster_event event;
    char cause[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map watchers; /* by handle */

static void remove_watcher(uint32_t handle)
{
    pthread_mutex_lock(&lock);
    free(map_remove(&watchers, handle));
    pthread_mutex_unlock(&lock);
}

void watch_add(uint32_t handle, watch_handler *handler)
{
    struct watcher *watcher = must_alloc(sizeof *watcher);
    watcher->handler = handler;
    pthread_mutex_lock(&lock);
    free(map_put(&watchers, handle, watcher));
    pthread_mutex_unlock(&lock);
    if (!service_on_end(handle, remove_watcher))
        remove_watcher(handle);
}

static void deliver(struct errand *errand, struct service *service)
{
    struct notice *notice = CONTAINER_OF(errand, struct notice, errand);
    if (service)
        notice->handler(service, &notice->event);
    free(notice);
}

void watch_notify(const char *node, bool up, const char *cause)
{
    size_t size = cause ? strlen(cause) : 0;
    pthread_mutex_lock(&lock);
    MAP_EACH (entry, &watchers) {
        struct notice *notice = must_zalloc(sizeof *notice + size + 1);
        notice->errand.run = deliver;
        notice->handler = ((struct watcher *)entry->value)->handler;
        notice->event = (struct cluster_event){node, up, up ? NULL : notice->cause};
        if (cause)
            memcpy(notice->cause, cause, size + 1);
        if (!service_post((uint32_t)entry->id, &notice->errand))
            free(notice);
    }
    pthread_mutex_unlock(&lock);
}
