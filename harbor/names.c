#include "harbor/names.h"

#include "harbor/self.h"
#include "node/config/spelling.h"
#include "node/service/names.h"
#include "node/service/service.h"

#define WAITING_BYTES_MAX ((size_t)64 << 20)
#define WAITING_OVERHEAD 512 /* counted for each message, and enough for the name that it makes */
#define WARN_AFTER_NS (5 * NS_PER_S)
#define LOST_NAMES_KEPT 65536
#define SPELLING_CANDIDATES 10000
#define CACHE_SLOTS 64
#define CACHED_NAME_MAX 43
/* A message with this flag stands for a query, and never leaves this file. */
#define MESSAGE_QUERY 0x80

struct queue {
    struct message *first, *last;
};

struct name {
    uint32_t owner;    /* by the directory */
    uint32_t claimant; /* of this node, while the directory has not answered */
    bool has_existed;
    struct queue held;
    uint64_t waiting_since_ns;
    struct list link; /* in `waiting`, `delayed` or `lost`, or in none */
    uint32_t settled; /* its handle as of the last settle() */
    size_t size;
    char text[];
};

/* No message is sent under the lock, since its way may lead through a cluster proxy, which looks up
 * a name under locks of its own. So that none overtakes those that have waited, senders wait while
 * `passing_on` counts a thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t passed_on = PTHREAD_COND_INITIALIZER;
static unsigned passing_on;
static struct map names;
static size_t waiting_bytes;
static struct list waiting = LIST_INITIALIZER(waiting); /* not yet warned about, oldest first */
static struct list delayed = LIST_INITIALIZER(delayed); /* lost, unless the next news says not */
static struct list lost = LIST_INITIALIZER(lost);
static _Atomic bool has_delayed;
static bool is_warning_due;

/* Each thread remembers names until one of them loses its handle, and so needs no lock. */
static _Atomic uint64_t generation = 1;
static _Thread_local struct cached_name {
    uint64_t generation;
    uint32_t handle;
    uint8_t size;
    char text[CACHED_NAME_MAX];
} cache[CACHE_SLOTS];

static uint32_t handle_of(const struct name *name)
{
    return !name ? 0 : name->owner ? name->owner : name->claimant;
}

static struct name *find(struct slice text)
{
    return map_get_text(&names, text.bytes, text.size);
}

static struct name *find_or_add(struct slice text)
{
    struct name *name = find(text);
    if (!name) {
        name = must_zalloc(sizeof *name + text.size + 1);
        memcpy(name->text, text.bytes, name->size = text.size);
        list_init(&name->link);
        map_put_text(&names, text.bytes, text.size, name);
    }
    return name;
}

static void discard(struct name *name)
{
    list_remove(&name->link);
    free(map_remove_text(&names, name->text, name->size));
}

static void await_passing_on(void)
{
    while (passing_on > 0)
        pthread_cond_wait(&passed_on, &lock);
}

static void lock_as_sender(void)
{
    pthread_mutex_lock(&lock);
    await_passing_on();
}

static inline uint32_t look_up(struct slice text, bool is_sender)
{
    size_t hash = 0;
    for (size_t i = 0; i < text.size; i++)
        hash = hash * 31 + (uint8_t)text.bytes[i];
    struct cached_name *slot = &cache[hash % CACHE_SLOTS];
    uint64_t now = atomic_load_explicit(&generation, memory_order_acquire);
    if (LIKELY(slot->generation == now &&
               slice_equals(text, (struct slice){slot->text, slot->size})))
        return slot->handle;

    pthread_mutex_lock(&lock);
    if (is_sender)
        await_passing_on();
    uint32_t handle = handle_of(find(text));
    if (handle && passing_on == 0 && text.size <= CACHED_NAME_MAX) {
        *slot = (struct cached_name){now, handle, (uint8_t)text.size};
        memcpy(slot->text, text.bytes, text.size);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

uint32_t harbor_resolve(struct slice text)
{
    return look_up(text, true);
}

uint32_t global_owner(struct slice text)
{
    return look_up(text, false);
}

/* ---- Waiting */

static const char *nearest_name(const struct name *wanted)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX, candidates = 0;
    MAP_EACH (entry, &names) {
        const struct name *name = entry->value;
        size_t distance = handle_of(name) ? spelling_distance(wanted->text, name->text) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = name->text;
        }
        if (++candidates == SPELLING_CANDIDATES)
            break;
    }
    return nearest;
}

