/* A fixture: three routers on the fake network, and a record of what their services are given. */
#ifndef TESTS_SIM_TRIO_H
#define TESTS_SIM_TRIO_H
#include "harbor/router.h"
#include "tests/sim/network.h"

#define TRIO_NODES 3
#define TRIO_RECEIPTS 16

struct receipt {
    uint32_t source, destination;
    int32_t session;
    uint8_t type, flags;
    size_t size;
    uint64_t when_ns;
    char text[200]; /* the start of the payload */
};

struct trio_node {
    struct sim_machine *machine;
    struct router *router; /* NULL until it is started */
    uint32_t id;
    char address[8];
    enum send_result verdict; /* on what its services are given */
    size_t told_bytes;
    size_t count; /* of all that came, errors included */
    struct receipt receipts[TRIO_RECEIPTS];
};

struct trio {
    struct sim *sim;
    struct trio_node a, b, c;
};

/* As cmocka's setup and teardown. No node runs at first. */
int trio_setup(void **state);
int trio_teardown(void **state);

void trio_start(struct trio_node *node);
void trio_crash(struct trio_node *node);
/* Tells `node` that `member` is one. */
void trio_introduce(struct trio_node *node, const struct trio_node *member);
/* Starts the nodes, introduces all to all, and lets them connect. */
void trio_join(struct trio *trio);

uint32_t trio_handle(const struct trio_node *node, uint32_t counter);
/* A `session` other than 0 makes it a call. The payload is `size` bytes of 'x'. */
enum send_result trio_send(struct trio_node *from, uint32_t source, uint32_t destination,
                           int32_t session, size_t size);
void trio_reply(struct trio_node *from, const struct receipt *call);

/* The lines of its log that hold `text`. */
int trio_logged(const struct trio_node *node, const char *text);

#endif
