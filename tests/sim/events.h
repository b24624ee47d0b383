/* What the two halves of the fake network share: time in events.c, and sockets in network.c. */
#ifndef TESTS_SIM_EVENTS_H
#define TESTS_SIM_EVENTS_H
#include "node/base/list.h"
#include "tests/sim/network.h"

struct sim {
    uint64_t now_ns, random_state, delay_ns, events_made;
    bool tracing, has_stragglers;
    struct buffer events; /* a heap */
    struct sim_machine machines[SIM_MACHINES_MAX];
    unsigned machine_count;
    bool cut[SIM_MACHINES_MAX][SIM_MACHINES_MAX];
    struct list sockets, closed_sockets;
    struct {
        void (*see)(void *context, uint8_t *bytes, size_t size);
        void *context;
    } taps[SIM_MACHINES_MAX];
};

/* Fills in the socket functions. */
void sim_plug_in(struct link_host *host);
/* Those that the hub has not, as it has not accepted them yet. */
void sim_close_sockets(struct sim_machine *machine);
void sim_free_sockets(struct sim *sim);

#endif
