/* What the files of node/service share, and the hosts of services may use. */
#ifndef NODE_SERVICE_LIFECYCLE_H
#define NODE_SERVICE_LIFECYCLE_H
#include "node/base/map.h"
#include "node/service/service.h"

#include <stdio.h>

enum service_state {
    SERVICE_ENDED = 1,
    SERVICE_PAUSED = 2,        /* held at a valve */
    SERVICE_PARKED = 4,        /* paused, and its turn is over: whoever lets it go must wake it */
    SERVICE_CROWDED = 8,       /* its mailbox has a valve */
    SERVICE_STALLED = 16,      /* crowded, but handling nothing, so senders are not held */
    SERVICE_OBSERVED = 32,     /* something in its extras wants to see each message */
    SERVICE_ENDLESS = 64,      /* it was seen stuck in a message; a program may ask, and reset it */
    SERVICE_INTERRUPTED = 128, /* its module wants `interrupt` called if this turn goes on */
    SERVICE_REPORTED = 256,    /* the log has been told that it is stuck in this message */
    SERVICE_SIGNALLED = 512,   /* someone wants the message in hand to raise an error */
    SERVICE_SAMPLED = 1024,    /* a profile wants its stack at each interruption */
    SERVICE_LISTED = 2048,     /* the launcher lists it */
    SERVICE_OVERFULL = 4096,   /* crowded at the last look, so senders look each time */
    SERVICE_STARTED = 8192,    /* its module's `start` has succeeded */
    SERVICE_RAISED = 16384,    /* the message in hand has had the error that a signal asked for */
};

/* What few services need. Their turn only. */
struct service_extras {
    struct map watches; /* the PTYPE_WATCH calls: a set of callers with their sessions */
    size_t watches_pruned_at;
    const _Atomic uint64_t *lease_until_ns;
    FILE *message_log;
    size_t overload_length; /* of the last warning */
    uint64_t overload_ns;
};

/* Services that share something which only one thread may use at a time. */
struct strand {
    struct task task;
    struct inbox inbox;
    struct inbox_item *taken;
};

static inline bool service_is(const struct service *service, uint32_t flags)
{
    return atomic_load_explicit(&service->state, memory_order_acquire) & flags;
}

/* turn.c */
void turn_init_service(struct service *service);
/* A strand is never freed. */
void turn_init_strand(struct strand *strand);
/* For the one thread that has found the service asleep or parked. */
void turn_wake(struct service *service);
/* Sets the service whose turn it is on this thread, and returns the one before. */
struct service *turn_switch(struct service *service);
/* For the scheduler's options. */
bool turn_overrun(uint32_t handle, uint64_t held_ns, uint64_t *ended_at_ns);
void turn_signalled(void);

/* Queues a message whatever the load, for a service that the caller runs or has pinned. True means
 * that it is time for a look at the load. */
static inline bool service_enqueue(struct service *service, struct message *message)
{
    struct mailbox *mailbox = &service->mailbox;
    bool is_handed_over = mailbox_hand_over(mailbox, message);
    bool is_sample = !is_handed_over && mailbox_admit(mailbox, message);
    if (is_handed_over || mailbox_push(mailbox, message))
        turn_wake(service);
    return is_sample;
}

static inline struct message *errand_message(struct errand *errand)
{
    errand->message = (struct message){.flags = MESSAGE_ERRAND};
    return &errand->message;
}

/* lifecycle.c */
/* In the turn of a service that has ended. True means that it has been freed. */
bool service_wind_up(struct service *service);
/* Those that have not been freed, ended ones included. */
size_t service_count(void);
/* The service that hears of every end, or 0. */
uint32_t service_exit_monitor(void);
void service_set_exit_monitor(uint32_t handle);

/* observe.c: in the service's turn, unless it says otherwise. */
/* Any thread. */
bool observe_set_message_log(uint32_t handle, bool on);
/* Before each message of an observed service. False means that the service has ended instead. */
bool observe_message(struct service *service, const struct message *message);
void observe_overload(struct service *service, size_t length);
/* Takes over a PTYPE_WATCH message. */
void observe_note_watch(struct service *service, struct message *message);
/* Any thread. Tells a watched service, wherever it is, that the watch is off. */
void observe_unwatch(uint32_t watched, uint32_t watcher, int32_t session);
void observe_end(struct service *service);

/* pressure.c */
/* For a pinned receiver that may be crowded, after a send. */
enum send_result pressure_after_send(struct service *receiver, struct service *sender);
/* In the turn of a crowded or stalled service, before each message. */
void pressure_note_progress(struct service *receiver);
/* At the end of a paused service's turn. False means that it has been let go since. */
bool pressure_park(struct service *service);
/* For a service that has been marked as ended. */
void pressure_forget(struct service *service);

#endif
