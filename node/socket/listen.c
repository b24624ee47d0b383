#include "node/socket/tcp.h"

#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/sched/loop.h"
#include "node/socket/lookup.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define RETRY_MS 50
/* Shortages that are closer together than this count as one. */
#define SHORTAGE_GAP_NS (10 * NS_PER_S)

struct acceptor {
    uv_poll_t poll;
    uv_timer_t retry;
    int fd;
    acceptor_callback *accepted; /* NULL once stopped */
    void *context;
};

static int fail_to_listen(const struct endpoint *endpoint, const char *reason, struct error *err)
{
    char text[ENDPOINT_TEXT_CAPACITY];
    return fail(err, "cannot listen on %s: %s", endpoint_text(endpoint, text), reason);
}

static int give_up(int fd, const struct endpoint *endpoint, struct error *err)
{
    fail_to_listen(endpoint, strerror(errno), err);
    if (fd >= 0)
        close(fd);
    return -1;
}

int bind_endpoint(const struct endpoint *endpoint, int type, struct error *err)
{
    struct lookup_result found;
    lookup_blocking(endpoint->host, &found);
    if (found.failure)
        return fail_to_listen(endpoint, found.failure, err);
    union ip_address *address = lookup_prefer(&found, AF_INET);
    ip_set_port(address, endpoint->port);

    /* On a UDP socket the option would let a second node take this one's datagrams. */
    int reuse = type == SOCK_STREAM;
    int fd = socket(address->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) ||
        bind(fd, &address->any, ip_size(address)))
        return give_up(fd, endpoint, err);
    return fd;
}

int tcp_listen(const struct endpoint *endpoint, int backlog, struct error *err)
{
    int fd = bind_endpoint(endpoint, SOCK_STREAM, err);
    if (fd >= 0 && listen(fd, backlog > 0 ? backlog : INT_MAX))
        return give_up(fd, endpoint, err);
    return fd;
}

static void report_shortage(int fd, int code)
{
    static uint64_t last_ns;
    uint64_t now_ns = clock_now_ns();
    bool is_new = last_ns == 0 || now_ns - last_ns > SHORTAGE_GAP_NS;
    last_ns = now_ns;
    if (!is_new)
        return;
    union ip_address own = {0};
    struct rlimit limit = {0};
    char text[IP_TEXT_CAPACITY];
    getsockname(fd, &own.any, &(socklen_t){sizeof own});
    getrlimit(RLIMIT_NOFILE, &limit);
    log_warning(NULL, "cannot accept on %s: %s (the descriptor limit is %llu); new clients wait",
                ip_text(&own, text), strerror(code), (unsigned long long)limit.rlim_cur);
}

static void on_clients(uv_poll_t *poll, int status, int events);

static void on_retry(uv_timer_t *retry)
{
    uv_poll_start(&CONTAINER_OF(retry, struct acceptor, retry)->poll, UV_READABLE, on_clients);
}

static void rest(struct acceptor *acceptor)
{
    uv_poll_stop(&acceptor->poll);
    uv_timer_start(&acceptor->retry, on_retry, RETRY_MS, 0);
}

static void on_clients(uv_poll_t *poll, int status, int events)
{
    struct acceptor *acceptor = CONTAINER_OF(poll, struct acceptor, poll);
    if (status < 0) {
        rest(acceptor);
        return;
    }
    for (int i = 0; i < ACCEPTS_PER_TURN && acceptor->accepted; i++) {
        union ip_address peer = {0};
        socklen_t size = sizeof peer;
        int fd = accept4(acceptor->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            acceptor->accepted(acceptor->context, fd, &peer);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            report_shortage(acceptor->fd, errno);
            rest(acceptor);
            return;
        }
    }
}

struct acceptor *acceptor_start(int fd, acceptor_callback *accepted, void *context)
{
    struct acceptor *acceptor = must_alloc(sizeof *acceptor);
    *acceptor = (struct acceptor){.fd = fd, .accepted = accepted, .context = context};
    uv_timer_init(loop_uv(), &acceptor->retry);
    if (uv_poll_init(loop_uv(), &acceptor->poll, fd))
        out_of_memory(sizeof *acceptor); /* the one way in which epoll refuses a new socket */
    uv_poll_start(&acceptor->poll, UV_READABLE, on_clients);
    return acceptor;
}

static void on_retry_closed(uv_handle_t *retry)
{
    free(CONTAINER_OF(retry, struct acceptor, retry));
}

static void on_poll_closed(uv_handle_t *poll)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(poll, struct acceptor, poll)->retry, on_retry_closed);
}

void acceptor_stop(struct acceptor *acceptor)
{
    acceptor->accepted = NULL;
    uv_timer_stop(&acceptor->retry);
    uv_close((uv_handle_t *)&acceptor->poll, on_poll_closed);
}
