#include "node/service/retired.h"

#include "node/base/map.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map sums_by_name;

static struct retired *sums_for(const char *name)
{
    struct retired *sums = map_get_text(&sums_by_name, name, strlen(name));
    if (!sums && sums_by_name.count >= RETIRED_NAMES) {
        name = RETIRED_OTHERS;
        sums = map_get_text(&sums_by_name, name, strlen(name));
    }
    if (!sums)
        map_put_text(&sums_by_name, name, strlen(name), sums = must_zalloc(sizeof *sums));
    return sums;
}

void retired_add(const struct service *service)
{
    pthread_mutex_lock(&lock);
    struct retired *sums = sums_for(service->name);
    sums->services++;
    sums->messages += RELAXED_LOAD(&service->stats.messages);
    sums->cpu_ns += RELAXED_LOAD(&service->stats.cpu_ns);
    pthread_mutex_unlock(&lock);
}

void retired_each(void (*visit)(void *context, const char *name, const struct retired *sums),
                  void *context)
{
    pthread_mutex_lock(&lock);
    MAP_EACH (entry, &sums_by_name)
        visit(context, entry->key->bytes, entry->value);
    pthread_mutex_unlock(&lock);
}
