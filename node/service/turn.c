/* A service's turn: its messages, until they run out or others are due. */
#include "node/service/lifecycle.h"

#include "node/base/clock.h"
#include "node/log/log.h"

enum {
    /* The clock is read after messages 1, 2, 4 and so on, and then after every this many. */
    CLOCK_STRIDE = 16,
    /* So many in one slice are a flood. Its receiver keeps its core for longer, or its senders
     * would take all cores in turns with it and contend for the mailbox. */
    FLOOD_MESSAGES = 256,
    FLOOD_SLICES = 8,
    OVERLOAD_LENGTH = 1024,
    /* How long a service that has been killed may go on with the message in hand. */
    KILL_GRACE_NS = 100 * NS_PER_MS,
    FOR_ONE_MESSAGE = SERVICE_INTERRUPTED | SERVICE_REPORTED | SERVICE_SIGNALLED | SERVICE_RAISED,
    NEEDS_ATTENTION =
        SERVICE_ENDED | SERVICE_PAUSED | SERVICE_CROWDED | SERVICE_STALLED | FOR_ONE_MESSAGE,
};

#define ENDLESS_NS (3 * NS_PER_S)

_Static_assert(sizeof(void *) < 8 ||
                   offsetof(struct service, mailbox.load_out) == (size_t)2 * CACHE_LINE,
               "senders and the receiver write different cache lines");

static _Thread_local struct service *current;

struct service *service_current(void)
{
    return current;
}

struct service *turn_switch(struct service *service)
{
    struct service *before = current;
    current = service;
    return before;
}

static inline void deliver(struct service *service, struct message *message)
{
    SOLE_WRITER_ADD(&service->stats.messages, 1);
    if (UNLIKELY(message->flags & MESSAGE_ERRAND)) {
        struct errand *errand = CONTAINER_OF(message, struct errand, message);
        errand->run(errand, service);
    } else if (UNLIKELY(message->type == PTYPE_WATCH)) {
        observe_note_watch(service, message);
    } else {
        service->handler(service, message);
    }
}

/* Returns whether the service may have another message. */
static bool attend(struct service *service)
{
    if (service_is(service, FOR_ONE_MESSAGE))
        service->state &= ~FOR_ONE_MESSAGE;
    if (service_is(service, SERVICE_ENDED | SERVICE_PAUSED))
        return false;
    if (service_is(service, SERVICE_CROWDED | SERVICE_STALLED))
        pressure_note_progress(service);
    return true;
}

/* A Lua yield is a longjmp, after which the processor mispredicts every return up to the worker. So
 * the path down to a handler has as few frames as it can. */
static ALWAYS_INLINE void handle_messages(struct service *service)
{
    struct mailbox *mailbox = &service->mailbox;
    for (unsigned handled = 1;; handled++) {
        if (UNLIKELY(service_is(service, NEEDS_ATTENTION)) && !attend(service))
            return;
        bool is_new_batch = !mailbox->taken;
        struct message *message = mailbox_pop(mailbox);
        if (!message)
            return;
        if (is_new_batch && mailbox->taken && mailbox_length(mailbox) > OVERLOAD_LENGTH)
            observe_overload(service, mailbox_length(mailbox));
        /* The last errand of a service that ended just now is not for deliver(). */
        if (UNLIKELY(service_is(service, SERVICE_OBSERVED | SERVICE_ENDED)) &&
            !observe_message(service, message)) {
            mailbox_push_front(mailbox, message);
            return;
        }
        deliver(service, message);
        bool at_stride = (handled & (handled - 1)) == 0 || handled % CLOCK_STRIDE == 0;
        if (!at_stride || mailbox_is_empty(mailbox))
            continue;
        if (handled % FLOOD_MESSAGES == 0)
            task_leave_loop_to_others();
        if (task_is_overdue(handled < FLOOD_MESSAGES ? 1 : FLOOD_SLICES))
            return;
    }
}

/* Returns whether the service needs another turn. If not, it is no longer the caller's. */
static ALWAYS_INLINE bool take_turn(struct service *service, bool has_own_task)
{
    current = service;
    task_set_label(service_handle(service));
    handle_messages(service);
    bool freed = UNLIKELY(service_is(service, SERVICE_ENDED)) && service_wind_up(service);
    current = NULL;
    uint64_t spent_ns = task_lap_ns();
    if (freed)
        return false;
    SOLE_WRITER_ADD(&service->stats.cpu_ns, spent_ns);
    if (has_own_task)
        task_learn(&service->task);
    if (UNLIKELY(service_is(service, SERVICE_PAUSED)) && pressure_park(service))
        return false;
    return !mailbox_sleep(&service->mailbox);
}

static HOT_PATH void run_service(struct task *task)
{
    if (take_turn(CONTAINER_OF(task, struct service, task), true))
        task_defer(task);
}

static void run_strand(struct task *task)
{
    struct strand *strand = CONTAINER_OF(task, struct strand, task);
    while (strand->taken || (strand->taken = inbox_take(&strand->inbox))) {
        struct service *service = CONTAINER_OF(strand->taken, struct service, strand_link);
        strand->taken = strand->taken->next;
        if (take_turn(service, false))
            inbox_push(&strand->inbox, &service->strand_link);
        if (task_was_overdue())
            break;
    }
    task_learn(task);
    if (strand->taken || !inbox_sleep(&strand->inbox))
        task_defer(task);
}

void turn_init_service(struct service *service)
{
    service->task.run = run_service;
}

void turn_init_strand(struct strand *strand)
{
    *strand = (struct strand){.task.run = run_strand};
    inbox_sleep(&strand->inbox);
}

void turn_wake(struct service *service)
{
    struct strand *strand = service->strand;
    if (!strand)
        task_wake(&service->task);
    else if (inbox_push(&strand->inbox, &service->strand_link))
        task_wake(&strand->task);
}

bool turn_overrun(uint32_t handle, uint64_t held_ns, uint64_t *ended_at_ns)
{
    struct service *service = handle_pin(handle);
    if (!service) {
        *ended_at_ns = *ended_at_ns ? *ended_at_ns : held_ns;
        return held_ns - *ended_at_ns > KILL_GRACE_NS;
    }
    if (held_ns > ENDLESS_NS && !service_is(service, SERVICE_REPORTED)) {
        service->state |= SERVICE_ENDLESS | SERVICE_REPORTED | SERVICE_INTERRUPTED;
        log_warning(service,
                    "has been busy with one message for %u s: %s may be in an endless loop",
                    (unsigned)(held_ns / NS_PER_S), service->name);
    }
    bool wanted = service_is(service, SERVICE_INTERRUPTED);
    handle_unpin();
    return wanted;
}

void turn_signalled(void)
{
    if (current && current->module->interrupt)
        current->module->interrupt(current);
}