static void warn_of_waits(struct reminder *reminder)
{
    enum {
        WARNINGS_AT_ONCE = 16
    };
    uint64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&lock);
    for (unsigned warned = 0; (is_warning_due = !list_is_empty(&waiting)); warned++) {
        struct name *name = CONTAINER_OF(waiting.next, struct name, link);
        if (now_ns < name->waiting_since_ns + WARN_AFTER_NS) {
            reminder_set(&harbor_mesh.host, reminder,
                         MAX_OF(name->waiting_since_ns + WARN_AFTER_NS, now_ns + NS_PER_S / 2));
            break;
        }
        list_remove(&name->link);
        if (warned >= WARNINGS_AT_ONCE)
            continue;
        const char *nearest = nearest_name(name);
        log_warning(NULL, ":%08x has waited 5 s for the global name %s, which nobody has%s%s",
                    name->held.first->source, name->text, nearest ? "; the nearest name is " : "",
                    nearest ? nearest : "");
    }
    pthread_mutex_unlock(&lock);
}

static void begin_warning(struct loop_job *job)
{
    static struct reminder reminder = {warn_of_waits};
    warn_of_waits(&reminder);
}

static void note_waiting(struct name *name)
{
    static struct loop_job job = {.run = begin_warning};
    name->waiting_since_ns = clock_now_ns();
    list_remove(&name->link);
    list_append(&waiting, &name->link);
    if (!is_warning_due)
        loop_post(&job);
    is_warning_due = true;
}

static struct message *next_of(const struct message *message)
{
    return message->link.next ? CONTAINER_OF(message->link.next, struct message, link) : NULL;
}

static void append(struct queue *queue, struct message *message)
{
    message->link.next = NULL;
    if (queue->first)
        queue->last->link.next = &message->link;
    else
        queue->first = message;
    queue->last = message;
}

static size_t weight_of(const struct message *message)
{
    return message->size + WAITING_OVERHEAD;
}

/* One message may be as large as any other, so the limit is on what is there before it. */
static bool hold(struct slice text, struct message *message)
{
    if (waiting_bytes >= WAITING_BYTES_MAX) {
        message_free(message);
        return false;
    }
    struct name *name = find_or_add(text);
    if (!name->held.first)
        note_waiting(name);
    append(&name->held, message);
    waiting_bytes += weight_of(message);
    return true;
}

static void pass_on(uint32_t handle, struct message *message)
{
    if (!(message->flags & MESSAGE_QUERY)) {
        /* Its sender was told that it had been taken. */
        bool is_call = message->flags & MESSAGE_CALL;
        uint32_t source = message->source;
        message->flags |= MESSAGE_ADMITTED;
        enum send_result result = route_deliver(handle, message);
        if (result > SEND_CROWDED && !is_call)
            log_warning(NULL,
                        "dropped a message from :%08x that had waited for a name of :%08x: %s",
                        source, handle, route_refusal(result));
        return;
    }
    char bytes[WRITER_HEADER_MAX];
    struct buffer value = {bytes, 0, sizeof bytes};
    writer_uint64(&value, handle);
    harbor_reply(message->source, message->session, value.bytes, value.size);
    message_free(message);
}

static void refuse(struct slice text, struct message *message)
{
    if (message->flags & MESSAGE_CALL)
        route_fail(0, message->source, message->session, "the name has lost its owner (not sent)");
    else
        log_warning(NULL, "dropped a message from :%08x to %.*s: the name has lost its owner",
                    message->source, (int)text.size, text.bytes);
    message_free(message);
}

/* Programs that make a name for each player must not fill the memory with lost ones. */
static void keep_as_lost(struct name *name)
{
    static uint32_t kept;
    list_append(&lost, &name->link);
    if (++kept % LOST_NAMES_KEPT != 0)
        return;
    uint32_t count = 0;
    LIST_EACH (link, &lost)
        count++;
    for (; count > LOST_NAMES_KEPT; count--)
        discard(CONTAINER_OF(lost.next, struct name, link));
}

/* Drops the lock meanwhile, so the name may be gone afterwards. */
static void release(const struct name *name, struct message *first)
{
    char bytes[NAME_MAX_BYTES];
    struct slice text = {memcpy(bytes, name->text, name->size), name->size};
    uint32_t handle = handle_of(name);
    passing_on++;
    pthread_mutex_unlock(&lock);
    for (struct message *message = first, *next; message; message = next) {
        next = next_of(message);
        if (handle)
            pass_on(handle, message);
        else
            refuse(text, message);
    }
    pthread_mutex_lock(&lock);
    if (--passing_on == 0)
        pthread_cond_broadcast(&passed_on);
}

