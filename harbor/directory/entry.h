/* The directory's entries, as its users see and change them. None of these owns its bytes. */
#ifndef HARBOR_DIRECTORY_ENTRY_H
#define HARBOR_DIRECTORY_ENTRY_H
#include "node/base/base.h"

#include <string.h>

#define DIRECTORY_NODES 256
#define DIRECTORY_ADDRESS_MAX 271
#define ENTRY_KEY_MAX 512 /* also for the name of a space */
#define ENTRY_VALUE_MAX 65536

struct slice {
    const char *bytes;
    size_t size;
};

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static inline bool slice_equals(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

struct entry {
    struct slice space, key, value;
    uint32_t owner; /* a service, or 0 */
    /* When it was last written. Each write to a key has a higher one than all before it, also
     * across removals and restarts, so it serves as a fencing number. It is below 2^63. */
    uint64_t revision;
};

enum entry_action {
    ENTRY_PUT,     /* whatever is there */
    ENTRY_CLAIM,   /* if the key is free; done too, with no write, if `owner` has it already */
    ENTRY_REPLACE, /* if what is there has `revision`, where 0 means nothing */
    ENTRY_REMOVE,  /* if `owner` is 0 or has it */
};

struct entry_change {
    enum entry_action action;
    struct entry entry;
    /* The owner's node claims the entry again when it rejoins after being declared down, and logs
     * it if that fails. Without this, the entry stays gone. */
    bool reclaim;
    /* It waits for the directory however long that takes, and not for the other members. */
    bool in_background;
};

struct entry_outcome {
    const char *error; /* why the directory gave no answer, or NULL */
    bool done;         /* false when the condition did not hold, or the owner's node is no member */
    /* What had the key just after the change. Its revision is 0 when nothing did. */
    struct entry entry;
};

typedef void entry_done(void *context, const struct entry_outcome *outcome);

#endif
