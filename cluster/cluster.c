#include "cluster/cluster.h"

#include "cluster/addresses.h"
#include "cluster/node.h"
#include "cluster/peer.h"
#include "cluster/registry.h"
#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/node.h"
#include "node/socket/lookup.h"

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool started;
static atomic_bool dials_all;

static void reload_on_loop(void *argument)
{
    const struct listing *listing = argument;
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_node *entry = &listing->nodes[i];
        struct error err;
        struct cluster_node *node = cluster_node_get(entry->name, strlen(entry->name), true, &err);
        addresses_set(node, entry);
        if (atomic_load(&dials_all))
            cluster_node_use(node);
    }
    if (listing->sets_nowaiting)
        addresses_set_nowaiting(listing->nowaiting);
}

void cluster_reload(const struct listing *listing)
{
    loop_call(reload_on_loop, (void *)listing);
}

static void init_on_loop(void *hub)
{
    peer_init(hub);
}

static void give_up_on_loop(void *unused)
{
    for (struct cluster_node *node = cluster_node_newest(); node; node = node->older) {
        for (size_t i = 0; node->started && i < node->peer_count; i++) {
            if (peer_state(node->peers[i]) == LINK_WAITING)
                peer_fail(node->peers[i], "this node is stopping");
        }
    }
}

static void await_lanes(uint64_t deadline_ns)
{
    while (lanes_are_busy() && clock_now_ns() < deadline_ns)
        uv_sleep(1);
}

/* A dial that has just begun gets its chance. Then what waits is counted as lost, and lets go of
 * what it holds up. */
static void stop(uint64_t deadline_ns)
{
    await_lanes(deadline_ns);
    loop_call(give_up_on_loop, NULL);
    await_lanes(deadline_ns);
}

static int start_once(struct error *err)
{
    struct listing listing = {0};
    struct link_hub *hub = listing_read_file(&listing, err) < 0 ? NULL : link_node_hub(err);
    int status = hub ? registry_start(err) : -1;
    if (status == 0) {
        loop_call(init_on_loop, hub);
        cluster_reload(&listing);
        node_at_stop(STOP_SOCKETS, stop);
        atomic_store(&started, true);
    }
    listing_free(&listing);
    return status;
}

int cluster_start(struct error *err)
{
    if (atomic_load(&started))
        return 0;
    pthread_mutex_lock(&start_lock);
    int status = atomic_load(&started) ? 0 : start_once(err);
    pthread_mutex_unlock(&start_lock);
    return status;
}

static void dial_all_on_loop(void *unused)
{
    for (struct cluster_node *node = cluster_node_newest(); node; node = node->older) {
        if (node->listed)
            cluster_node_use(node);
    }
}

void cluster_dial_all(void)
{
    if (!atomic_exchange(&dials_all, true))
        loop_call(dial_all_on_loop, NULL);
}

struct listen_request {
    struct cluster_listener *listener;
    struct error *err;
    int status;
    struct buffer endpoints;              /* of the name */
    char bind_to[ENDPOINT_TEXT_CAPACITY]; /* numeric */
};

static void listen_on_loop(void *argument)
{
    struct listen_request *request = argument;
    struct cluster_listener *listener = request->listener;
    request->status = link_listen(peer_group(), request->bind_to, request->err);
    if (request->status < 0)
        return;
    char address[ENDPOINT_TEXT_CAPACITY];
    listener->endpoint.port = (uint16_t)request->status;
    log_info(NULL, "listening for cluster nodes at %s",
             endpoint_text(&listener->endpoint, address));
    if (listener->name)
        cluster_node_find(listener->name)->opened = true;
    peer_announce_listener(listener->name ? listener->name : address, listener->max_peers);
}

/* The host is looked up here, where a slow answer stops no socket. */
static void listen_at_endpoint(struct listen_request *request)
{
    const struct endpoint *endpoint = &request->listener->endpoint;
    struct lookup_result found;
    lookup_blocking(endpoint->host, &found);
    if (found.failure) {
        request->status = fail(request->err, "cannot listen on %s: %s",
                               endpoint_text(endpoint, request->bind_to), found.failure);
        return;
    }
    union ip_address *address = lookup_prefer(&found, AF_INET);
    ip_set_port(address, endpoint->port);
    ip_text(address, request->bind_to);
    loop_call(listen_on_loop, request);
}

static void copy_endpoints_on_loop(void *argument)
{
    struct listen_request *request = argument;
    const char *name = request->listener->name;
    const struct cluster_node *node = cluster_node_find(name);
    if (!node || !node->listed) {
        fail(request->err, "node %s is not in the cluster's list", name);
        return;
    }
    fail(request->err, "node %s is marked down in the cluster's list", name);
    for (size_t i = 0; i < node->peer_count && node->peers[i]->address; i++) {
        struct endpoint endpoint;
        if (endpoint_parse(&endpoint, node->peers[i]->address, request->err) == 0)
            buffer_append(&request->endpoints, &endpoint, sizeof endpoint);
    }
}

int cluster_listen(struct cluster_listener *listener, struct error *err)
{
    struct listen_request request = {.listener = listener, .err = err, .status = -1};
    if (listener->name)
        loop_call(copy_endpoints_on_loop, &request);
    else
        listen_at_endpoint(&request);
    const struct endpoint *endpoints = (const void *)request.endpoints.bytes;
    for (size_t i = 0; request.status < 0 && i < request.endpoints.size / sizeof *endpoints; i++) {
        listener->endpoint = endpoints[i];
        listen_at_endpoint(&request);
    }
    buffer_free(&request.endpoints);
    return request.status < 0 ? -1 : 0;
}
