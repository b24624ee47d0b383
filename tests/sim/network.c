#include "tests/sim/events.h"

#include <stdio.h>

#define CONNECT_NS NS_PER_S

struct listener {
    char address[32];
    struct link_group *group;
};

/* Kept until the simulation ends, since events may still point to it. */
struct link_socket {
    struct list link;
    struct sim_machine *machine, *far_machine;
    struct link_socket *peer;
    struct link_connection *connection; /* NULL for an intruder, and before the accept */
    struct link_group *group;           /* that accepts it */
    struct buffer *reply;               /* an intruder's */
    char address[32];
    struct buffer incoming; /* on its way here */
    size_t room;            /* more than this on its way blocks the peer */
    bool ended, broken;     /* the peer has closed; the connection was reset */
    bool arriving, blocked, closed;
};

static uint64_t hop(struct sim *sim)
{
    return 1 + sim_random(sim, sim->delay_ns);
}

bool sim_is_cut(const struct sim_machine *from, const struct sim_machine *to)
{
    return from->sim->cut[from->index][to->index];
}

static struct link_socket *new_socket(struct sim_machine *machine)
{
    struct link_socket *socket = must_zalloc(sizeof *socket);
    socket->machine = machine;
    socket->room = (size_t)1 << (12 + sim_random(machine->sim, 9));
    machine->open_sockets++;
    list_append(&machine->sim->sockets, &socket->link);
    return socket;
}

static void on_drained(void *context)
{
    struct link_socket *socket = context;
    if (!socket->closed && socket->connection)
        link_connection_drained(socket->connection);
}

static void expect(struct link_socket *socket);

static void read_some(struct link_socket *socket)
{
    struct sim *sim = socket->machine->sim;
    size_t size = socket->incoming.size;
    if (sim_random(sim, 4) == 0)
        size = 1 + sim_random(sim, size);
    char *bytes = must_copy(socket->incoming.bytes, size);
    buffer_consume(&socket->incoming, size);
    if (socket->peer->blocked && socket->incoming.size <= socket->room) {
        socket->peer->blocked = false;
        sim_after(socket->far_machine, hop(sim), on_drained, socket->peer);
    }
    if (socket->connection)
        link_connection_read(socket->connection, (uint8_t *)bytes, size);
    else if (socket->reply)
        buffer_append(socket->reply, bytes, size);
    free(bytes);
}

static void on_arrival(void *context)
{
    struct link_socket *socket = context;
    socket->arriving = false;
    if (socket->closed || sim_is_cut(socket->far_machine, socket->machine))
        return;
    if (socket->incoming.size > 0)
        read_some(socket);
    else if (socket->ended && socket->connection)
        link_connection_lost(socket->connection, LINK_UNREACHABLE, "it closed the connection");
    else
        return;
    expect(socket);
}

static void expect(struct link_socket *socket)
{
    if (socket->arriving || socket->closed || socket->group || !socket->peer ||
        (socket->incoming.size == 0 && !socket->ended))
        return;
    socket->arriving = true;
    struct sim *sim = socket->machine->sim;
    bool straggles = sim->has_stragglers && sim_random(sim, 8) == 0;
    uint64_t delay_ns = straggles ? sim_random(sim, 200 * NS_PER_MS) : 0;
    sim_after(socket->machine, delay_ns + hop(sim), on_arrival, socket);
}

void sim_set_stragglers(struct sim *sim, bool on)
{
    sim->has_stragglers = on;
}

static bool write_bytes(struct link_socket *socket, const void *bytes, size_t size)
{
    struct sim *sim = socket->machine->sim;
    struct link_socket *peer = socket->peer;
    if (socket->broken || peer->closed || size == 0)
        return true;
    buffer_append(&peer->incoming, bytes, size);
    if (sim->taps[socket->machine->index].see)
        sim->taps[socket->machine->index].see(
            sim->taps[socket->machine->index].context,
            (uint8_t *)peer->incoming.bytes + peer->incoming.size - size, size);
    expect(peer);
    socket->blocked |= peer->incoming.size > peer->room;
    return !socket->blocked;
}

static void close_socket(struct link_socket *socket)
{
    socket->closed = true;
    socket->machine->open_sockets--;
    buffer_free(&socket->incoming);
    list_remove(&socket->link);
    list_append(&socket->machine->sim->closed_sockets, &socket->link);
    if (socket->peer) {
        socket->peer->ended = true;
        expect(socket->peer);
    }
}

static void on_accept(void *context)
{
    struct link_socket *socket = context;
    socket->connection = link_connection_accepted(socket->group, socket, socket->far_machine->name);
    socket->group = NULL;
    expect(socket);
}

static struct sim_machine *machine_at(struct sim *sim, const char *address)
{
    for (unsigned i = 0; i < sim->machine_count; i++) {
        size_t length = strlen(sim->machines[i].name);
        if (strncmp(address, sim->machines[i].name, length) == 0 && address[length] == ':')
            return &sim->machines[i];
    }
    return NULL;
}

