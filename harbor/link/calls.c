#include "harbor/link/calls.h"

#define PAST_PER_SHARD 4096
#define EARLY_MOVES_MAX 32

struct early_move {
    const struct link *from;
    struct move move;
};

/* A call that comes back to this node and goes out again can still get news of its first trip,
 * which looks like news of its second. After any news, such a call may be with any link. */
enum call_state {
    CALL_OUT,
    CALL_OUT_AGAIN,
    CALL_ANYWHERE,
    CALL_RETURNED,
    CALL_FAILED,
};

struct call {
    uint64_t key;
    enum call_state state;
    struct call_place place;
    struct list past;    /* unless it is in flight */
    struct buffer early; /* of struct early_move */
};

/* One caller's calls share a shard, so that callers on different workers seldom do. */
static struct call_shard *lock_shard(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = &calls->shards[(key >> 32) % CALL_SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static bool is_in_flight(const struct call *call)
{
    return call->state < CALL_RETURNED;
}

static inline void free_call(struct call_shard *shard, struct call *call)
{
    if (UNLIKELY(!is_in_flight(call))) {
        list_remove(&call->past);
        shard->past_count--;
    }
    if (UNLIKELY(call->early.bytes))
        buffer_free(&call->early);
    free(call);
}

void calls_init(struct calls *calls)
{
    for (int i = 0; i < CALL_SHARDS; i++) {
        struct call_shard *shard = &calls->shards[i];
        *shard = (struct call_shard){0};
        pthread_mutex_init(&shard->lock, NULL);
        list_init(&shard->past);
    }
}

void calls_destroy(struct calls *calls)
{
    for (int i = 0; i < CALL_SHARDS; i++) {
        struct call_shard *shard = &calls->shards[i];
        MAP_EACH (entry, &shard->calls)
            free_call(shard, entry->value);
        map_free(&shard->calls);
        pthread_mutex_destroy(&shard->lock);
    }
}

void calls_add(struct calls *calls, uint64_t key, const struct call_place *place)
{
    struct call *call = must_alloc(sizeof *call);
    *call = (struct call){.key = key, .place = *place};
    struct call_shard *shard = lock_shard(calls, key);
    struct call *earlier = map_put(&shard->calls, key, call);
    if (UNLIKELY(earlier)) {
        if (earlier->state == CALL_RETURNED)
            call->state = CALL_OUT_AGAIN;
        free_call(shard, earlier);
    }
    pthread_mutex_unlock(&shard->lock);
}

bool calls_remove(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = lock_shard(calls, key);
    struct call *call = map_remove(&shard->calls, key);
    bool failed = call && call->state == CALL_FAILED;
    /* A call that went through several nodes can be answered by each of them. */
    if (UNLIKELY(failed))
        map_put(&shard->calls, key, call);
    else if (call)
        free_call(shard, call);
    pthread_mutex_unlock(&shard->lock);
    return !failed;
}

static void retire(struct call_shard *shard, struct call *call, enum call_state state)
{
    call->state = state;
    list_append(&shard->past, &call->past);
    if (++shard->past_count > PAST_PER_SHARD) {
        struct call *oldest = CONTAINER_OF(shard->past.next, struct call, past);
        free_call(shard, map_remove(&shard->calls, oldest->key));
    }
}

bool calls_return(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = lock_shard(calls, key);
    struct call *call = map_get(&shard->calls, key);
    if (!call) {
        /* It was forgotten, or made in an earlier life. News of it may come all the same. */
        call = must_alloc(sizeof *call);
        *call = (struct call){.key = key};
        map_put(&shard->calls, key, call);
    }
    bool failed = call->state == CALL_FAILED;
    if (is_in_flight(call))
        retire(shard, call, CALL_RETURNED);
    pthread_mutex_unlock(&shard->lock);
    return !failed;
}

static bool is_chosen(const struct call *call, const struct call_choice *choice)
{
    return call->state == CALL_ANYWHERE ||
           (is_in_flight(call) && call->place.link == choice->link &&
            call->place.batch <= choice->last);
}

static void fail_in_shard(struct call_shard *shard, const struct call_choice *choice,
                          struct buffer *failed)
{
    size_t first = failed->size;
    MAP_EACH (entry, &shard->calls) {
        const struct call *call = entry->value;
        if (!is_chosen(call, choice))
            continue;
        struct failed_call failure = {.caller = (uint32_t)(call->key >> 32),
                                      .session = (int32_t)(uint32_t)call->key,
                                      .was_sent = call->place.batch <= choice->last_sent};
        buffer_append(failed, &failure, sizeof failure);
    }
    for (size_t at = first; at < failed->size; at += sizeof(struct failed_call)) {
        const struct failed_call *failure = (const void *)(failed->bytes + at);
        uint64_t key = call_key(failure->caller, failure->session);
        if (failure->was_sent)
            retire(shard, map_get(&shard->calls, key), CALL_FAILED);
        else
            free_call(shard, map_remove(&shard->calls, key));
    }
}

void calls_fail_all(struct calls *calls, const struct call_choice *choice, struct buffer *failed)
{
    for (int i = 0; i < CALL_SHARDS; i++) {
        struct call_shard *shard = &calls->shards[i];
        pthread_mutex_lock(&shard->lock);
        fail_in_shard(shard, choice, failed);
        pthread_mutex_unlock(&shard->lock);
    }
}

bool calls_fail(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = lock_shard(calls, key);
    struct call *call = map_get(&shard->calls, key);
    bool in_flight = call && is_in_flight(call);
    if (in_flight)
        retire(shard, call, CALL_FAILED);
    pthread_mutex_unlock(&shard->lock);
    return in_flight;
}

/* Takes out the news that came early from the link that the call is with, if any. */
static bool take_early_move(struct call *call, struct move *move)
{
    struct early_move *early = (void *)call->early.bytes;
    size_t count = call->early.size / sizeof *early;
    for (size_t i = 0; i < count; i++) {
        if (early[i].from != call->place.link)
            continue;
        *move = early[i].move;
        memmove(&early[i], &early[i + 1], (count - i - 1) * sizeof *early);
        call->early.size -= sizeof *early;
        return true;
    }
    return false;
}

bool calls_move(struct calls *calls, const struct link *from, struct move *move,
                struct link *(*link_of)(void *context, uint32_t node), void *context,
                struct call_place *place)
{
    struct call_shard *shard = lock_shard(calls, call_key(move->caller, move->session));
    struct call *call = map_get(&shard->calls, call_key(move->caller, move->session));
    bool moved = false;
    if (call && call->state == CALL_OUT) {
        struct early_move news = {from, *move};
        if (call->early.size < EARLY_MOVES_MAX * sizeof news)
            buffer_append(&call->early, &news, sizeof news);
        else
            call->state = CALL_ANYWHERE;
        for (; take_early_move(call, move); moved = true)
            call->place.link = link_of(context, move->node);
    } else if (call && is_in_flight(call)) {
        call->state = CALL_ANYWHERE;
        call->place.link = link_of(context, move->node);
        moved = true;
    }
    if (moved) {
        call->place.batch = 0;
        *place = call->place;
    }
    pthread_mutex_unlock(&shard->lock);
    return moved;
}

size_t calls_count(struct calls *calls)
{
    size_t count = 0;
    for (int i = 0; i < CALL_SHARDS; i++) {
        struct call_shard *shard = &calls->shards[i];
        pthread_mutex_lock(&shard->lock);
        count += shard->calls.count - shard->past_count;
        pthread_mutex_unlock(&shard->lock);
    }
    return count;
}