/* After any change of `owner` or `claimant`. It ends in release(). */
static void settle(struct name *name)
{
    uint32_t handle = handle_of(name);
    if (name->settled && name->settled != handle)
        atomic_fetch_add(&generation, 1);
    name->settled = handle;
    name->has_existed = true;
    list_remove(&name->link);

    struct queue queries = {0}, released = {0};
    for (struct message *message = name->held.first, *next; message; message = next) {
        next = next_of(message);
        bool stays = !handle && message->flags & MESSAGE_QUERY;
        append(stays ? &queries : &released, message);
        waiting_bytes -= stays ? 0 : weight_of(message);
    }
    name->held = queries;
    if (!handle && !queries.first)
        keep_as_lost(name);
    if (released.first)
        release(name, released.first);
}

enum send_result global_send(struct service *sender, struct slice text, struct message *message)
{
    uint32_t handle = harbor_resolve(text);
    if (LIKELY(handle))
        return route_send(sender, handle, message);
    if (text.size > NAME_MAX_BYTES) {
        message_free(message);
        return SEND_NO_SERVICE;
    }

    enum send_result result = SEND_OK;
    lock_as_sender();
    struct name *name = find(text);
    if ((handle = handle_of(name))) {
        pthread_mutex_unlock(&lock);
        return route_send(sender, handle, message);
    }
    /* A peer that has seen more may have told the sender of the name's next owner. The flag is up
     * before the look, so that the loop cannot catch up unnoticed in between. */
    bool is_lost = name && name->has_existed;
    if (is_lost)
        atomic_store(&has_delayed, true);
    if (is_lost && !atomic_load(&harbor_mesh.directory.is_behind) &&
        (!name->held.first || name->held.last->flags & MESSAGE_QUERY)) {
        pthread_mutex_unlock(&lock);
        refuse(text, message);
        return SEND_OK;
    }
    if (!hold(text, message)) {
        result = SEND_FULL;
    } else if (is_lost) {
        list_remove(&name->link);
        list_append(&delayed, &name->link);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

void global_progressed(void)
{
    const struct directory *directory = &harbor_mesh.directory;
    if (!atomic_load(&has_delayed) || (atomic_load(&directory->is_behind) && directory->is_ready))
        return;
    pthread_mutex_lock(&lock);
    atomic_store(&has_delayed, false);
    while (!list_is_empty(&delayed))
        settle(CONTAINER_OF(delayed.next, struct name, link));
    pthread_mutex_unlock(&lock);
}

bool harbor_query(struct slice text, uint32_t caller, int32_t session)
{
    struct message *query = message_stamp(message_new(0), caller, PTYPE_RESPONSE, session);
    query->flags |= MESSAGE_QUERY;
    lock_as_sender();
    uint32_t handle = handle_of(find(text));
    bool is_taken = handle || hold(text, query);
    pthread_mutex_unlock(&lock);
    if (handle)
        pass_on(handle, query);
    return is_taken;
}

bool global_forget(struct slice text, uint32_t caller, int32_t session)
{
    lock_as_sender();
    struct name *name = find(text);
    struct message *message = name ? name->held.first : NULL, *previous = NULL;
    while (message && !(message->flags & MESSAGE_CALL && message->source == caller &&
                        message->session == session)) {
        previous = message;
        message = next_of(message);
    }
    if (message) {
        struct message *next = next_of(message);
        waiting_bytes -= weight_of(message);
        if (previous)
            previous->link.next = message->link.next;
        else
            name->held.first = next;
        if (!next)
            name->held.last = previous;
        message_free(message);
        if (!name->held.first && name->has_existed)
            settle(name);
        else if (!name->held.first)
            discard(name);
    }
    pthread_mutex_unlock(&lock);
    return message != NULL;
}

/* ---- Owners */

void global_follow(struct slice text, uint32_t owner, bool is_gone)
{
    pthread_mutex_lock(&lock);
    struct name *name = find_or_add(text);
    if (!is_gone || name->owner == owner)
        name->owner = is_gone ? 0 : owner;
    if (name->claimant == owner)
        name->claimant = 0;
    settle(name);
    pthread_mutex_unlock(&lock);
}

void global_presume(struct slice text, uint32_t claimant)
{
    pthread_mutex_lock(&lock);
    struct name *name = find_or_add(text);
    uint32_t before = handle_of(name);
    /* Its end may not be on its way to the directory yet, and has to get there first. */
    if (before && handle_is_gone(before)) {
        harbor_disown(before);
        name->owner = name->claimant = 0;
    }
    if (!handle_of(name))
        name->claimant = claimant;
    settle(name);
    pthread_mutex_unlock(&lock);
}

void global_withdraw(struct slice text, uint32_t claimant)
{
    pthread_mutex_lock(&lock);
    struct name *name = find(text);
    if (name && name->claimant == claimant) {
        name->claimant = 0;
        settle(name);
    }
    pthread_mutex_unlock(&lock);
}
