#include "harbor/datacenter.h"

#include "harbor/self.h"

/* A build without it shows that tests/datacenter/history_test.lua finds stale reads. */
#ifndef DATACENTER_CONFIRMS
#define DATACENTER_CONFIRMS true
#endif

static struct directory *const directory = &harbor_mesh.directory;

/* ---- Reading */

bool datacenter_is_current(void)
{
    /* The lease of a lone node or a master has no end, and no peer is ahead of it. */
    return harbor_lease_until_ns() == UINT64_MAX || directory_is_current(directory, clock_now_ns());
}

static struct subtree value_at(struct slice path)
{
    return subtree_find(subtree_of(directory->state->tree), path);
}

void datacenter_peek(struct slice path, struct buffer *value)
{
    pthread_rwlock_rdlock(&directory->lock);
    subtree_write(value_at(path), value);
    pthread_rwlock_unlock(&directory->lock);
}

struct blocked_reader {
    struct loop_job job;
    struct list link;
    uint64_t due_ns;
    uint64_t revision; /* that peers had seen by then; later ones must not hold it back */
    uint32_t caller;
    int32_t session;
};

static void release_readers(struct reminder *reminder);

/* On the loop. */
static struct list blocked = LIST_INITIALIZER(blocked);
static struct reminder reader_reminder = {release_readers};

static void release_readers(struct reminder *reminder)
{
    uint64_t now_ns = clock_now_ns();
    bool is_leased = now_ns < harbor_lease_until_ns();
    LIST_EACH (link, &blocked) {
        struct blocked_reader *reader = CONTAINER_OF(link, struct blocked_reader, link);
        if (is_leased &&
            MIN_OF(reader->revision, directory->wanted_revision) <= directory->state->revision) {
            harbor_reply(reader->caller, reader->session, NULL, 0);
        } else if (now_ns >= reader->due_ns) {
            route_fail(0, reader->caller, reader->session,
                       "the directory is out of reach (%s), so this node's copy may be stale; "
                       "datacenter.peek gives the last known value",
                       directory->is_ready ? "it does not answer" : directory->away.text);
        } else {
            reminder_set(&harbor_mesh.host, reminder, reader->due_ns);
            return;
        }
        list_remove(link);
        free(reader);
    }
}

void datacenter_progressed(void)
{
    if (!list_is_empty(&blocked))
        release_readers(&reader_reminder);
}

static void block_reader(struct loop_job *job)
{
    struct blocked_reader *reader = CONTAINER_OF(job, struct blocked_reader, job);
    reader->due_ns = clock_now_ns() + harbor_mesh.host.timeout_ns;
    reader->revision = directory->wanted_revision;
    list_append(&blocked, &reader->link);
    release_readers(&reader_reminder);
}

void datacenter_await_current(uint32_t caller, int32_t session)
{
    struct blocked_reader *reader = must_alloc(sizeof *reader);
    *reader =
        (struct blocked_reader){.job.run = block_reader, .caller = caller, .session = session};
    loop_post(&reader->job);
}

/* ---- Writing */

struct tree_write {
    struct posted_write posted;
    uint32_t caller;
    int32_t session;
};

static void written(struct write *write, const char *error, struct reader *result)
{
    struct tree_write *whole = CONTAINER_OF(write, struct tree_write, posted.write);
    if (error)
        route_fail(0, whole->caller, whole->session, "%s", error);
    else
        harbor_reply(whole->caller, whole->session, result->at, reader_left(result));
    free(whole);
}

void datacenter_write(enum operation operation, uint32_t keys, struct slice arguments,
                      uint32_t caller, int32_t session)
{
    struct tree_write *write = must_alloc(sizeof *write);
    *write = (struct tree_write){
        .posted.write = {.operation = operation, .confirm = DATACENTER_CONFIRMS, .done = written},
        .caller = caller,
        .session = session,
    };
    struct buffer *body = &write->posted.write.body;
    buffer_reserve(body, WRITER_HEADER_MAX + arguments.size);
    writer_uint64(body, keys);
    buffer_append(body, arguments.bytes, arguments.size);
    harbor_post(&write->posted);
}

/* ---- Watching */

struct packed_change {
    struct message_owner owner;
    _Atomic size_t references;
    struct buffer values;
};

static void release_change(struct message_owner *owner)
{
    struct packed_change *packed = CONTAINER_OF(owner, struct packed_change, owner);
    if (--packed->references > 0)
        return;
    buffer_free(&packed->values);
    free(packed);
}

