/* The table has a slot for every counter value, in address space that is only backed where
 * services live. The pins are hazard pointers. */
#include "node/service/handle.h"

#include "node/service/service.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

enum {
    SLOTS = HANDLE_COUNTER_MASK + 1,
    /* 64 KiB of slots: a whole number of pages on any system. */
    BLOCK_SLOTS = 8192,
    PIN_DEPTH = 4,
};

/* A thread's pins. They are never freed, but pass to another thread when theirs has ended. */
struct pins {
    _Atomic(struct service *) services[PIN_DEPTH];
    unsigned depth;
    _Atomic bool in_use;
    struct pins *next;
};

_Atomic uint32_t handle_node_id;
static _Atomic(struct service *) *slots;

static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    uint32_t counter;
    _Atomic size_t live;
    _Atomic uint16_t live_in_block[SLOTS / BLOCK_SLOTS];
} table = {.lock = PTHREAD_MUTEX_INITIALIZER, .counter = 1};

static _Atomic(struct pins *) all_pins;
static pthread_key_t pins_key;
static _Thread_local struct pins *own_pins;

static void give_up_pins(void *pins)
{
    own_pins = NULL;
    ((struct pins *)pins)->in_use = false;
}

static NEVER_INLINE struct pins *adopt_pins(void)
{
    struct pins *pins = all_pins;
    while (pins && atomic_exchange(&pins->in_use, true))
        pins = pins->next;
    if (!pins) {
        pins = must_zalloc_lines(sizeof *pins);
        pins->in_use = true;
        pins->next = all_pins;
        while (!atomic_compare_exchange_weak(&all_pins, &pins->next, pins)) {
        }
    }
    pthread_setspecific(pins_key, pins);
    return own_pins = pins;
}

void handle_init(void)
{
    size_t size = SLOTS * sizeof *slots;
    slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                 -1, 0);
    if (slots == MAP_FAILED)
        out_of_memory(size);
    pthread_key_create(&pins_key, give_up_pins);
}

struct service *handle_pin(uint32_t handle)
{
    _Atomic(struct service *) *slot = &slots[handle & HANDLE_COUNTER_MASK];
    struct service *service = RELAXED_LOAD(slot);
    if (UNLIKELY(!service || !handle_is_local(handle)))
        return NULL;
    struct pins *pins = LIKELY(own_pins) ? own_pins : adopt_pins();
    assert(pins->depth < PIN_DEPTH);
    /* handle_withdraw() writes the slot and then reads the pin, so one of the two sees the other.
     */
    pins->services[pins->depth++] = service;
    if (LIKELY(*slot == service))
        return service;
    handle_unpin();
    return NULL;
}

void handle_unpin(void)
{
    atomic_store_explicit(&own_pins->services[--own_pins->depth], NULL, memory_order_release);
}

bool handle_is_gone(uint32_t handle)
{
    return handle_is_local(handle) && !slots[handle & HANDLE_COUNTER_MASK];
}

static void wait_out_pins(const struct service *service)
{
    for (struct pins *pins = all_pins; pins; pins = pins->next) {
        for (size_t i = 0; i < PIN_DEPTH; i++) {
            while (pins->services[i] == service)
                sched_yield();
        }
    }
}

/* The counter's own block is kept, or a node that starts and ends one service at a time would
 * give the memory back and take it again for each. */
static void release_block_if_unused(uint32_t block)
{
    if (table.live_in_block[block] == 0 && block != table.counter / BLOCK_SLOTS)
        madvise(&slots[(size_t)block * BLOCK_SLOTS], BLOCK_SLOTS * sizeof *slots, MADV_DONTNEED);
}

static void move_counter(uint32_t counter)
{
    uint32_t block = table.counter / BLOCK_SLOTS;
    table.counter = MAX_OF(counter & HANDLE_COUNTER_MASK, 1);
    release_block_if_unused(block);
}

uint32_t handle_publish(struct service *service)
{
    uint32_t handle = 0;
    pthread_mutex_lock(&table.lock);
    if (table.live < SLOTS - 1) {
        while (RELAXED_LOAD(&slots[table.counter]))
            move_counter(table.counter + 1);
        service->handle = handle = handle_this_node() << HANDLE_NODE_SHIFT | table.counter;
        slots[table.counter] = service;
        SOLE_WRITER_ADD(&table.live_in_block[table.counter / BLOCK_SLOTS], 1);
        SOLE_WRITER_ADD(&table.live, 1);
        move_counter(table.counter + 1);
    }
    pthread_mutex_unlock(&table.lock);
    return handle;
}

struct service *handle_withdraw(uint32_t handle)
{
    uint32_t counter = handle & HANDLE_COUNTER_MASK;
    if (!handle_is_local(handle))
        return NULL;
    pthread_mutex_lock(&table.lock);
    struct service *service = RELAXED_LOAD(&slots[counter]);
    if (service) {
        slots[counter] = NULL;
        SOLE_WRITER_ADD(&table.live_in_block[counter / BLOCK_SLOTS], -1);
        SOLE_WRITER_ADD(&table.live, -1);
        release_block_if_unused(counter / BLOCK_SLOTS);
    }
    pthread_mutex_unlock(&table.lock);
    if (service)
        wait_out_pins(service);
    return service;
}

uint32_t handle_next(uint32_t handle)
{
    for (uint32_t counter = (handle & HANDLE_COUNTER_MASK) + 1; counter < SLOTS; counter++) {
        if (RELAXED_LOAD(&table.live_in_block[counter / BLOCK_SLOTS]) == 0)
            counter |= BLOCK_SLOTS - 1;
        else if (RELAXED_LOAD(&slots[counter]))
            return handle_this_node() << HANDLE_NODE_SHIFT | counter;
    }
    return 0;
}

size_t handle_count(void)
{
    return RELAXED_LOAD(&table.live);
}

void handle_set_node(uint32_t id)
{
    pthread_mutex_lock(&table.lock);
    handle_node_id = id;
    for (uint32_t handle = handle_next(0); handle; handle = handle_next(handle))
        slots[handle & HANDLE_COUNTER_MASK]->handle = handle;
    pthread_mutex_unlock(&table.lock);
}

uint32_t handle_counter(void)
{
    pthread_mutex_lock(&table.lock);
    uint32_t counter = table.counter;
    pthread_mutex_unlock(&table.lock);
    return counter;
}

void handle_set_counter(uint32_t counter)
{
    pthread_mutex_lock(&table.lock);
    move_counter(counter);
    pthread_mutex_unlock(&table.lock);
}
