#include "node/socket/lookup.h"

#include "node/base/map.h"
#include "node/sched/loop.h"

#include <netdb.h>
#include <pthread.h>
#include <string.h>

/* One name and all who wait for it. Its thread touches only `result`, and then posts `job`. */
struct query {
    struct loop_job job;
    struct list waiters;
    struct list backlog_link;
    bool has_thread;
    struct lookup_result result;
    char host[];
};

/* On the loop. */
static struct map queries;
static struct list backlog = LIST_INITIALIZER(backlog);
static int threads;

bool lookup_numeric(const char *host, struct lookup_result *result)
{
    *result = (struct lookup_result){0};
    union ip_address *address = result->addresses;
    result->count = uv_ip4_addr(host[0] ? host : "0.0.0.0", 0, &address->v4) == 0 ||
                    uv_ip6_addr(host, 0, &address->v6) == 0;
    return result->count > 0;
}

void lookup_blocking(const char *host, struct lookup_result *result)
{
    if (lookup_numeric(host, result))
        return;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int status = getaddrinfo(host, NULL, &hints, &found);
    if (status) {
        result->failure = gai_strerror(status);
        return;
    }
    for (struct addrinfo *at = found; at && result->count < LOOKUP_ADDRESSES_MAX; at = at->ai_next)
        memcpy(&result->addresses[result->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
}

union ip_address *lookup_prefer(struct lookup_result *result, int family)
{
    for (size_t i = 0; i < result->count; i++) {
        if (result->addresses[i].any.sa_family == family)
            return &result->addresses[i];
    }
    return &result->addresses[0];
}

static void *run_query(void *argument)
{
    struct query *query = argument;
    lookup_blocking(query->host, &query->result);
    loop_post(&query->job);
    return NULL;
}

static void start_threads(void)
{
    while (threads < LOOKUP_THREADS_MAX && !list_is_empty(&backlog)) {
        struct query *query = CONTAINER_OF(list_shift(&backlog), struct query, backlog_link);
        pthread_t thread;
        query->has_thread = pthread_create(&thread, NULL, run_query, query) == 0;
        if (query->has_thread) {
            pthread_detach(thread);
            threads++;
        } else {
            query->result.failure = "no thread could be started to look the name up";
            loop_post(&query->job);
        }
    }
}

static void finish_query(struct loop_job *job)
{
    struct query *query = CONTAINER_OF(job, struct query, job);
    threads -= query->has_thread;
    map_remove_text(&queries, query->host, strlen(query->host));
    for (struct list *link; (link = list_shift(&query->waiters));) {
        struct lookup *lookup = CONTAINER_OF(link, struct lookup, link);
        lookup->done(lookup, &query->result);
    }
    free(query);
    start_threads();
}

void lookup_start(struct lookup *lookup, const char *host)
{
    size_t size = strlen(host);
    struct query *query = map_get_text(&queries, host, size);
    if (!query) {
        query = must_zalloc(sizeof *query + size + 1);
        query->job.run = finish_query;
        list_init(&query->waiters);
        memcpy(query->host, host, size + 1);
        map_put_text(&queries, host, size, query);
        if (lookup_numeric(host, &query->result))
            loop_post(&query->job);
        else
            list_append(&backlog, &query->backlog_link);
    }
    list_append(&query->waiters, &lookup->link);
    start_threads();
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->link);
}
