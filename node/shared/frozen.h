/* Frozen values: snapshots that messages within a node carry by reference. */
#ifndef NODE_SHARED_FROZEN_H
#define NODE_SHARED_FROZEN_H
#include "node/service/message.h"
#include "node/shared/view.h"

/* On the thread that holds `L`; can raise. Pushes a frozen table, or the frozen string when the
 * snapshot has no tables. The state takes a reference of its own. */
void frozen_push(lua_State *L, struct snapshot *snapshot, uint32_t table);

/* The body of EXTENSION_FROZEN. It means something only in a message with a frozen owner. */
struct packed_frozen {
    uint32_t snapshot; /* which of the owner's */
    uint32_t table;
};

/* Any thread. Makes an owner for one message, which takes over the references. */
struct message_owner *frozen_owner_new(struct snapshot *const *snapshots, size_t count);

/* Any thread. What an extension refers to, or NULL. The owner may be of any kind, or NULL. */
struct snapshot *frozen_resolve(const struct message_owner *base, const struct item *item,
                                uint32_t *table);

#endif
