/* Asks who listens at an address: a dial that is given up as soon as the other has said hello.
 * On the loop. router_probe() has the contract. */
#ifndef HARBOR_PROBE_H
#define HARBOR_PROBE_H
#include "harbor/link/link.h"
#include "node/base/list.h"

struct probes {
    struct link_group *group;
    struct list running;
};

void probes_init(struct probes *probes, struct link_hub *hub, const char *purpose);
/* After link_hub_free(). Those that still run are not called back. */
void probes_free(struct probes *probes);

void probes_start(struct probes *probes, const char *address,
                  void (*done)(void *context, bool answered, uint64_t incarnation), void *context);

#endif
