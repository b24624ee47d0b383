/* The earliest timer sets the service's alarm, which posts the tick, an errand that expires one
 * timer and goes back to the front of the mailbox while more are due. */
#include "node/service/timers.h"

#include "node/base/clock.h"
#include "node/sched/alarm.h"
#include "node/service/lifecycle.h"

#define NOT_ARMED UINT64_MAX

struct timers {
    struct heap heap;
    struct alarm alarm;
    struct errand tick;
    struct service *service;
    uint64_t armed_ns;   /* the alarm is set for this, or has rung and its tick has yet to finish */
    uint64_t rang_ns;    /* passes from the loop with the tick */
    uint64_t started_ns; /* of the latest timer */
};

static void ring(struct alarm *alarm, uint64_t now_ns)
{
    struct timers *timers = CONTAINER_OF(alarm, struct timers, alarm);
    timers->rang_ns = now_ns;
    service_enqueue(timers->service, errand_message(&timers->tick));
}

static void tick(struct errand *errand, struct service *service)
{
    if (!service)
        return;
    struct timers *timers = service->timers;
    struct heap_item *due = heap_take(&timers->heap, timers->rang_ns);
    bool more_are_due = heap_first_key(&timers->heap) <= timers->rang_ns;
    /* Before the timer runs: if that stops for a pause, its resumption must come first. */
    if (more_are_due)
        mailbox_push_front(&service->mailbox, errand_message(errand));
    if (due)
        service->module->expire(service, CONTAINER_OF(due, struct timer, item));
    if (!more_are_due && (timers->armed_ns = heap_first_key(&timers->heap)) != NOT_ARMED)
        alarm_set(&timers->alarm, timers->armed_ns);
}

NEVER_INLINE void timer_start(struct service *service, struct timer *timer, uint64_t delay_ns)
{
    struct timers *timers = service->timers;
    if (!timers) {
        timers = service->timers = must_alloc(sizeof *timers);
        *timers = (struct timers){
            .alarm.ring = ring, .tick.run = tick, .service = service, .armed_ns = NOT_ARMED};
    }
    uint64_t now_ns = clock_program_ns();
    timers->started_ns = MAX_OF(now_ns, timers->started_ns + 1);
    uint64_t deadline_ns = timers->started_ns + delay_ns;
    heap_insert(&timers->heap, &timer->item, deadline_ns);
    if (timers->armed_ns == NOT_ARMED)
        alarm_set(&timers->alarm, deadline_ns);
    else if (deadline_ns < timers->armed_ns)
        alarm_move(&timers->alarm, deadline_ns);
    timers->armed_ns = MIN_OF(timers->armed_ns, deadline_ns);
}

/* The alarm stays: a tick with nothing due costs less than the lock would for each call. */
NEVER_INLINE void timer_stop(struct service *service, struct timer *timer)
{
    if (heap_holds(&timer->item))
        heap_remove(&service->timers->heap, &timer->item);
}

struct timer *timers_take_any(struct service *service)
{
    struct heap_item *item = service->timers ? heap_take(&service->timers->heap, UINT64_MAX) : NULL;
    return item ? CONTAINER_OF(item, struct timer, item) : NULL;
}

void timers_cancel(struct service *service)
{
    if (service->timers)
        alarm_cancel(&service->timers->alarm);
}

void timers_free(struct service *service)
{
    if (service->timers)
        heap_free(&service->timers->heap);
    free(service->timers);
}