struct message *tree_change_share(struct tree_change *change)
{
    struct packed_change *packed = change->packed;
    if (!packed) {
        packed = change->packed = must_alloc(sizeof *packed);
        *packed = (struct packed_change){{release_change}, 1};
        subtree_write(change->value, &packed->values);
        buffer_append(&packed->values, change->path.bytes, change->path.size);
    }
    packed->references++;
    return message_wrap(packed->values.bytes, packed->values.size, &packed->owner);
}

/* Watchers hang in a tree of their own, so a change visits only those that it concerns. */
struct branch {
    struct branch *parent;
    struct map children;
    struct list watchers;
    size_t key_size;
    char key[];
};

/* Taken after the directory's lock. */
static pthread_mutex_t watch_lock = PTHREAD_MUTEX_INITIALIZER;
static struct branch *root;

static struct branch *new_branch(struct branch *parent, struct slice key)
{
    struct branch *branch = must_zalloc(sizeof *branch + key.size);
    branch->parent = parent;
    list_init(&branch->watchers);
    memcpy(branch->key, key.bytes, branch->key_size = key.size);
    if (parent)
        map_put_text(&parent->children, key.bytes, key.size, branch);
    return branch;
}

bool datacenter_watch(struct tree_watcher *watcher, struct slice path, struct buffer *unless)
{
    pthread_rwlock_rdlock(&directory->lock);
    bool watches = !unless || subtree_is_nil(value_at(path));
    if (!watches) {
        subtree_write(value_at(path), unless);
    } else {
        pthread_mutex_lock(&watch_lock);
        struct branch *branch = root ? root : (root = new_branch(NULL, slice_of("")));
        for (struct slice key; path_shift(&path, &key);) {
            struct branch *child = map_get_text(&branch->children, key.bytes, key.size);
            branch = child ? child : new_branch(branch, key);
        }
        watcher->branch = branch;
        list_append(&branch->watchers, &watcher->link);
        pthread_mutex_unlock(&watch_lock);
    }
    pthread_rwlock_unlock(&directory->lock);
    return watches;
}

void datacenter_resume(struct tree_watcher *watcher, struct slice path, struct buffer *value)
{
    pthread_rwlock_rdlock(&directory->lock);
    subtree_write(value_at(path), value);
    watcher->is_paused = false;
    pthread_rwlock_unlock(&directory->lock);
}

void datacenter_unwatch(struct tree_watcher *watcher)
{
    pthread_mutex_lock(&watch_lock);
    struct branch *branch = watcher->branch;
    if (branch)
        list_remove(&watcher->link);
    watcher->branch = NULL;
    while (branch && branch->parent && list_is_empty(&branch->watchers) &&
           branch->children.count == 0) {
        struct branch *parent = branch->parent;
        map_free(&branch->children);
        free(map_remove_text(&parent->children, branch->key, branch->key_size));
        branch = parent;
    }
    pthread_mutex_unlock(&watch_lock);
}

static void tell(struct branch *branch, struct slice path, struct subtree before,
                 struct subtree after)
{
    if (list_is_empty(&branch->watchers) || subtree_equals(before, after))
        return;
    struct tree_change change = {path, after};
    LIST_EACH (link, &branch->watchers) {
        struct tree_watcher *watcher = CONTAINER_OF(link, struct tree_watcher, link);
        watcher->is_paused = watcher->is_paused || !watcher->changed(watcher, &change);
    }
    if (change.packed)
        release_change(&change.packed->owner);
}

static void tell_below(struct branch *branch, struct buffer *path, struct subtree before,
                       struct subtree after)
{
    if (!subtree_is_table(before) && !subtree_is_table(after))
        return;
    size_t size = path->size;
    MAP_EACH (entry, &branch->children) {
        struct branch *child = entry->value;
        struct slice key = {child->key, child->key_size};
        struct subtree old = subtree_child(before, key), now = subtree_child(after, key);
        buffer_append(path, key.bytes, key.size);
        tell(child, slice_of_buffer(path), old, now);
        tell_below(child, path, old, now);
        path->size = size;
    }
}

void datacenter_changed(struct slice path, struct subtree before, struct subtree after)
{
    pthread_mutex_lock(&watch_lock);
    struct slice rest = path, key;
    for (struct branch *branch = root; branch;
         branch = map_get_text(&branch->children, key.bytes, key.size)) {
        tell(branch, path, before, after);
        if (!path_shift(&rest, &key)) {
            struct buffer longer = {0};
            buffer_append(&longer, path.bytes, path.size);
            tell_below(branch, &longer, before, after);
            buffer_free(&longer);
            break;
        }
    }
    pthread_mutex_unlock(&watch_lock);
}
