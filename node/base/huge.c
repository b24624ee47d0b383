#include "node/base/huge.h"

#include "node/base/base.h"
#include "node/base/clock.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__ /* which has to see every free */
#define KEPT_BYTES_MAX 0
#else
#define KEPT_BYTES_MAX ((size_t)512 << 20)
#endif
#define KEPT_NS (500 * NS_PER_MS)

static struct {
    pthread_mutex_t lock;
    _Atomic size_t count; /* read as a hint without the lock */
    size_t bytes;
    void (*_Atomic wake)(void);
    struct spare {
        void *block;
        size_t size;
        uint64_t expiry_ns;
    } oldest_first[KEPT_BYTES_MAX / HUGE_BYTES + 1];
} kept = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *take_at(size_t index)
{
    struct spare *spare = &kept.oldest_first[index], taken = *spare;
    kept.bytes -= taken.size;
    memmove(spare, spare + 1, (--kept.count - index) * sizeof *spare);
    return taken.block;
}

/* The newest block that fits with at most a third to spare, or NULL. */
static void *take_fitting(size_t size)
{
    void *block = NULL;
    pthread_mutex_lock(&kept.lock);
    for (size_t i = kept.count; !block && i-- > 0;) {
        if (kept.oldest_first[i].size >= size && kept.oldest_first[i].size - size <= size / 2)
            block = take_at(i);
    }
    pthread_mutex_unlock(&kept.lock);
    return block;
}

static void *take_expired(uint64_t now_ns)
{
    pthread_mutex_lock(&kept.lock);
    void *block = kept.count > 0 && kept.oldest_first[0].expiry_ns <= now_ns ? take_at(0) : NULL;
    pthread_mutex_unlock(&kept.lock);
    return block;
}

void *huge_realloc(void *block, size_t size)
{
    assert(size > HUGE_BYTES);
    size_t old_size = block ? malloc_usable_size(block) : 0;
    void *moved = old_size < size ? take_fitting(size) : NULL;
    if (!moved)
        return realloc(block, size);
    if (block)
        memcpy(moved, block, old_size);
    free_of_size(block, old_size);
    return moved;
}

void huge_free(void *block)
{
    size_t size = malloc_usable_size(block);
    pthread_mutex_lock(&kept.lock);
    bool keeps = size > HUGE_BYTES && size <= KEPT_BYTES_MAX - kept.bytes;
    if (keeps) {
        kept.oldest_first[kept.count++] = (struct spare){block, size, clock_now_ns() + KEPT_NS};
        kept.bytes += size;
    }
    pthread_mutex_unlock(&kept.lock);
    if (!keeps)
        free(block);
    else if (kept.wake)
        kept.wake();
}

void huge_set_waker(void (*wake)(void))
{
    kept.wake = wake;
}

bool huge_expire(uint64_t now_ns)
{
    for (void *block; RELAXED_LOAD(&kept.count) > 0 && (block = take_expired(now_ns));)
        free(block);
    return RELAXED_LOAD(&kept.count) > 0;
}
