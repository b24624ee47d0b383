#include "harbor/multicast/channel.h"

#include "harbor/multicast/relay.h"
#include "node/base/map.h"
#include "node/node.h"
#include "node/service/service.h"

#include <pthread.h>

enum {
    SHARDS = 64,
    NUMBER_BITS = 37,
};

struct channel {
    uint64_t id;
    struct map subscribers, relays; /* sets of handles */
    uint64_t epoch;                 /* tells it from earlier records with this id */
    bool is_announced;
};

/* A shard's lock is held while a publication is handed out, which is what orders them. */
static struct shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct map channels;
} shards[SHARDS];

static _Atomic uint64_t created, last_epoch;

static void init_shards(void)
{
    for (size_t i = 0; i < SHARDS; i++)
        pthread_mutex_init(&shards[i].lock, NULL);
}

static struct shard *lock_shard(uint64_t id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_shards);
    struct shard *shard = &shards[(id >> 8) % SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static bool is_home(uint64_t id)
{
    return handle_this_node() == 0 || channel_home(id) == handle_this_node();
}

/* Each life of a node counts from a random start, so that it does not reuse the ids of the last. */
static uint64_t first_number(void)
{
    return node_incarnation() % (UINT64_C(1) << NUMBER_BITS) + 1;
}

/* Such a channel has a record until it is deleted. Any other has one while it has listeners. */
static bool was_created_here(uint64_t id)
{
    return channel_home(id) == handle_this_node() && (id >> 8) - first_number() < created;
}

static struct channel *add_record(struct shard *shard, uint64_t id)
{
    struct channel *channel = must_alloc(sizeof *channel);
    *channel = (struct channel){.id = id, .epoch = ++last_epoch};
    map_put(&shard->channels, id, channel);
    return channel;
}

/* NULL when the channel is known to be deleted. */
static struct channel *open_record(struct shard *shard, uint64_t id)
{
    struct channel *channel = map_get(&shard->channels, id);
    return channel || was_created_here(id) ? channel : add_record(shard, id);
}

static void remove_record(struct shard *shard, struct channel *channel)
{
    if (!is_home(channel->id))
        relay_withdraw(channel->id);
    map_remove(&shard->channels, channel->id);
    map_free(&channel->subscribers);
    map_free(&channel->relays);
    free(channel);
}

uint64_t channel_create(void)
{
    uint64_t id = (first_number() + created++) << 8 | handle_this_node();
    struct shard *shard = lock_shard(id);
    if (!map_get(&shard->channels, id))
        add_record(shard, id);
    pthread_mutex_unlock(&shard->lock);
    return id;
}

static void release_publication(struct message_owner *owner)
{
    struct publication *publication = CONTAINER_OF(owner, struct publication, owner);
    /* Orders every subscriber's reads before the last one's free(). */
    if (atomic_fetch_sub_explicit(&publication->references, 1, memory_order_acq_rel) > 1)
        return;
    if (publication->storage)
        message_free(publication->storage);
    free(publication);
}

const struct publication *publication_of(const struct message *message)
{
    if (!message->owner || message->owner->release != release_publication)
        return NULL;
    return CONTAINER_OF(message->owner, struct publication, owner);
}

/* A listener that has just ended is no fault of the publisher's. */
static enum send_result worse(enum send_result so_far, enum send_result result)
{
    return result == SEND_NO_SERVICE ? so_far : MAX_OF(so_far, result);
}

static enum send_result hand_out(struct service *sender, const struct channel *channel,
                                 struct publication *publication)
{
    enum send_result result = SEND_OK;
    MAP_EACH (entry, &channel->relays)
        result = worse(result, relay_send(sender, (uint32_t)entry->id, publication));
    publication->references += channel->subscribers.count;
    MAP_EACH (entry, &channel->subscribers) {
        struct message *message =
            message_wrap((char *)publication->bytes, publication->size, &publication->owner);
        message_stamp(message, publication->publisher, PTYPE_MULTICAST, 0);
        result = worse(result, route_send(sender, (uint32_t)entry->id, message));
    }
    return result;
}

enum send_result channel_deliver(struct service *sender, struct publication *publication)
{
    publication->owner = (struct message_owner){release_publication};
    atomic_init(&publication->references, 1);
    struct shard *shard = lock_shard(publication->channel);
    struct channel *channel = map_get(&shard->channels, publication->channel);
    enum send_result result = channel ? hand_out(sender, channel, publication) : SEND_OK;
    if (channel && publication->is_deletion)
        remove_record(shard, channel);
    pthread_mutex_unlock(&shard->lock);
    release_publication(&publication->owner);
    return result;
}

enum send_result channel_publish(struct service *sender, uint64_t id, struct message *payload)
{
    struct publication *publication = must_alloc(sizeof *publication);
    *publication = (struct publication){.channel = id,
                                        .publisher = service_handle(sender),
                                        .is_deletion = !payload,
                                        .bytes = payload ? payload->data : "",
                                        .size = payload ? payload->size : 0,
                                        .storage = payload};
    if (is_home(id))
        return channel_deliver(sender, publication);
    uint32_t relay = relay_of_node(channel_home(id));
    enum send_result result = relay ? relay_send(sender, relay, publication) : SEND_NO_SERVICE;
    atomic_init(&publication->references, 1);
    release_publication(&publication->owner);
    return result;
}

/* Returns whether the home has yet to be told. */
static bool set_listener(uint64_t id, uint32_t handle, bool listens)
{
    struct shard *shard = lock_shard(id);
    struct channel *channel = listens ? open_record(shard, id) : map_get(&shard->channels, id);
    bool must_announce = channel && !channel->is_announced && !is_home(id);
    if (channel) {
        struct map *set = handle_is_local(handle) ? &channel->subscribers : &channel->relays;
        if (listens)
            map_put(set, handle, channel);
        else
            map_remove(set, handle);
        if (channel->subscribers.count + channel->relays.count == 0 && !was_created_here(id))
            remove_record(shard, channel);
    }
    pthread_mutex_unlock(&shard->lock);
    return must_announce;
}

bool channel_subscribe(uint64_t id, uint32_t subscriber)
{
    return set_listener(id, subscriber, true);
}

void channel_unsubscribe(uint64_t id, uint32_t subscriber)
{
    set_listener(id, subscriber, false);
}

void channel_set_relay(uint64_t id, uint32_t relay, bool wants)
{
    if (is_home(id) && !handle_is_local(relay))
        set_listener(id, relay, wants);
}

void channel_announce(uint64_t id, uint32_t subscriber, int32_t session)
{
    struct shard *shard = lock_shard(id);
    const struct channel *channel = map_get(&shard->channels, id);
    if (channel)
        relay_announce(id, channel->epoch, subscriber, session);
    pthread_mutex_unlock(&shard->lock);
    if (!channel)
        route_deliver(subscriber, message_stamp(message_new(0), 0, PTYPE_RESPONSE, session));
}

void channel_set_announced(uint64_t id, uint64_t epoch)
{
    struct shard *shard = lock_shard(id);
    struct channel *channel = map_get(&shard->channels, id);
    if (channel && channel->epoch == epoch)
        channel->is_announced = true;
    pthread_mutex_unlock(&shard->lock);
}
