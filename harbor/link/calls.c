#include "harbor/link/calls.h"

#define FAILED_PER_SHARD 4096
#define EARLY_MOVES_MAX 32

struct early_move {
    const struct link *from;
    struct move move;
};

struct call {
    uint64_t key;
    struct call_place place;
    struct list failed;  /* in the shard's list once it has failed */
    struct buffer early; /* of struct early_move */
};

/* One caller's calls share a shard, so that callers on different workers seldom do. */
static struct call_shard *lock_shard(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = &calls->shards[(key >> 32) % CALL_SHARDS];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static bool has_failed(const struct call *call)
{
    return !list_is_empty(&call->failed);
}

static inline void free_call(struct call_shard *shard, struct call *call)
{
    if (UNLIKELY(has_failed(call))) {
        list_remove(&call->failed);
        shard->failed_count--;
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
        list_init(&shard->failed);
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
    list_init(&call->failed);
    struct call_shard *shard = lock_shard(calls, key);
    struct call *earlier = map_put(&shard->calls, key, call);
    if (UNLIKELY(earlier))
        free_call(shard, earlier);
    pthread_mutex_unlock(&shard->lock);
}

bool calls_remove(struct calls *calls, uint64_t key)
{
    struct call_shard *shard = lock_shard(calls, key);
    struct call *call = map_remove(&shard->calls, key);
    bool failed = call && has_failed(call);
    /* A call that went through several nodes can be answered by each of them. */
    if (UNLIKELY(failed))
        map_put(&shard->calls, key, call);
    else if (call)
        free_call(shard, call);
    pthread_mutex_unlock(&shard->lock);
    return !failed;
}

static void mark_failed(struct call_shard *shard, struct call *call)
{
    call->place.link = NULL;
    list_append(&shard->failed, &call->failed);
    if (++shard->failed_count > FAILED_PER_SHARD) {
        struct call *oldest = CONTAINER_OF(shard->failed.next, struct call, failed);
        free_call(shard, map_remove(&shard->calls, oldest->key));
    }
}

static void fail_in_shard(struct call_shard *shard, const struct call_choice *choice,
                          struct buffer *failed)
{
    size_t first = failed->size;
    MAP_EACH (entry, &shard->calls) {
        const struct call *call = entry->value;
        if (call->place.link != choice->link || call->place.batch > choice->last)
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
            mark_failed(shard, map_get(&shard->calls, key));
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
    bool in_flight = call && !has_failed(call);
    if (in_flight)
        mark_failed(shard, call);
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
    uint64_t key = call_key(move->caller, move->session);
    struct call_shard *shard = lock_shard(calls, key);
    struct call *call = map_get(&shard->calls, key);
    bool moved = false;
    if (call && !has_failed(call)) {
        if (call->early.size < EARLY_MOVES_MAX * sizeof(struct early_move))
            buffer_append(&call->early, &(struct early_move){from, *move},
                          sizeof(struct early_move));
        while (take_early_move(call, move)) {
            call->place.link = link_of(context, move->node);
            call->place.batch = 0;
            moved = true;
        }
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
        count += shard->calls.count - shard->failed_count;
        pthread_mutex_unlock(&shard->lock);
    }
    return count;
}
