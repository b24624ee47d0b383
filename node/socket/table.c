/* Sockets by id. The lock of a stripe covers its table and every socket in it, so a look-up and
 * the work that follows cost one lock, and a socket needs no reference count. */
#include "node/socket/state.h"

#include "node/base/map.h"

#include <limits.h>
#include <pthread.h>

#define STRIPES 256

static struct stripe {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct map sockets;
} stripes[STRIPES] = {[0 ... STRIPES - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

static _Atomic unsigned last_id;

static struct stripe *stripe_of(int id)
{
    return &stripes[(unsigned)id % STRIPES];
}

struct socket *socket_lock(int id)
{
    struct stripe *stripe = stripe_of(id);
    pthread_mutex_lock(&stripe->lock);
    struct socket *socket = map_get(&stripe->sockets, (unsigned)id);
    if (!socket)
        pthread_mutex_unlock(&stripe->lock);
    return socket;
}

void socket_relock(const struct socket *socket)
{
    pthread_mutex_lock(&stripe_of(socket->id)->lock);
}

void socket_unlock(const struct socket *socket)
{
    pthread_mutex_unlock(&stripe_of(socket->id)->lock);
}

struct socket *socket_new(enum socket_kind kind, int fd, struct socket_owner owner)
{
    struct socket *socket = must_alloc(sizeof *socket);
    *socket = (struct socket){
        .kind = kind, .fd = fd, .owner = owner, .send_limit = socket_default_send_limit};
    list_init(&socket->owner_link);
    list_init(&socket->watch_link);
    for (;;) {
        socket->id = (int)(++last_id & INT_MAX);
        struct map *sockets = &stripe_of(socket->id)->sockets;
        socket_relock(socket);
        if (socket->id != 0 && !map_get(sockets, (unsigned)socket->id)) {
            map_put(sockets, (unsigned)socket->id, socket);
            socket_touch(socket);
            return socket;
        }
        socket_unlock(socket);
    }
}

void socket_free(struct socket *socket)
{
    map_remove(&stripe_of(socket->id)->sockets, (unsigned)socket->id);
    socket_unlock(socket);
    output_drop(&socket->output, socket->output.size);
    buffer_free(&socket->input);
    free(socket->target);
    free(socket);
}

void sockets_each(void (*visit)(struct socket *socket, void *context), void *context)
{
    for (struct stripe *stripe = stripes; stripe < stripes + STRIPES; stripe++) {
        pthread_mutex_lock(&stripe->lock);
        MAP_EACH (entry, &stripe->sockets)
            visit(entry->value, context);
        pthread_mutex_unlock(&stripe->lock);
    }
}
