/* What nearly every file needs: allocation, errors as text, and a few macros. Any thread. */
#ifndef NODE_BASE_BASE_H
#define NODE_BASE_BASE_H
#include "node/base/huge.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
/* For where the path of a message enters C. All that it calls is inlined, unless NEVER_INLINE. */
#define HOT_PATH __attribute__((hot, flatten))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define CACHE_LINE 64

/* For atomics that order nothing else: figures, hints, and fields with a single writer. */
#define RELAXED_LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define SOLE_WRITER_ADD(object, amount) RELAXED_STORE(object, RELAXED_LOAD(object) + (amount))

/* Why something failed, in words for the user. */
struct error {
    char text[512];
};

/* Fills `err` and returns -1, the result of every `int` function that fails. */
int fail(struct error *err, const char *format, ...) PRINTF_LIKE(2);

_Noreturn void out_of_memory(size_t size);

/* The allocator gives a block of whole cache lines those lines to itself. That matters for what
 * each message writes, since the neighbouring block may be another service's, on another core. */
static inline size_t whole_lines(size_t size)
{
    return (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

/* These end the process rather than return NULL, so a size that comes from outside is checked
 * against its limit first. free() releases what they return. */
static inline void *must_alloc(size_t size)
{
    void *block = UNLIKELY(size > HUGE_BYTES) ? huge_realloc(NULL, size) : malloc(size);
    if (UNLIKELY(!block))
        out_of_memory(size);
    return block;
}
void *must_zalloc(size_t size);
/* Zeroed, and starting on a cache line. */
void *must_zalloc_lines(size_t size);
void *must_realloc(void *block, size_t size);
/* The copy has a terminator after its `size` bytes. */
char *must_copy(const void *bytes, size_t size);
char *must_strdup(const char *text);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

#endif
