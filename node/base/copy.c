/* The linker sends our memcpy() calls here, and those of a static Lua.
 *
 * glibc 2.36 copies more than 2 KiB with `rep movsb`, which on AMD's Zen 3 takes
 * twenty times as long when the target lies 1 to 31 bytes further into its page than the source.
 * That is the usual case here: large blocks start on a page, and a header comes before the bytes of
 * a Lua string or a message. */
#include "node/base/base.h"

#define PAGE_BYTES 4096
#define SLOW_DISTANCE 32
#define STEP_BYTES 2048

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
/* Weak, since sanitizer builds are linked without the detour. */
__attribute__((weak)) void *__real_memcpy(void *to, const void *from, size_t size);

static NEVER_INLINE void *copy_in_steps(char *to, const char *from, size_t size)
{
    for (size_t at = 0; at < size; at += STEP_BYTES)
        __real_memcpy(to + at, from + at, MIN_OF(size - at, STEP_BYTES));
    return to;
}

__attribute__((used)) void *__wrap_memcpy(void *to, const void *from, size_t size)
{
    if (UNLIKELY(size > STEP_BYTES) &&
        ((uintptr_t)to - (uintptr_t)from - 1) % PAGE_BYTES < SLOW_DISTANCE - 1)
        return copy_in_steps(to, from, size);
    return __real_memcpy(to, from, size);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
