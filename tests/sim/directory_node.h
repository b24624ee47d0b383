/* A node of a simulated mesh: the real directory, embedded store, router and links, with a fake
 * clock, network and disk. Node 1 is the master. */
#ifndef TESTS_SIM_DIRECTORY_NODE_H
#define TESTS_SIM_DIRECTORY_NODE_H
#include "harbor/directory/embedded/embedded.h"
#include "harbor/mesh.h"
#include "tests/sim/network.h"

struct sim_node {
    /* The test sets these. */
    struct sim_machine *machine;
    uint32_t id;
    bool durable;
    uint64_t timeout_ns;
    uint32_t handle_counter;
    bool disk_is_full;
    bool disk_never_syncs, disk_hides_failure;
    /* What a crash of the process leaves, and what a loss of power does. */
    struct buffer file, synced_file;
    bool is_file_behind;

    /* NULL between lives. */
    struct sim_life *life;
};

struct sim_life {
    struct mesh mesh;
    struct sim_node *node;
    struct disk disk;
    struct disk_write *write;
};

void sim_node_start(struct sim_node *node, const struct mesh_events *events);
void sim_node_crash(struct sim_node *node, bool loses_power);

static inline struct sim_node *sim_node_of(struct mesh *mesh)
{
    return CONTAINER_OF(mesh, struct sim_life, mesh)->node;
}

#endif
