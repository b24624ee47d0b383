#include "tests/sim/directory_node.h"

#include <stdio.h>

#define MASTER_ADDRESS "node1:2013"

static struct sim_node *node_of(struct directory_host *host)
{
    return sim_node_of(CONTAINER_OF(host, struct mesh, host));
}

static uint64_t now_ns(struct directory_host *host)
{
    return sim_now(node_of(host)->machine->sim);
}

static uint64_t unix_ms(struct directory_host *host)
{
    return UINT64_C(1800000000000) + now_ns(host) / NS_PER_MS;
}

/* An event cannot be taken back, so those for a time that was replaced find nothing due. */
static void ring_if_due(void *context)
{
    struct reminder *reminder = context;
    if (reminder->due_ns && reminder->due_ns <= now_ns(reminder->timer))
        reminder_ring(reminder);
}

static void schedule(struct directory_host *host, struct reminder *reminder)
{
    uint64_t now = now_ns(host);
    reminder->timer = host;
    sim_after(node_of(host)->machine, MAX_OF(reminder->due_ns, now) - now + NS_PER_US, ring_if_due,
              reminder);
}

static void log_line(struct directory_host *host, enum log_level level, const void *kind,
                     const char *line)
{
    struct sim_machine *machine = node_of(host)->machine;
    machine->host.log(&machine->host, level, kind, line);
}

static uint32_t handle_counter(struct directory_host *host)
{
    return node_of(host)->handle_counter;
}

static void copy_file(struct buffer *to, const struct buffer *from)
{
    to->size = 0;
    buffer_append(to, from->bytes, from->size);
}

static void acknowledge_write(void *context)
{
    struct sim_life *life = context;
    life->write->done(life->write, NULL);
}

static void perform_write(void *context)
{
    struct sim_life *life = context;
    struct sim_node *node = life->node;
    node->is_file_behind = node->disk_is_full;
    if (node->disk_is_full) {
        life->write->done(life->write, "the disk is full");
        return;
    }
    if (life->write->replaces)
        node->file.size = 0;
    buffer_append(&node->file, life->write->bytes.bytes, life->write->bytes.size);
    if (life->write->syncs && !node->disk_never_syncs)
        copy_file(&node->synced_file, &node->file);
    sim_after(node->machine, sim_random(node->machine->sim, NS_PER_MS), acknowledge_write, life);
}

static void begin_write(struct disk *disk, struct disk_write *write)
{
    struct sim_life *life = CONTAINER_OF(disk, struct sim_life, disk);
    struct sim_machine *machine = life->node->machine;
    life->write = write;
    sim_after(machine, sim_random(machine->sim, 10 * NS_PER_MS), perform_write, life);
}

static struct store *open_store(struct sim_life *life, struct link_hub *hub, const char *address)
{
    struct mesh *mesh = &life->mesh;
    struct error err;
    if (life->node->id != 1)
        return follower_open(&mesh->directory, hub, MASTER_ADDRESS);
    struct holder_settings settings = {
        .hub = hub,
        .standalone = MASTER_ADDRESS,
        .address = address,
        .durable = life->node->durable,
        .disk = &life->disk,
        .saved = slice_of_buffer(&life->node->file),
        .file_name = "the file",
    };
    struct store *store = holder_open(&mesh->directory, &settings, &err);
    if (!store) {
        fprintf(stderr, "%s\n", err.text);
        abort();
    }
    return store;
}

void sim_node_start(struct sim_node *node, const struct mesh_events *events)
{
    struct link_hub *hub = sim_start(node->machine);
    struct sim_life *life = node->life = must_zalloc(sizeof *life);
    life->node = node;
    life->disk = (struct disk){begin_write, node->is_file_behind && !node->disk_hides_failure};
    life->mesh.host = (struct directory_host){
        .incarnation = node->machine->host.incarnation,
        .timeout_ns = node->timeout_ns,
        .now_ns = now_ns,
        .unix_ms = unix_ms,
        .schedule = schedule,
        .log = log_line,
        .handle_counter = handle_counter,
    };
    struct join join = {.id = node->id, .handle_counter = 256, .durable = node->durable};
    struct error err;
    snprintf(join.address, sizeof join.address, "%s:2526", node->machine->name);
    mesh_init(&life->mesh, events);
    mesh_listen(&life->mesh, hub, join.address, &err);
    directory_start(&life->mesh.directory, open_store(life, hub, join.address), &join);
}

void sim_node_crash(struct sim_node *node, bool loses_power)
{
    struct sim_life *life = node->life;
    node->life = NULL;
    sim_crash(node->machine);
    (node->id == 1 ? holder_free : follower_free)(life->mesh.directory.store);
    mesh_free(&life->mesh);
    free(life);
    if (loses_power)
        copy_file(&node->file, &node->synced_file);
}
