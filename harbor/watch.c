/* Who is told when an entry changes. All of it is on the loop. */
#include "harbor/self.h"
#include "node/service/handle.h"

static struct map watchers;         /* a list for each space */
static const struct list *notified; /* the one being walked, which must stay */

static void drop_if_empty(struct slice space)
{
    struct list *list = map_get_text(&watchers, space.bytes, space.size);
    if (list && list != notified && list_is_empty(list))
        free(map_remove_text(&watchers, space.bytes, space.size));
}

void harbor_notify(const struct entry *entry, bool is_gone)
{
    struct list *list = map_get_text(&watchers, entry->space.bytes, entry->space.size);
    if (!list)
        return;
    notified = list;
    LIST_EACH (link, list) {
        struct harbor_watcher *watcher = CONTAINER_OF(link, struct harbor_watcher, link);
        watcher->changed(watcher, entry, is_gone);
    }
    notified = NULL;
    drop_if_empty(entry->space);
}

static void enlist(struct harbor_watcher *watcher, struct slice space)
{
    struct list *list = map_get_text(&watchers, space.bytes, space.size);
    if (!list) {
        list_init(list = must_alloc(sizeof *list));
        map_put_text(&watchers, space.bytes, space.size, list);
    }
    watcher->space = (struct slice){must_copy(space.bytes, space.size), space.size};
    list_append(list, &watcher->link);
}

void harbor_watch(struct harbor_watcher *watcher, struct slice space)
{
    enlist(watcher, space);
    const struct space *found = entries_space(harbor_entries(space), space);
    if (found)
        MAP_EACH (record, &found->records)
            watcher->changed(watcher, &((const struct record *)record->value)->entry, false);
}

void harbor_unwatch(struct harbor_watcher *watcher)
{
    list_remove(&watcher->link);
    drop_if_empty(watcher->space);
    free((char *)watcher->space.bytes);
}

struct awaiter {
    struct loop_job job;
    struct harbor_watcher watcher;
    struct list link; /* in `awaiters` */
    struct record *wanted;
    bool present;
    uint32_t caller;
    int32_t session;
};

static struct list awaiters = LIST_INITIALIZER(awaiters);

static void release(struct awaiter *awaiter)
{
    list_remove(&awaiter->link);
    harbor_reply(awaiter->caller, awaiter->session, NULL, 0);
    free(awaiter->wanted);
    free(awaiter);
}

static void awaited_changed(struct harbor_watcher *watcher, const struct entry *entry, bool is_gone)
{
    struct awaiter *awaiter = CONTAINER_OF(watcher, struct awaiter, watcher);
    if (awaiter->present != is_gone && slice_equals(entry->key, awaiter->wanted->entry.key)) {
        harbor_unwatch(watcher);
        release(awaiter);
    }
}

/* A service that ends while it waits leaves its awaiter behind. Each sweep pays for the next. */
static void sweep_now_and_then(void)
{
    static size_t until_next;
    if (until_next-- > 0)
        return;
    until_next = 64;
    LIST_EACH (link, &awaiters) {
        struct awaiter *awaiter = CONTAINER_OF(link, struct awaiter, link);
        if (handle_is_gone(awaiter->caller)) {
            harbor_unwatch(&awaiter->watcher);
            release(awaiter);
        } else {
            until_next++;
        }
    }
}

static void begin_await(struct loop_job *job)
{
    struct awaiter *awaiter = CONTAINER_OF(job, struct awaiter, job);
    const struct entry *wanted = &awaiter->wanted->entry;
    sweep_now_and_then();
    list_append(&awaiters, &awaiter->link);
    if (harbor_find(wanted->space, wanted->key, NULL, NULL) == awaiter->present)
        release(awaiter);
    else
        enlist(&awaiter->watcher, wanted->space);
}

void harbor_await(struct slice space, struct slice key, bool present, uint32_t caller,
                  int32_t session)
{
    struct awaiter *awaiter = must_alloc(sizeof *awaiter);
    *awaiter = (struct awaiter){
        .job.run = begin_await,
        .watcher.changed = awaited_changed,
        .wanted = record_new(&(struct entry){space, key}, false),
        .present = present,
        .caller = caller,
        .session = session,
    };
    loop_post(&awaiter->job);
}
