#include "node/socket/tcp.h"

#include "node/sched/loop.h"
#include "node/socket/lookup.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Each of a name's several addresses gets this long. Those that stay silent get a second round,
 * with no limit. */
#define FIRST_ROUND_MS 500

struct dial {
    struct lookup lookup;
    uv_poll_t *poll;   /* of the attempt in progress, or NULL during the look-up */
    uv_timer_t *limit; /* of that attempt, or NULL */
    int fd;
    int code, weight; /* of the failure to report */
    size_t tried;     /* through both rounds */
    bool was_silent[LOOKUP_ADDRESSES_MAX];
    struct lookup_result found;
    struct endpoint endpoint;
    dial_callback *done;
    void *context;
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void stop_polling(struct dial *dial)
{
    uv_close((uv_handle_t *)dial->poll, free_handle);
    if (dial->limit)
        uv_close((uv_handle_t *)dial->limit, free_handle);
    dial->poll = NULL;
    dial->limit = NULL;
}

static void report_failure(struct dial *dial)
{
    struct error err;
    char text[ENDPOINT_TEXT_CAPACITY];
    fail(&err, "cannot connect to %s: %s", endpoint_text(&dial->endpoint, text),
         dial->found.failure ? dial->found.failure : strerror(dial->code));
    dial->done(dial->context, -1, dial->code, &err);
    free(dial);
}

/* Returns an errno, or 0 for a connection. A dial to a free local port can be given that very
 * port, and then reaches itself. */
static int check_connection(int fd)
{
    union ip_address own = {0}, peer = {0};
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof peer}))
        return errno;
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    if (memcmp(&own.any, &peer.any, ip_size(&own)) != 0)
        return 0;
    /* Closing with a reset leaves the port free for the server that is awaited. */
    struct linger reset = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    return ECONNREFUSED;
}

static void try_next(struct dial *dial);

/* A refusal is taken as proof that nothing listens, so any other failure outweighs it. But many
 * names have an IPv6 address that this host has no way to, which says nothing of the peer. */
static int weight_of(int code, const union ip_address *address)
{
    bool has_no_way = code == ENETUNREACH || code == EADDRNOTAVAIL || code == EAFNOSUPPORT;
    return has_no_way && address->any.sa_family == AF_INET6 ? 1 : code == ECONNREFUSED ? 2 : 3;
}

static void end_attempt(struct dial *dial, int code)
{
    if (code == 0) {
        dial->done(dial->context, dial->fd, 0, NULL);
        free(dial);
        return;
    }
    int weight = weight_of(code, &dial->found.addresses[(dial->tried - 1) % dial->found.count]);
    if (weight > dial->weight) {
        dial->weight = weight;
        dial->code = code;
    }
    if (dial->fd >= 0)
        close(dial->fd);
    try_next(dial);
}

static void on_writable(uv_poll_t *poll, int status, int events)
{
    struct dial *dial = poll->data;
    int code = 0;
    stop_polling(dial);
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    /* One that is reset as soon as it is made has no peer any more, and its reader will say so. */
    if (code == 0 && check_connection(dial->fd) == ECONNREFUSED)
        code = ECONNREFUSED;
    end_attempt(dial, code);
}

/* Returns an errno, which is EINPROGRESS when the answer will come to on_writable(). */
static int attempt(struct dial *dial, const union ip_address *address)
{
    dial->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0 ||
        (connect(dial->fd, &address->any, ip_size(address)) && errno != EINPROGRESS))
        return errno;
    /* A connection within this machine has been made by now. */
    int code = check_connection(dial->fd);
    if (code != ENOTCONN)
        return code;
    uv_poll_t *poll = must_alloc(sizeof *poll);
    code = -uv_poll_init(loop_uv(), poll, dial->fd);
    if (code) {
        free(poll);
        return code;
    }
    poll->data = dial;
    dial->poll = poll;
    uv_poll_start(poll, UV_WRITABLE, on_writable);
    return EINPROGRESS;
}

static void on_silence(uv_timer_t *limit)
{
    struct dial *dial = limit->data;
    dial->was_silent[dial->tried - 1] = true;
    stop_polling(dial);
    close(dial->fd);
    try_next(dial);
}

static void limit_attempt(struct dial *dial)
{
    dial->limit = must_alloc(sizeof *dial->limit);
    uv_timer_init(loop_uv(), dial->limit);
    dial->limit->data = dial;
    uv_timer_start(dial->limit, on_silence, FIRST_ROUND_MS, 0);
}

static void try_next(struct dial *dial)
{
    size_t count = dial->found.count;
    while (dial->tried >= count && dial->tried < 2 * count &&
           !dial->was_silent[dial->tried - count])
        dial->tried++;
    if (dial->tried == 2 * count) {
        report_failure(dial);
        return;
    }
    union ip_address *address = &dial->found.addresses[dial->tried++ % count];
    ip_set_port(address, dial->endpoint.port);
    int code = attempt(dial, address);
    if (code != EINPROGRESS)
        end_attempt(dial, code);
    else if (count > 1 && dial->tried <= count)
        limit_attempt(dial);
}

static void on_found(struct lookup *lookup, const struct lookup_result *result)
{
    struct dial *dial = CONTAINER_OF(lookup, struct dial, lookup);
    dial->found = *result;
    try_next(dial);
}

struct dial *dial_start(const struct endpoint *endpoint, dial_callback *done, void *context)
{
    struct dial *dial = must_alloc(sizeof *dial);
    *dial = (struct dial){
        .lookup.done = on_found, .endpoint = *endpoint, .done = done, .context = context};
    lookup_start(&dial->lookup, endpoint->host);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (dial->poll) {
        stop_polling(dial);
        close(dial->fd);
    } else {
        lookup_cancel(&dial->lookup);
    }
    free(dial);
}
