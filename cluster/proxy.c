#include "cluster/proxy.h"

#include "node/base/buffer.h"
#include "node/base/list.h"
#include "node/base/map.h"
#include "node/service/service.h"

#include <pthread.h>

/* Up to this many proxies for handles are simply kept. */
#define KEPT_PROXIES 256
#define WATCH_SESSION 1

struct proxy {
    struct outlet outlet;
    /* Constant. */
    uint32_t handle;
    struct address target;
    struct buffer key; /* the target, which ends in its name */
    /* Under the lock. In `unwatched` or `stale`, or in neither. */
    struct list link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_target, by_handle;
static size_t numeric_count;
static struct list unwatched = LIST_INITIALIZER(unwatched), stale = LIST_INITIALIZER(stale);

/* An error from the peer says that the service is gone, unless its mailbox was too full to watch
 * it. One from the link says nothing. */
static void end_watch(struct proxy *proxy, const struct message *error)
{
    const char *full = route_refusal(SEND_FULL);
    bool was_full = error->size == strlen(full) && memcmp(error->data, full, error->size) == 0;
    pthread_mutex_lock(&lock);
    list_remove(&proxy->link);
    list_append(error->source && !was_full ? &stale : &unwatched, &proxy->link);
    pthread_mutex_unlock(&lock);
}

static enum send_result forward(struct outlet *outlet, struct service *sender,
                                const struct address *to, struct message *message)
{
    struct proxy *proxy = CONTAINER_OF(outlet, struct proxy, outlet);
    struct outlet *node = proxy->target.outlet;
    if (LIKELY(!message_is_reply(message)))
        return node->send(node, sender, &proxy->target, message);
    if (message->type == PTYPE_ERROR && message->session == WATCH_SESSION && !proxy->target.name)
        end_watch(proxy, message);
    message_free(message);
    return SEND_OK;
}

static bool forget(struct outlet *outlet, const struct address *to, uint32_t caller,
                   int32_t session)
{
    return route_forget(&CONTAINER_OF(outlet, struct proxy, outlet)->target, caller, session);
}

static void describe(struct outlet *outlet, const struct address *to, char *text, size_t capacity)
{
    route_describe(&CONTAINER_OF(outlet, struct proxy, outlet)->target, 0, text, capacity);
}

static void free_proxy(struct proxy *proxy)
{
    buffer_free(&proxy->key);
    free(proxy);
}

static void on_end(uint32_t handle)
{
    pthread_mutex_lock(&lock);
    struct proxy *proxy = map_remove(&by_handle, handle);
    map_remove_text(&by_target, proxy->key.bytes, proxy->key.size);
    list_remove(&proxy->link);
    numeric_count -= !proxy->target.name;
    pthread_mutex_unlock(&lock);
    free_proxy(proxy);
}

/* The handle of the first proxy in a list, which it leaves; or 0. */
static uint32_t take_first(struct list *list)
{
    pthread_mutex_lock(&lock);
    struct list *link = numeric_count > KEPT_PROXIES ? list_shift(list) : NULL;
    uint32_t handle = link ? CONTAINER_OF(link, struct proxy, link)->handle : 0;
    pthread_mutex_unlock(&lock);
    return handle;
}

static void collect(void)
{
    uint32_t handle;
    while ((handle = take_first(&stale)))
        service_end(handle, "the service behind the proxy has ended");
    for (int i = 0; i < 2 && (handle = take_first(&unwatched)); i++) {
        struct message *watch = message_stamp(message_new(0), handle, PTYPE_WATCH, WATCH_SESSION);
        watch->flags |= MESSAGE_CALL;
        route_deliver(handle, watch);
    }
}

static struct proxy *new_proxy(const struct address *target)
{
    struct proxy *proxy = must_zalloc(sizeof *proxy);
    proxy->outlet = (struct outlet){.send = forward, .forget = forget, .describe = describe};
    proxy->target = *target;
    list_init(&proxy->link);
    buffer_append(&proxy->key, (const void *)&target->outlet, sizeof(struct outlet *));
    buffer_append(&proxy->key, &target->handle, sizeof target->handle);
    if (target->name) {
        size_t name_at = proxy->key.size;
        buffer_append(&proxy->key, target->name, target->name_size + 1);
        proxy->target.name = proxy->key.bytes + name_at;
    }
    return proxy;
}

/* Under the lock. */
static uint32_t launch(struct proxy *proxy, struct error *err)
{
    proxy->handle = service_launch_outlet(&proxy->outlet, "clusterproxy", err);
    if (!proxy->handle)
        return 0;
    map_put_text(&by_target, proxy->key.bytes, proxy->key.size, proxy);
    map_put(&by_handle, proxy->handle, proxy);
    if (!proxy->target.name) {
        list_append(&unwatched, &proxy->link);
        numeric_count++;
    }
    return proxy->handle;
}

uint32_t proxy_get(const struct address *target, struct error *err)
{
    struct proxy *proxy = new_proxy(target);
    pthread_mutex_lock(&lock);
    const struct proxy *known = map_get_text(&by_target, proxy->key.bytes, proxy->key.size);
    uint32_t handle = known ? known->handle : launch(proxy, err);
    pthread_mutex_unlock(&lock);
    if (known || !handle) {
        free_proxy(proxy);
        return handle;
    }
    if (!service_on_end(handle, on_end))
        on_end(handle);
    if (!target->name)
        collect();
    return handle;
}
