/* Where lines are written: a descriptor, or a file that is rotated by size. Its functions block.
 * One thread at a time. */
#ifndef NODE_LOG_FILE_H
#define NODE_LOG_FILE_H
#include "node/base/base.h"

/* The owner fills in either `descriptor`, or `path` and what follows it. */
struct log_file {
    int descriptor;
    const char *path;
    size_t rotate_bytes; /* 0 for never */
    int keep;            /* old files, PATH.1 being the newest */
    /* file.c's */
    size_t size;
    bool is_open, is_regular, failing;
};

/* Opens `path`, or opens it again. After a failure, lines go where they went before. */
int log_file_open(struct log_file *file, struct error *err);

/* Whether `size` more bytes fit before the file must be rotated. */
bool log_file_has_room(const struct log_file *file, size_t size);

/* Writes whole lines, to a new file if they do not fit. What the file refuses goes to stderr. */
void log_file_write(struct log_file *file, const char *bytes, size_t size);

#endif
