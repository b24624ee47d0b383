/* A service: a handle, a mailbox, and a module instance that handles one message at a time.
 *
 * "Its turn" is the time in which a worker runs it, or the launcher its module's `start`. A
 * pointer to a service is good in its turn and under a pin (handle.h); keep handles otherwise. */
#ifndef NODE_SERVICE_SERVICE_H
#define NODE_SERVICE_SERVICE_H
#include "node/sched/task.h"
#include "node/service/handle.h"
#include "node/service/mailbox.h"
#include "node/service/route.h"

struct service;

/* A kind of service. One that is built in is defined as `const struct module NAME_module = `. */
struct module {
    const char *name;
    /* In the launcher's thread. Sets `instance` and `handler`, or fails and leaves nothing. */
    int (*start)(struct service *service, const char *arguments, struct error *err);
    /* Optional. The last turn: fails the calls that it has accepted, and frees the instance. */
    void (*stop)(struct service *service);
    /* Optional. Any thread, under a pin. */
    void (*signal)(struct service *service, int number);
    /* Optional. In a signal handler, on the worker that is in the service's turn. */
    void (*interrupt)(struct service *service);
};

/* Written in the service's turn, and read from any thread. */
struct service_stats {
    _Atomic uint64_t messages;
    _Atomic uint64_t cpu_ns;
    _Atomic uint64_t memory_bytes;
};

struct service {
    /* What senders write. */
    struct mailbox mailbox;
    struct task task;
    /* Constant once `start` has returned, but for handle_set_node(). */
    _Atomic uint32_t handle;
    _Atomic uint32_t state; /* flags of lifecycle.h */
    struct outlet *outlet;  /* if set, it gets the messages in the mailbox's place */
    struct strand *strand;  /* if set, the service takes turns with the others on it */
    const struct module *module;
    const char *name;        /* "agent" */
    const char *launch_line; /* "snlua agent 12" */
    /* Its turn only. The handler takes over the message. */
    void *instance;
    void (*handler)(struct service *service, struct message *message);
    struct service_stats stats;
    struct timers *timers;
    struct message *watchers;
    /* Under the locks of pressure.c, names.c and lifecycle.c. */
    struct pause *pause;
    struct local_name *names;
    struct end_hook *end_hooks;
    const char *end_cause;
};

static inline uint32_t service_handle(const struct service *service)
{
    return atomic_load_explicit(&service->handle, memory_order_relaxed);
}

/* The service whose turn it is on this thread, or NULL. */
struct service *service_current(void);

/* Any thread but the loop. `line` is the module's name and then its arguments. Returns the
 * handle, or 0 with `err` set. */
uint32_t service_launch(const char *line, struct error *err);

/* Any thread. A handle whose messages go to `outlet`, with `to->handle` set to that handle. When
 * service_end() has returned true for it, the outlet is no longer in use. */
uint32_t service_launch_outlet(struct outlet *outlet, const char *name, struct error *err);

/* Any thread that holds no pin, and no lock that an outlet or an end hook takes. The handle and
 * its local names go at once; the message in hand is finished, and then every queued or accepted
 * call fails with `cause`, a constant. False means that there was no such service. */
bool service_end(uint32_t handle, const char *cause);

/* Any thread. Has `ended` called once for a local service, however often this is repeated, on
 * the thread that ends it. False means that it has ended already, and nothing is called. */
bool service_on_end(uint32_t handle, void (*ended)(uint32_t handle));

/* C code to run in a service's turn, in order with its messages. */
struct errand {
    struct message message; /* service_post() fills it in */
    /* Runs exactly once, and then the errand is its owner's again. `service` is NULL when that
     * has ended first, and then the thread may be any. */
    void (*run)(struct errand *errand, struct service *service);
};

/* Any thread. False means that there is no such service, and `run` is not called. */
bool service_post(uint32_t handle, struct errand *errand);

#endif
