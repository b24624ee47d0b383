/* Mailboxes, handles, timers and backpressure under 16 workers. Its full worth is under
 * ThreadSanitizer: the services' own fields have no lock, so two turns at once would be a race. */
#include "node/sched/scheduler.h"
#include "node/service/lifecycle.h"
#include "node/service/timers.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    WORKERS = 16,
    SERVICES = 48,
    HOPS = 2000,
    FLOOD = 30000,
    CALLS = 3000
};

struct actor {
    int32_t last_from[SERVICES];
    int32_t sent_to[SERVICES];
    struct timer timer;
    unsigned seed;
    int index;
};

static _Atomic uint32_t handles[SERVICES];
static _Atomic long finished, disorders, stopped;
static struct strand strands[3];
static long turns_by_strand[COUNT_OF(strands)];
static void (*behaviour)(struct service *service, struct message *message);

static void handle(struct service *service, struct message *message)
{
    if (service->strand)
        turns_by_strand[service->strand - strands]++;
    behaviour(service, message);
    message_free(message);
}

static int start(struct service *service, const char *arguments, struct error *err)
{
    struct actor *actor = must_zalloc(sizeof *actor);
    actor->index = *(int *)service->instance;
    actor->seed = (unsigned)actor->index;
    service->instance = actor;
    service->handler = handle;
    service->strand = actor->index % 2 ? &strands[actor->index % COUNT_OF(strands)] : NULL;
    return 0;
}

static void stop(struct service *service)
{
    timer_stop(service, &((struct actor *)service->instance)->timer);
    free(service->instance);
    stopped++;
}

static void expire(struct service *service, struct timer *timer)
{
    timer_start(service, timer, NS_PER_MS);
}

static const struct module actor_module = {
    .name = "actor", .start = start, .stop = stop, .expire = expire};

static uint32_t launch(int index)
{
    struct error err;
    return service_launch_module(&actor_module, "actor", &index, &err);
}

static void await(_Atomic long *counter, long value)
{
    for (int waited_ms = 0; *counter < value && waited_ms < 120000; waited_ms++)
        usleep(1000);
    assert_int_equal(*counter, value);
}

static void begin(void (*chosen)(struct service *, struct message *))
{
    behaviour = chosen;
    finished = disorders = stopped = 0;
    for (int i = 0; i < SERVICES; i++)
        handles[i] = launch(i);
    for (int i = 0; i < SERVICES; i++) {
        int note[2] = {-1, HOPS};
        route_send(NULL, handles[i],
                   message_stamp(message_copy(note, sizeof note), 0, PTYPE_TEXT, 0));
    }
}

static void end(long launched)
{
    for (int i = 0; i < SERVICES; i++)
        service_end(handles[i], "over");
    await(&stopped, launched);
    assert_int_equal(disorders, 0);
}

/* A note holds its sender's index and a count, and its session numbers it within its pair. */
static enum send_result send_note(struct service *service, int to, int count)
{
    struct actor *actor = service->instance;
    int note[2] = {actor->index, count};
    return route_send(service, handles[to],
                      message_stamp(message_copy(note, sizeof note), service_handle(service),
                                    PTYPE_TEXT, ++actor->sent_to[to]));
}

static int read_note(struct actor *actor, const struct message *message)
{
    const int *note = message->data;
    if (note[0] >= 0 && ++actor->last_from[note[0]] != message->session)
        disorders++;
    return note[1];
}

static void pass_on(struct service *service, struct message *message)
{
    struct actor *actor = service->instance;
    int hops = read_note(actor, message);
    timer_stop(service, &actor->timer);
    timer_start(service, &actor->timer, (uint64_t)rand_r(&actor->seed) % NS_PER_MS);
    if (hops == 0)
        finished++;
    else
        send_note(service, rand_r(&actor->seed) % SERVICES, hops - 1);
}

static void messages_arrive_once_and_in_order(void **state)
{
    begin(pass_on);
    await(&finished, SERVICES);
    end(SERVICES);
}

/* Services 1 to 4 flood service 0, going on by a note to themselves whenever they are paused. */
static void flood(struct service *service, struct message *message)
{
    struct actor *actor = service->instance;
    if (read_note(actor, message) == 0) {
        disorders += mailbox_length(&service->mailbox) > FLOOD;
        finished++;
    } else if (actor->index >= 1 && actor->index <= 4) {
        while (actor->sent_to[0] < FLOOD && send_note(service, 0, 0) == SEND_OK) {
        }
        if (actor->sent_to[0] < FLOOD)
            send_note(service, actor->index, 1);
    }
}

static void paused_senders_are_all_let_go(void **state)
{
    begin(flood);
    await(&finished, 4L * FLOOD);
    end(SERVICES);
}

/* The first eight call the others, one call at a time, while those are ended and replaced. */
static void call_or_answer(struct service *service, struct message *message)
{
    struct actor *actor = service->instance;
    if (message->flags & MESSAGE_CALL) {
        route_send(service, message->source,
                   message_stamp(message_new(0), service_handle(service), PTYPE_RESPONSE,
                                 message->session));
        return;
    }
    if (actor->index >= 8)
        return;
    int32_t *calls = &actor->sent_to[0];
    disorders += message->session != *calls;
    if (++*calls > CALLS) {
        finished++;
        return;
    }
    struct message *call =
        message_stamp(message_new(0), service_handle(service), PTYPE_TEXT, *calls);
    call->flags |= MESSAGE_CALL;
    route_deliver(handles[8 + rand_r(&actor->seed) % 4], call);
}

static void every_call_ends_once_while_services_end(void **state)
{
    long launched = SERVICES;
    begin(call_or_answer);
    for (; finished < 8 && launched < 1000000; launched++) {
        int index = 8 + (int)(launched % 4);
        assert_true(service_end(atomic_exchange(&handles[index], launch(index)), "replaced"));
    }
    await(&finished, 8);
    end(launched);
}

static void handles_come_back_only_after_all_others(void **state)
{
    stopped = 0;
    handle_set_counter(HANDLE_COUNTER_MASK);
    uint32_t last = launch(0), first = launch(0);
    assert_int_equal(last, HANDLE_COUNTER_MASK);
    assert_int_equal(first, 1);
    handle_set_counter(HANDLE_COUNTER_MASK);
    assert_int_equal(launch(0), 2);
    assert_int_equal(handle_next(2), last);
    for (uint32_t live = handle_next(0); live; live = handle_next(live))
        service_end(live, "over");
    assert_null(handle_pin(last));
    await(&stopped, 3);
}

int main(void)
{
    clock_init();
    handle_init();
    for (size_t i = 0; i < COUNT_OF(strands); i++)
        turn_init_strand(&strands[i]);
    scheduler_start(&(struct scheduler_options){WORKERS, WORKERS, turn_overrun, turn_signalled});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_arrive_once_and_in_order),
        cmocka_unit_test(paused_senders_are_all_let_go),
        cmocka_unit_test(every_call_ends_once_while_services_end),
        cmocka_unit_test(handles_come_back_only_after_all_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
