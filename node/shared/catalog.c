#include "node/shared/catalog.h"

#include "node/base/map.h"
#include "node/codec/writer.h"

#include <pthread.h>

struct listing {
    struct snapshot *snapshot;
    struct list interests;
    bool is_published;
};

/* One follower's interest in one name. */
struct interest {
    struct list in_listing, in_follower;
    struct listing *listing; /* NULL once the name is deleted */
    struct follower *follower;
    size_t name_size;
    char name[];
};

/* Errands are posted under the lock, and a follower needs it to catch up. So by the time that one
 * service can speak of a new version, every other has the errand ahead of that message. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map spaces[CATALOG_SPACES];

static struct listing *find(enum catalog_space space, const struct catalog_item *item)
{
    return map_get_text(&spaces[space], item->name, item->name_size);
}

static void mark_stale(struct interest *interest)
{
    struct follower *follower = interest->follower;
    list_remove(&interest->in_follower);
    list_append(&follower->stale, &interest->in_follower);
    if (follower->has_errand)
        return;
    follower->has_errand = true;
    struct errand *errand = must_zalloc(sizeof *errand);
    errand->run = follower->catch_up;
    if (!service_post(follower->handle, errand))
        free(errand);
}

static int check(enum catalog_space space, enum catalog_action action,
                 const struct catalog_item *item, struct error *err)
{
    const struct listing *listing = find(space, item);
    if (listing && listing->is_published && action != CATALOG_PUBLISH)
        return fail(err, "sharedata '%s' is published to the mesh, so only publish can change it",
                    item->name);
    if (listing && action == CATALOG_CREATE)
        return fail(err, "sharedata '%s' exists already: use update to replace it", item->name);
    if (!listing && action == CATALOG_DELETE)
        return fail(err, "there is no sharedata named '%s'", item->name);
    return 0;
}

/* Returns the snapshot that the name had. */
static struct snapshot *apply(enum catalog_space space, enum catalog_action action,
                              const struct catalog_item *item)
{
    struct listing *listing = find(space, item);
    if (!listing) {
        listing = must_zalloc(sizeof *listing);
        list_init(&listing->interests);
        map_put_text(&spaces[space], item->name, item->name_size, listing);
    }
    struct snapshot *old = listing->snapshot;
    LIST_EACH (link, &listing->interests) {
        struct interest *interest = CONTAINER_OF(link, struct interest, in_listing);
        mark_stale(interest);
        if (action == CATALOG_DELETE) {
            interest->listing = NULL;
            list_remove(link);
        }
    }
    if (action == CATALOG_DELETE) {
        free(map_remove_text(&spaces[space], item->name, item->name_size));
    } else {
        listing->snapshot = snapshot_retain(item->snapshot);
        listing->is_published = action == CATALOG_PUBLISH;
    }
    return old;
}

int catalog_change(enum catalog_space space, enum catalog_action action,
                   const struct catalog_item *items, size_t count, struct error *err)
{
    struct snapshot **replaced = must_zalloc((count + 1) * sizeof(struct snapshot *));
    int result = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count && result == 0; i++)
        result = check(space, action, &items[i], err);
    for (size_t i = 0; i < count && result == 0; i++)
        replaced[i] = apply(space, action, &items[i]);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < count; i++)
        snapshot_release(replaced[i]);
    free(replaced);
    return result;
}

static struct snapshot *retain_listed(const struct listing *listing)
{
    return listing ? snapshot_retain(listing->snapshot) : NULL;
}

void catalog_fetch(enum catalog_space space, struct catalog_item *items, size_t count)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        items[i].snapshot = retain_listed(find(space, &items[i]));
    pthread_mutex_unlock(&lock);
}

char *catalog_names(enum catalog_space space, size_t *size)
{
    struct buffer names = {0};
    pthread_mutex_lock(&lock);
    MAP_EACH (entry, &spaces[space])
        writer_string(&names, entry->key->bytes, entry->key->size);
    pthread_mutex_unlock(&lock);
    *size = names.size;
    return names.bytes;
}

void follower_init(struct follower *follower, uint32_t handle,
                   void (*catch_up)(struct errand *errand, struct service *service))
{
    *follower = (struct follower){handle, catch_up};
    list_init(&follower->current);
    list_init(&follower->stale);
}

void follower_add(struct follower *follower, struct catalog_item *item)
{
    pthread_mutex_lock(&lock);
    struct listing *listing = find(CATALOG_SHAREDATA, item);
    item->snapshot = retain_listed(listing);
    if (listing) {
        struct interest *interest = must_alloc(sizeof *interest + item->name_size);
        interest->listing = listing;
        interest->follower = follower;
        interest->name_size = item->name_size;
        memcpy(interest->name, item->name, item->name_size);
        list_append(&listing->interests, &interest->in_listing);
        list_append(&follower->current, &interest->in_follower);
    }
    pthread_mutex_unlock(&lock);
}

bool follower_take_change(struct follower *follower, struct catalog_item *item)
{
    pthread_mutex_lock(&lock);
    struct list *link = list_shift(&follower->stale);
    follower->has_errand = link != NULL;
    if (link) {
        struct interest *interest = CONTAINER_OF(link, struct interest, in_follower);
        *item = (struct catalog_item){must_copy(interest->name, interest->name_size),
                                      interest->name_size, retain_listed(interest->listing)};
        if (interest->listing)
            list_append(&follower->current, link);
        else
            free(interest);
    }
    pthread_mutex_unlock(&lock);
    return link != NULL;
}

bool follower_is_behind(struct follower *follower)
{
    pthread_mutex_lock(&lock);
    bool is_behind = follower->has_errand;
    pthread_mutex_unlock(&lock);
    return is_behind;
}

static void drop_interests(struct list *interests)
{
    LIST_EACH (link, interests) {
        struct interest *interest = CONTAINER_OF(link, struct interest, in_follower);
        list_remove(&interest->in_listing);
        free(interest);
    }
    list_init(interests);
}

void follower_close(struct follower *follower)
{
    pthread_mutex_lock(&lock);
    drop_interests(&follower->current);
    drop_interests(&follower->stale);
    pthread_mutex_unlock(&lock);
}
