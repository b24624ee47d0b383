/* The node's snapshots by name, and the services that follow each name. Any thread.
 *
 * A follower reads its own version, with no lock, until an errand moves it to the newest. Errands
 * run between messages, so it never sees two versions between two yields, and they reach idle
 * services too, so the old version goes as soon as every follower has had a turn. */
#ifndef NODE_SHARED_CATALOG_H
#define NODE_SHARED_CATALOG_H
#include "node/base/list.h"
#include "node/service/service.h"
#include "node/shared/snapshot.h"

enum catalog_space {
    CATALOG_SHAREDATA,
    CATALOG_SHARETABLE,
    CATALOG_TRANSIT, /* by serial, for one service to pass to another */
    CATALOG_SPACES
};

enum catalog_action {
    CATALOG_CREATE, /* fails if the name is taken */
    CATALOG_REPLACE,
    CATALOG_PUBLISH, /* from then on, every other action on the name fails */
    CATALOG_DELETE,  /* fails if the name is free */
};

struct catalog_item {
    const char *name; /* terminated */
    size_t name_size;
    struct snapshot *snapshot;
};

/* Acts on all the names at one instant, or on none. The catalog takes references of its own. */
int catalog_change(enum catalog_space space, enum catalog_action action,
                   const struct catalog_item *items, size_t count, struct error *err);

/* Fills in the snapshots as they are at one instant: references for the caller, or NULL. */
void catalog_fetch(enum catalog_space space, struct catalog_item *items, size_t count);

/* The names in a space, as msgpack strings in a block that the caller frees. */
char *catalog_names(enum catalog_space space, size_t *size);

/* ---- Following CATALOG_SHAREDATA. A follower is used in its service's turn. */

struct follower {
    uint32_t handle;
    void (*catch_up)(struct errand *errand, struct service *service); /* frees the errand */
    /* The catalog's. */
    struct list current, stale;
    bool has_errand;
};

void follower_init(struct follower *follower, uint32_t handle,
                   void (*catch_up)(struct errand *errand, struct service *service));

/* Sets the item's snapshot as catalog_fetch() does, and follows the name if there is one. */
void follower_add(struct follower *follower, struct catalog_item *item);

/* Takes a name that has changed, for `catch_up`, which goes on until this is false. With a
 * snapshot, the reference is the caller's. Without, the name was deleted and is followed no more.
 * The name is a copy that the caller frees. */
bool follower_take_change(struct follower *follower, struct catalog_item *item);

/* Whether an errand is on its way. */
bool follower_is_behind(struct follower *follower);

void follower_close(struct follower *follower);

#endif
