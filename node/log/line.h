/* A line of the log, and its two written forms. Any thread. */
#ifndef NODE_LOG_LINE_H
#define NODE_LOG_LINE_H
#include "node/base/buffer.h"
#include "node/log/log.h"

#include <time.h>

/* Borrows `name` and `text`, which need no terminator. */
struct log_line {
    struct timespec time;
    const char *name; /* the service's */
    const char *text;
    uint32_t name_size, text_size;
    uint32_t handle; /* 0 for the node itself */
    uint8_t node;
    uint8_t level;
};

/* All zero, but for `json`, to begin with. One thread at a time. */
struct log_formatter {
    bool json;
    /* The last second that was written, because the calendar is slow. */
    time_t second;
    char time[48];
    size_t time_size, fraction_at;
};

/* The level with that name, or -1. */
int log_level_named(const char *name);

/* Appends the line and its line feed. Whatever the text holds, the result is UTF-8 that has no
 * control character but tabs and line feeds, and no other line in it begins as a line does. */
void log_format(struct log_formatter *formatter, const struct log_line *line, struct buffer *out);

#endif
