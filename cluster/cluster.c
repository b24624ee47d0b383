#include "cluster/cluster.h"

#include "cluster/addresses.h"
#include "cluster/node.h"
#include "cluster/peer.h"
#include "cluster/registry.h"
#include "node/log/log.h"
#include "node/node.h"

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

static int start_once(struct error *err)
{
    struct listing listing = {0};
    struct link_hub *hub = listing_read_file(&listing, err) < 0 ? NULL : link_node_hub(err);
    int status = hub ? registry_start(err) : -1;
    if (status == 0) {
        loop_call(init_on_loop, hub);
        cluster_reload(&listing);
        node_at_stop(STOP_SOCKETS, lane_flush);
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
    const char *name; /* or NULL, to listen at `endpoint` */
    struct endpoint *endpoint;
    struct error *err;
    int status;
};

static int listen_at(const struct listen_request *request)
{
    char address[ENDPOINT_TEXT_CAPACITY];
    int port = link_listen(peer_group(), endpoint_text(request->endpoint, address), request->err);
    if (port < 0)
        return -1;
    request->endpoint->port = (uint16_t)port;
    endpoint_text(request->endpoint, address);
    log_info(NULL, "listening for cluster nodes at %s", address);
    peer_announce_listener(request->name ? request->name : address);
    return 0;
}

static int listen_by_name(const struct listen_request *request)
{
    const struct cluster_node *node = cluster_node_find(request->name);
    if (!node || !node->listed)
        return fail(request->err, "node %s is not in the cluster's list", request->name);
    if (!node->peers[0]->address)
        return fail(request->err, "node %s is marked down in the cluster's list", request->name);
    for (size_t i = 0; i < node->peer_count; i++) {
        if (endpoint_parse(request->endpoint, node->peers[i]->address, request->err) == 0 &&
            listen_at(request) == 0)
            return 0;
    }
    return -1;
}

static void listen_on_loop(void *argument)
{
    struct listen_request *request = argument;
    request->status = request->name ? listen_by_name(request) : listen_at(request);
}

int cluster_listen_as(const char *name, struct endpoint *bound, struct error *err)
{
    struct listen_request request = {.name = name, .endpoint = bound, .err = err};
    loop_call(listen_on_loop, &request);
    return request.status;
}

int cluster_listen(struct endpoint *endpoint, struct error *err)
{
    return cluster_listen_as(NULL, endpoint, err);
}