/* Has the far kernel make its end. False means that nothing listens. */
static bool pair_up(struct link_socket *socket)
{
    struct sim_machine *far = socket->far_machine;
    const struct listener *listeners = (void *)far->listeners.bytes;
    for (size_t i = 0; i < far->listeners.size / sizeof *listeners; i++) {
        if (strcmp(listeners[i].address, socket->address) != 0)
            continue;
        struct link_socket *peer = socket->peer = new_socket(far);
        peer->peer = socket;
        peer->far_machine = socket->machine;
        peer->group = listeners[i].group;
        sim_after(far, hop(far->sim), on_accept, peer);
        return true;
    }
    return false;
}

static void on_connect_expired(void *context)
{
    struct link_socket *socket = context;
    if (!socket->closed)
        link_connection_lost(socket->connection, LINK_NO_ANSWER, "its host does not answer");
}

static void on_connect(void *context)
{
    struct link_socket *socket = context;
    struct sim_machine *near = socket->machine, *far = socket->far_machine;
    if (socket->closed)
        return;
    if (!far || sim_is_cut(near, far) || sim_is_cut(far, near))
        sim_after(near, CONNECT_NS, on_connect_expired, socket);
    else if (pair_up(socket))
        link_connection_opened(socket->connection);
    else
        link_connection_lost(socket->connection, LINK_NO_LISTENER, "connection refused");
}

static struct link_socket *socket_to(struct sim_machine *machine, const char *address)
{
    struct link_socket *socket = new_socket(machine);
    socket->far_machine = machine_at(machine->sim, address);
    snprintf(socket->address, sizeof socket->address, "%s", address);
    return socket;
}

static struct link_socket *dial(struct link_host *host, struct link_connection *connection,
                                const char *address)
{
    struct sim_machine *machine = CONTAINER_OF(host, struct sim_machine, host);
    struct link_socket *socket = socket_to(machine, address);
    socket->connection = connection;
    sim_after(machine, 2 * hop(machine->sim), on_connect, socket);
    return socket;
}

static int listen_at(struct link_host *host, struct link_group *group, const char *address,
                     struct error *err)
{
    struct listener listener = {.group = group};
    snprintf(listener.address, sizeof listener.address, "%s", address);
    buffer_append(&CONTAINER_OF(host, struct sim_machine, host)->listeners, &listener,
                  sizeof listener);
    return (int)strtol(strrchr(address, ':') + 1, NULL, 10);
}

void sim_plug_in(struct link_host *host)
{
    host->listen = listen_at;
    host->dial = dial;
    host->write = write_bytes;
    host->close = close_socket;
}

void sim_close_sockets(struct sim_machine *machine)
{
    LIST_EACH (item, &machine->sim->sockets) {
        struct link_socket *socket = CONTAINER_OF(item, struct link_socket, link);
        if (socket->machine == machine)
            close_socket(socket);
    }
}

void sim_free_sockets(struct sim *sim)
{
    for (unsigned i = 0; i < sim->machine_count; i++)
        sim_close_sockets(&sim->machines[i]);
    LIST_EACH (item, &sim->closed_sockets)
        free(CONTAINER_OF(item, struct link_socket, link));
}

void sim_cut(struct sim_machine *from, struct sim_machine *to)
{
    sim_trace(from->sim, "cut %s -> %s", from->name, to->name);
    from->sim->cut[from->index][to->index] = true;
}

void sim_heal(struct sim_machine *from, struct sim_machine *to)
{
    if (!sim_is_cut(from, to))
        return;
    sim_trace(from->sim, "heal %s -> %s", from->name, to->name);
    from->sim->cut[from->index][to->index] = false;
    LIST_EACH (item, &from->sim->sockets)
        expect(CONTAINER_OF(item, struct link_socket, link));
}

void sim_reset(struct sim_machine *a, struct sim_machine *b)
{
    sim_trace(a->sim, "reset %s - %s", a->name, b->name);
    LIST_EACH (item, &a->sim->sockets) {
        struct link_socket *socket = CONTAINER_OF(item, struct link_socket, link);
        if (!socket->peer || !((socket->machine == a && socket->far_machine == b) ||
                               (socket->machine == b && socket->far_machine == a)))
            continue;
        socket->incoming.size = sim_random(a->sim, socket->incoming.size + 1);
        socket->broken = socket->ended = true;
        expect(socket);
    }
}

void sim_intrude(struct sim_machine *from, const char *address, const void *bytes, size_t size,
                 struct buffer *reply)
{
    struct link_socket *socket = socket_to(from, address);
    socket->reply = reply;
    if (pair_up(socket))
        write_bytes(socket, bytes, size);
}

void sim_tap(struct sim_machine *from, void (*tap)(void *context, uint8_t *bytes, size_t size),
             void *context)
{
    from->sim->taps[from->index].see = tap;
    from->sim->taps[from->index].context = context;
}
