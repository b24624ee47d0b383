#include "node/socket/tcp.h"

#include "node/sched/loop.h"
#include "node/socket/lookup.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct dial {
    struct lookup lookup;
    uv_poll_t *poll; /* of the attempt in progress, or NULL during the look-up */
    int fd, code;
    size_t tried;
    struct lookup_result found;
    struct endpoint endpoint;
    dial_callback *done;
    void *context;
};

static void free_poll(uv_handle_t *poll)
{
    free(poll);
}

static void stop_polling(struct dial *dial)
{
    uv_close((uv_handle_t *)dial->poll, free_poll);
    dial->poll = NULL;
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

static void end_attempt(struct dial *dial, int code)
{
    dial->code = code;
    if (code == 0) {
        dial->done(dial->context, dial->fd, 0, NULL);
        free(dial);
        return;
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

static void try_next(struct dial *dial)
{
    if (dial->tried == dial->found.count) {
        report_failure(dial);
        return;
    }
    union ip_address *address = &dial->found.addresses[dial->tried++];
    ip_set_port(address, dial->endpoint.port);
    int code = attempt(dial, address);
    if (code != EINPROGRESS)
        end_attempt(dial, code);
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
