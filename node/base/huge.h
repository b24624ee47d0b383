/* Huge blocks. mimalloc soon gives the pages of a freed one back to the system, and faulting those
 * of the next one in takes several times as long as filling them. So a few are kept for a moment.
 * They are ordinary blocks from malloc, which free() and realloc() take too. Any thread. */
#ifndef NODE_BASE_HUGE_H
#define NODE_BASE_HUGE_H
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* A block is huge above this. */
#define HUGE_BYTES ((size_t)4 << 20)

/* As realloc(), for a huge `size`. */
void *huge_realloc(void *block, size_t size);
/* As free(), for a block that is not NULL. */
void huge_free(void *block);

/* For the watchdog: `wake` is called when a block has been kept. huge_expire() frees those that
 * nobody has wanted, and returns whether any are left. */
void huge_set_waker(void (*wake)(void));
bool huge_expire(uint64_t now_ns);

/* `size` is roughly that of the block. */
static inline void free_of_size(void *block, size_t size)
{
    if (__builtin_expect(size > HUGE_BYTES, 0))
        huge_free(block);
    else
        free(block);
}

#endif
