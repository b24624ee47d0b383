#include "tests/sim/events.h"

#include "node/sched/task.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#define START_NS (1000 * NS_PER_S)
#define TASK_DELAY_NS (200 * NS_PER_US)

struct event {
    uint64_t when_ns, order;
    struct sim_machine *machine;
    unsigned life;
    void (*run)(void *context);
    void *context;
};

static bool is_before(const struct event *a, const struct event *b)
{
    return a->when_ns != b->when_ns ? a->when_ns < b->when_ns : a->order < b->order;
}

static void push(struct sim *sim, struct event event)
{
    event.order = ++sim->events_made;
    size_t at = sim->events.size / sizeof event;
    buffer_append(&sim->events, &event, sizeof event);
    struct event *heap = (void *)sim->events.bytes;
    for (; at > 0 && is_before(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static bool pop(struct sim *sim, uint64_t until_ns, struct event *first)
{
    struct event *heap = (void *)sim->events.bytes;
    if (sim->events.size == 0 || heap[0].when_ns > until_ns)
        return false;
    *first = heap[0];
    sim->events.size -= sizeof *heap;
    size_t count = sim->events.size / sizeof *heap, at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return true;
}

void sim_after(struct sim_machine *machine, uint64_t delay_ns, void (*run)(void *context),
               void *context)
{
    push(machine->sim,
         (struct event){machine->sim->now_ns + delay_ns, 0, machine, machine->life, run, context});
}

void sim_run(struct sim *sim, uint64_t duration_ns)
{
    uint64_t until_ns = sim->now_ns + duration_ns;
    for (struct event event; pop(sim, until_ns, &event);) {
        sim->now_ns = event.when_ns;
        if (event.machine->life != event.life)
            continue;
        if (event.machine->paused)
            buffer_append(&event.machine->parked, &event, sizeof event);
        else
            event.run(event.context);
    }
    sim->now_ns = until_ns;
}

uint64_t sim_now(const struct sim *sim)
{
    return sim->now_ns;
}

uint64_t sim_random(struct sim *sim, uint64_t bound)
{
    uint64_t z = sim->random_state += UINT64_C(0x9e3779b97f4a7c15); /* SplitMix64 */
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (z ^ z >> 31) % bound;
}

void sim_set_delay(struct sim *sim, uint64_t delay_ns)
{
    sim->delay_ns = delay_ns;
}

void sim_trace(struct sim *sim, const char *format, ...)
{
    if (!sim->tracing)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%9.4f ", (double)(sim->now_ns - START_NS) / NS_PER_S);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

static struct sim_machine *machine_of(struct link_host *host)
{
    return CONTAINER_OF(host, struct sim_machine, host);
}

static uint64_t now_ns(struct link_host *host)
{
    return machine_of(host)->sim->now_ns;
}

static void log_line(struct link_host *host, enum log_level level, const void *kind,
                     const char *line)
{
    struct sim_machine *machine = machine_of(host);
    if (!machine->hub)
        return;
    buffer_printf(&machine->log, "%s\n", line);
    sim_trace(machine->sim, "%s: %s", machine->name, line);
}

static void fail_call(struct link_host *host, uint32_t caller, int32_t session, const char *cause)
{
    struct sim_machine *machine = machine_of(host);
    if (machine->hub && machine->call_failed)
        machine->call_failed(machine, caller, session, cause);
}

static void run_task(void *context)
{
    struct task *task = context;
    task->run(task);
}

static void defer(struct link_host *host, struct task *task)
{
    struct sim_machine *machine = machine_of(host);
    sim_after(machine, sim_random(machine->sim, TASK_DELAY_NS), run_task, task);
}

static void tick(void *context)
{
    struct sim_machine *machine = context;
    link_hub_tick(machine->hub);
}

static void tick_if_due(void *context)
{
    struct sim_machine *machine = context;
    if (machine->sim->now_ns < machine->tick_ns)
        return;
    machine->tick_ns = UINT64_MAX;
    tick(machine);
}

static void tick_soon(struct link_host *host)
{
    sim_after(machine_of(host), 0, tick, machine_of(host));
}

static void tick_at(struct link_host *host, uint64_t when_ns)
{
    struct sim_machine *machine = machine_of(host);
    uint64_t now = machine->sim->now_ns;
    if (when_ns == machine->tick_ns)
        return;
    machine->tick_ns = when_ns;
    sim_after(machine, when_ns > now ? when_ns - now : 0, tick_if_due, machine);
}

static void random_bytes(struct link_host *host, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)sim_random(machine_of(host)->sim, 256);
}

static const struct link_secrets *secrets(struct link_host *host)
{
    return &machine_of(host)->secrets;
}

struct sim *sim_new(uint64_t seed)
{
    if (sodium_init() < 0)
        abort();
    struct sim *sim = must_zalloc(sizeof *sim);
    sim->now_ns = START_NS;
    sim->random_state = seed;
    sim->delay_ns = NS_PER_MS;
    sim->tracing = getenv("SIM_TRACE") != NULL;
    list_init(&sim->sockets);
    list_init(&sim->closed_sockets);
    return sim;
}

void sim_free(struct sim *sim)
{
    for (unsigned i = 0; i < sim->machine_count; i++) {
        if (sim->machines[i].hub)
            sim_crash(&sim->machines[i]);
        buffer_free(&sim->machines[i].log);
    }
    sim_free_sockets(sim);
    buffer_free(&sim->events);
    free(sim);
}

struct sim_machine *sim_machine(struct sim *sim, const char *name)
{
    assert(sim->machine_count < SIM_MACHINES_MAX);
    struct sim_machine *machine = &sim->machines[sim->machine_count];
    *machine = (struct sim_machine){
        .sim = sim,
        .index = sim->machine_count++,
        .secrets = {.count = 1, .origin = "the simulation"},
        .host = {.timeout_ns = 5 * NS_PER_S,
                 .max_message = (size_t)256 << 20,
                 .backlog_limit = (size_t)512 << 20,
                 .now_ns = now_ns,
                 .log = log_line,
                 .fail_call = fail_call,
                 .defer = defer,
                 .tick_soon = tick_soon,
                 .tick_at = tick_at,
                 .random = random_bytes,
                 .secrets = secrets},
    };
    sim_plug_in(&machine->host);
    snprintf(machine->name, sizeof machine->name, "%s", name);
    buffer_printf(&machine->log, "%s", "");
    return machine;
}

struct link_hub *sim_start(struct sim_machine *machine)
{
    assert(!machine->hub);
    sim_trace(machine->sim, "start %s", machine->name);
    machine->host.incarnation = 1 + sim_random(machine->sim, UINT64_MAX - 1);
    machine->tick_ns = UINT64_MAX;
    return machine->hub = link_hub_new(&machine->host);
}

void sim_crash(struct sim_machine *machine)
{
    sim_trace(machine->sim, "crash %s", machine->name);
    struct link_hub *hub = machine->hub;
    machine->hub = NULL;
    link_hub_free(hub);
    sim_close_sockets(machine);
    machine->life++;
    machine->paused = false;
    buffer_free(&machine->parked);
    buffer_free(&machine->listeners);
}

void sim_pause(struct sim_machine *machine)
{
    sim_trace(machine->sim, "pause %s", machine->name);
    machine->paused = true;
}

void sim_resume(struct sim_machine *machine)
{
    sim_trace(machine->sim, "resume %s", machine->name);
    machine->paused = false;
    const struct event *parked = (void *)machine->parked.bytes;
    for (size_t i = 0; i < machine->parked.size / sizeof *parked; i++)
        sim_after(machine, 0, parked[i].run, parked[i].context);
    buffer_free(&machine->parked);
}
