/* The frames between the holder and a follower, as control messages of a link. The holder's file
 * has the same frames. Each is four msgpack values: its kind, a revision, a lease and a bin.
 * One thread at a time. */
#ifndef HARBOR_DIRECTORY_EMBEDDED_CHANNEL_H
#define HARBOR_DIRECTORY_EMBEDDED_CHANNEL_H
#include "harbor/directory/wire.h"
#include "harbor/link/link.h"

#define CHANNEL_PURPOSE "directory"

enum note_kind {
    /* From the holder. The first three are stored. */
    NOTE_SNAPSHOT = 1, /* revision, bytes; also the answer to NOTE_SEND_COPY */
    NOTE_COMMAND = 2,  /* revision, lease, bytes; also a follower's submission, with no revision */
    NOTE_EXPIRED = 3,  /* revision, lease */
    NOTE_WELCOME = 4,  /* the holder's own lease in the revision's place, lease */
    NOTE_REFUSED = 5,  /* the cause as its bytes */
    NOTE_SEND_COPY = 6,
    /* From a follower. */
    NOTE_HELLO = 7,   /* the revision of its copy, and its lease or 0 */
    NOTE_PING = 8,    /* its clock in the revision's place, lease; the holder sends it back */
    NOTE_GOODBYE = 9, /* lease */
    /* From either: bytes that go before those of the next frame that is no ping. */
    NOTE_PART = 10,
};

struct note {
    enum note_kind kind;
    uint64_t revision, lease;
    struct slice bytes;
};

void note_write(const struct note *note, struct buffer *out);
/* All but the bin. */
void note_write_head(const struct note *note, struct buffer *out);
bool note_read(struct reader *in, struct note *note);

/* One end of a link. All zero but for `link` is a new one. */
struct channel {
    struct link *link;
    struct buffer parts;
};

void channel_send(struct channel *channel, const struct note *note);

/* Calls `handle` if the bytes complete a frame. It may free the channel. */
void channel_receive(struct channel *channel, const void *bytes, size_t size,
                     void (*handle)(struct channel *channel, const struct note *note));

#endif
