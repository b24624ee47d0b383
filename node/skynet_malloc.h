/* The allocator for payloads. It is the process's own, so a block may be freed by either name,
 * on any thread. */
#ifndef SKYNET_MALLOC_H
#define SKYNET_MALLOC_H
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define skynet_malloc malloc
#define skynet_calloc calloc
#define skynet_realloc realloc
#define skynet_free free
#define skynet_strdup strdup
#define skynet_memalign memalign
#define skynet_aligned_alloc aligned_alloc
#define skynet_posix_memalign posix_memalign

#ifdef __cplusplus
extern "C" {
#endif

/* realloc as Lua wants it: a `new_size` of 0 frees. */
void *skynet_lalloc(void *block, size_t old_size, size_t new_size);

#ifdef __cplusplus
}
#endif
#endif
