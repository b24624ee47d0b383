#include "node/base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int fail(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
    return -1;
}

void out_of_memory(size_t size)
{
    fprintf(stderr, "skyharbor: out of memory (%zu bytes wanted)\n", size);
    abort();
}

void *must_zalloc(size_t size)
{
    void *block = calloc(1, size);
    if (!block)
        out_of_memory(size);
    return block;
}

void *must_zalloc_lines(size_t size)
{
    size = whole_lines(size);
    void *block = aligned_alloc(CACHE_LINE, size);
    if (!block)
        out_of_memory(size);
    return memset(block, 0, size);
}

void *must_realloc(void *block, size_t size)
{
    assert(size > 0);
    void *moved = size > HUGE_BYTES ? huge_realloc(block, size) : realloc(block, size);
    if (!moved)
        out_of_memory(size);
    return moved;
}

char *must_copy(const void *bytes, size_t size)
{
    char *copy = must_alloc(size + 1);
    if (size > 0)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *must_strdup(const char *text)
{
    return must_copy(text, strlen(text));
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        out_of_memory(strlen(format));
    return text;
}
