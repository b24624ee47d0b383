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
struct timer;

/* A kind of service. One that is built in is defined as `const struct module NAME_module = `. */
struct module {
    const char *name;
    bool named_by_argument; /* its services take their first argument as their name */
    /* In the launcher's thread. Sets `instance` and `handler`, or fails and leaves nothing. */
    int (*start)(struct service *service, const char *arguments, struct error *err);
    /* Optional. The last turn: fails the calls that it has accepted, and frees the instance. */
    void (*stop)(struct service *service);
    /* Optional. Any thread, under a pin. */
    void (*signal)(struct service *service, int number);
    /* Needed by a module that starts timers (timers.h). In the service's turn. */
    void (*expire)(struct service *service, struct timer *timer);
    /* Optional. In a signal handler, on the worker that is in the service's turn. */
    void (*interrupt)(struct service *service);
};

/* Written in the service's turn, and read from any thread. */
struct service_stats {
    _Atomic uint64_t messages;
    _Atomic uint64_t cpu_ns;
    _Atomic uint64_t memory_bytes;
};

/* Three cache lines, so that senders and the receiver do not write the same one. */
struct service {
    /* Read by senders. Constant once `start` has returned, but for `state` and handle_set_node().
     */
    _Atomic uint32_t handle;
    _Atomic uint32_t state; /* flags of lifecycle.h */
    struct outlet *outlet;  /* if set, it gets the messages in the mailbox's place */
    struct strand *strand;  /* if set, the service takes turns with the others on it */
    const struct module *module;
    const char *name;        /* "agent" */
    const char *launch_line; /* "snlua agent 12" */
    void *instance;
    /* Its turn only. Takes over the message. */
    void (*handler)(struct service *service, struct message *message);

    /* Written by senders, as is the mailbox's first half. */
    struct task task;
    struct inbox_item strand_link;
    struct local_name *names;   /* under the lock of names.c */
    struct end_hook *end_hooks; /* under the lock of lifecycle.c */
    struct mailbox mailbox;

    /* Its turn only. */
    struct service_stats stats;
    struct timers *timers;
    struct service_extras *extras;
    const char *end_cause; /* good once it is seen to have ended */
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

/* The same with a given module, whose `start` finds `seed` in `instance`. */
uint32_t service_launch_module(const struct module *module, const char *line, void *seed,
                               struct error *err);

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

/* Any thread. From its next message on, the service is ended instead of being given one once
 * clock_now_ns() has passed `*until_ns`, which must outlast the service. False means that there is
 * no such service. */
bool service_set_lease(uint32_t handle, const _Atomic uint64_t *until_ns);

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
