/* A fake clock and network, in which real hubs run on one thread. Everything follows from the seed.
 *
 * A machine runs one life of a node at a time. Its addresses are "NAME:PORT". Connections behave as
 * TCP's do: bytes arrive late, in pieces and in order; a cut holds them until it heals; a reset
 * loses them. */
#ifndef TESTS_SIM_NETWORK_H
#define TESTS_SIM_NETWORK_H
#include "harbor/link/host.h"
#include "node/base/buffer.h"
#include "node/base/clock.h"

#define SIM_MACHINES_MAX 8

struct sim;

struct sim_machine {
    /* The test may change these before sim_start(). */
    struct link_host host;
    struct link_secrets secrets;
    void *user;
    void (*call_failed)(struct sim_machine *machine, uint32_t caller, int32_t session,
                        const char *cause);
    /* It may read these. */
    struct sim *sim;
    char name[16];
    struct link_hub *hub; /* NULL between lives */
    struct buffer log;    /* terminated lines, of all lives */
    bool paused;
    unsigned open_sockets;
    /* The network's. */
    unsigned index, life;
    uint64_t tick_ns;
    struct buffer parked, listeners;
};

/* With SIM_TRACE in the environment, the log and the faults go to stderr. */
struct sim *sim_new(uint64_t seed);
/* Crashes the machines that still run. */
void sim_free(struct sim *sim);

uint64_t sim_now(const struct sim *sim);
/* From 0 to `bound` - 1. */
uint64_t sim_random(struct sim *sim, uint64_t bound);
/* Each hop takes up to this long. The default is 1 ms. */
void sim_set_delay(struct sim *sim, uint64_t delay_ns);
/* Has the bytes of one connection in a while take up to 200 ms more, as if they had been lost. */
void sim_set_stragglers(struct sim *sim, bool on);
void sim_run(struct sim *sim, uint64_t duration_ns);
void sim_trace(struct sim *sim, const char *format, ...) PRINTF_LIKE(2);

struct sim_machine *sim_machine(struct sim *sim, const char *name);
/* Begins a life, with a new incarnation. */
struct link_hub *sim_start(struct sim_machine *machine);
/* As SIGKILL: its sockets close and its ports refuse. Never from inside one of its events. */
void sim_crash(struct sim_machine *machine);
/* As SIGSTOP and SIGCONT: the kernel still accepts. */
void sim_pause(struct sim_machine *machine);
void sim_resume(struct sim_machine *machine);

/* Runs on the machine's loop, unless this life is over by then. */
void sim_after(struct sim_machine *machine, uint64_t delay_ns, void (*run)(void *context),
               void *context);

/* Stops, or lets pass again, what goes from one to the other. */
void sim_cut(struct sim_machine *from, struct sim_machine *to);
void sim_heal(struct sim_machine *from, struct sim_machine *to);
bool sim_is_cut(const struct sim_machine *from, const struct sim_machine *to);
/* Breaks every connection between the two. */
void sim_reset(struct sim_machine *a, struct sim_machine *b);

/* A client that is no node: it connects, writes the bytes and stays. `reply` may be NULL, or gets
 * what comes back. */
void sim_intrude(struct sim_machine *from, const char *address, const void *bytes, size_t size,
                 struct buffer *reply);
/* `tap` sees, and may change, each write of `from`. */
void sim_tap(struct sim_machine *from, void (*tap)(void *context, uint8_t *bytes, size_t size),
             void *context);

#endif
