/* A table of entries, by space and key and by owner. All zero is an empty one. It owns them.
 * One thread at a time. */
#ifndef HARBOR_DIRECTORY_ENTRIES_H
#define HARBOR_DIRECTORY_ENTRIES_H
#include "harbor/directory/wire.h"
#include "node/base/list.h"
#include "node/base/map.h"

struct record {
    struct entry entry; /* its bytes follow the record */
    bool reclaim;
    bool is_gone;     /* in a list of news */
    struct list link; /* among its owner's records, or in a list of news */
};

struct space {
    struct map records;
    uint64_t version;
};

struct entries {
    struct map spaces;
    struct map owners; /* a list of records for each handle, 0 included */
    uint64_t version;
};

#define EACH_RECORD(record, entries)                                                               \
    MAP_EACH (owner_, &(entries)->owners)                                                          \
        LIST_EACH (link_, (struct list *)owner_->value)                                            \
            for (struct record *record = CONTAINER_OF(link_, struct record, link); record;         \
                 record = NULL)

/* A copy, which free() releases. */
struct record *record_new(const struct entry *entry, bool reclaim);

/* NULL for a space with nothing in it. */
const struct space *entries_space(const struct entries *entries, struct slice space);
struct record *entries_find(const struct entries *entries, struct slice space, struct slice key);

/* These append a record of each change to `news`, unless that is NULL. The caller frees them. */
void entries_put(struct entries *entries, const struct entry *entry, bool reclaim,
                 struct list *news);
void entries_remove(struct entries *entries, struct record *record, struct list *news);
void entries_remove_owner(struct entries *entries, uint32_t owner, struct list *news);
/* Those that the node's services own. */
void entries_remove_node(struct entries *entries, uint32_t node, struct list *news);
/* The changes that lead from `before` to `after`, removals first. */
void entries_compare(const struct entries *before, const struct entries *after, struct list *news);

void entries_write(const struct entries *entries, struct buffer *out);
bool entries_read(struct entries *entries, struct reader *in);
void entries_free(struct entries *entries);

void entry_write(const struct entry *entry, struct buffer *out);
/* The entry points into the input. */
bool entry_read(struct reader *in, struct entry *entry);

#endif
