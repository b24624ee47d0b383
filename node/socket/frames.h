/* A gate's framing: a big-endian length of two bytes, and then that many bytes. Any thread. */
#ifndef NODE_SOCKET_FRAMES_H
#define NODE_SOCKET_FRAMES_H
#include "node/base/buffer.h"

#define FRAME_HEADER_SIZE 2
#define FRAME_MAX_SIZE UINT16_MAX

/* `payload` is good during the call. */
typedef void frame_callback(void *context, const char *payload, size_t size);

/* Reports each frame that `bytes` completes. `partial` carries the start of an unfinished frame
 * from call to call, grows only as bytes arrive, and holds no memory between frames. */
void frames_split(struct buffer *partial, const char *bytes, size_t size, frame_callback *found,
                  void *context);

/* How many more bytes the frame in `partial` is known to need. */
size_t frames_missing(const struct buffer *partial);

#endif
