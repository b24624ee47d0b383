/* Bytes that wait to be written, in two priorities. A piece is contiguous, is never split by
 * another, and keeps its order within its priority. All zero is empty. It has no lock. */
#ifndef NODE_SOCKET_OUTPUT_H
#define NODE_SOCKET_OUTPUT_H
#include "node/socket/socket.h"

#include <sys/uio.h>

struct output {
    struct lane {
        struct chunk *first, *last;
    } lanes[SOCKET_BULK + 1];
    size_t size;
};

/* Adds a piece, and returns where the caller writes it. */
char *output_add(struct output *output, enum socket_priority priority, size_t size);

/* Describes the next bytes to write, and returns the number of parts. */
int output_peek(const struct output *output, struct iovec *parts, int capacity);
void output_drop(struct output *output, size_t size);

#endif
