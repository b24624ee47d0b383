/* The loop reads. Whoever is a link's writer writes to the descriptor itself, and leaves to the
 * loop only what the kernel has no room for. */
#include "harbor/link/tcp.h"

#include "node/base/buffer.h"
#include "node/sched/loop.h"
#include "node/socket/tcp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#define READ_BYTES ((size_t)256 << 10)
/* The kernel's own retries grow too far apart to notice soon that a peer is back. A name gets
 * longer, since the time includes its look-up. */
#define CONNECT_MS 1000
#define CONNECT_BY_NAME_MS 10000

struct link_socket {
    /* On the loop. */
    struct link_connection *connection; /* NULL once the hub has closed it */
    struct dial *dial;
    struct error *bad_address;
    uv_timer_t timer;
    uv_poll_t poll;
    struct loop_reader reader;
    int fd; /* constant once the connection is open */
    /* The socket is freed when these are gone: its handles, and the job while that is posted. */
    _Atomic int references;
    struct loop_job job;
    pthread_mutex_t lock;
    struct buffer unsent; /* under `lock` */
};

static void release(struct link_socket *socket)
{
    if (atomic_fetch_sub(&socket->references, 1) > 1)
        return;
    pthread_mutex_destroy(&socket->lock);
    buffer_free(&socket->unsent);
    free(socket->bad_address);
    free(socket);
}

static void on_handle_closed(uv_handle_t *handle)
{
    release(handle->data);
}

void link_tcp_close(struct link_socket *socket)
{
    socket->connection = NULL;
    if (socket->dial)
        dial_cancel(socket->dial);
    if (socket->fd >= 0) {
        loop_forget(&socket->reader);
        uv_close((uv_handle_t *)&socket->poll, on_handle_closed);
        close(socket->fd);
    }
    uv_close((uv_handle_t *)&socket->timer, on_handle_closed);
}

/* Returns the bytes that are dealt with. A broken connection takes them all, and the loop finds
 * out when it reads. */
static size_t send_some(int fd, const void *bytes, size_t size)
{
    ssize_t sent = send(fd, bytes, size, MSG_NOSIGNAL);
    if (sent >= 0)
        return (size_t)sent;
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    shutdown(fd, SHUT_RDWR);
    return size;
}

bool link_tcp_write(struct link_socket *socket, const void *bytes, size_t size)
{
    pthread_mutex_lock(&socket->lock);
    bool was_clear = socket->unsent.size == 0;
    size_t sent = was_clear ? send_some(socket->fd, bytes, size) : 0;
    buffer_append(&socket->unsent, (const char *)bytes + sent, size - sent);
    pthread_mutex_unlock(&socket->lock);
    if (sent == size)
        return true;
    if (was_clear) {
        atomic_fetch_add(&socket->references, 1);
        loop_post(&socket->job);
    }
    return false;
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch_for_room(struct loop_job *job)
{
    struct link_socket *socket = CONTAINER_OF(job, struct link_socket, job);
    if (socket->connection)
        uv_poll_start(&socket->poll, UV_READABLE | UV_WRITABLE, on_ready);
    release(socket);
}

static void on_room(struct link_socket *socket)
{
    struct buffer *unsent = &socket->unsent;
    pthread_mutex_lock(&socket->lock);
    buffer_consume(unsent, send_some(socket->fd, unsent->bytes, unsent->size));
    bool drained = unsent->size == 0;
    if (drained)
        buffer_free(unsent);
    pthread_mutex_unlock(&socket->lock);
    if (!drained)
        return;
    uv_poll_start(&socket->poll, UV_READABLE, on_ready);
    link_connection_drained(socket->connection);
}

/* False means that there was nothing to read. */
static bool read_once(struct link_socket *socket)
{
    static uint8_t bytes[READ_BYTES];
    ssize_t size = recv(socket->fd, bytes, sizeof bytes, 0);
    if (size > 0) {
        loop_favour(&socket->reader);
        link_connection_read(socket->connection, bytes, (size_t)size);
    } else if (size == 0) {
        link_connection_lost(socket->connection, LINK_UNREACHABLE, "it closed the connection");
    } else if (errno != EAGAIN && errno != EINTR) {
        link_connection_lost(socket->connection, LINK_UNREACHABLE, strerror(errno));
    }
    return size > 0;
}

static void read_in_case(struct loop_reader *reader)
{
    struct link_socket *socket = CONTAINER_OF(reader, struct link_socket, reader);
    if (!read_once(socket) && socket->connection)
        link_connection_idle(socket->connection);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct link_socket *socket = poll->data;
    if (status < 0) {
        /* What came before the reset, such as a goodbye, still counts. */
        while (socket->connection && read_once(socket))
            continue;
        if (socket->connection)
            link_connection_lost(socket->connection, LINK_UNREACHABLE, "the connection broke");
        return;
    }
    if (events & UV_READABLE)
        read_once(socket);
    if (events & UV_WRITABLE && socket->connection)
        on_room(socket);
}

static struct link_socket *new_socket(void)
{
    struct link_socket *socket = must_zalloc(sizeof *socket);
    socket->fd = -1;
    socket->references = 1;
    socket->job.run = watch_for_room;
    socket->reader.read = read_in_case;
    socket->timer.data = socket->poll.data = socket;
    pthread_mutex_init(&socket->lock, NULL);
    uv_timer_init(loop_uv(), &socket->timer);
    return socket;
}

static void start_reading(struct link_socket *socket, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    socket->fd = fd;
    socket->references++;
    if (uv_poll_init(loop_uv(), &socket->poll, fd) != 0)
        out_of_memory(sizeof *socket);
    uv_poll_start(&socket->poll, UV_READABLE, on_ready);
}

static void on_dialled(void *context, int fd, int code, const struct error *err)
{
    struct link_socket *socket = context;
    socket->dial = NULL;
    uv_timer_stop(&socket->timer);
    if (fd < 0) {
        link_connection_lost(socket->connection,
                             code == ECONNREFUSED ? LINK_NO_LISTENER : LINK_UNREACHABLE, err->text);
        return;
    }
    start_reading(socket, fd);
    link_connection_opened(socket->connection);
}

static void on_dial_expired(uv_timer_t *timer)
{
    struct link_socket *socket = timer->data;
    link_connection_lost(
        socket->connection, socket->bad_address ? LINK_UNREACHABLE : LINK_NO_ANSWER,
        socket->bad_address ? socket->bad_address->text : "its host does not answer");
}

static bool is_numeric(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

struct link_socket *link_tcp_dial(struct link_host *host, struct link_connection *connection,
                                  const char *address)
{
    struct link_socket *socket = new_socket();
    socket->connection = connection;
    struct endpoint endpoint;
    struct error err;
    uint64_t limit_ms = 0;
    if (endpoint_parse(&endpoint, address, &err) == 0) {
        socket->dial = dial_start(&endpoint, on_dialled, socket);
        limit_ms = is_numeric(endpoint.host) ? CONNECT_MS : CONNECT_BY_NAME_MS;
    } else {
        socket->bad_address = memcpy(must_alloc(sizeof err), &err, sizeof err);
    }
    uv_timer_start(&socket->timer, on_dial_expired, limit_ms, 0);
    return socket;
}

static void on_accepted(void *group, int fd, const union ip_address *peer)
{
    char from[IP_TEXT_CAPACITY];
    struct link_socket *socket = new_socket();
    start_reading(socket, fd);
    socket->connection = link_connection_accepted(group, socket, ip_text(peer, from));
}

int link_tcp_listen(struct link_host *host, struct link_group *group, const char *address,
                    struct error *err)
{
    struct endpoint endpoint;
    int fd = endpoint_parse(&endpoint, address, err) == 0 ? tcp_listen(&endpoint, 0, err) : -1;
    if (fd < 0)
        return -1;
    acceptor_start(fd, on_accepted, group);
    union ip_address bound = {0};
    getsockname(fd, &bound.any, &(socklen_t){sizeof bound});
    return ip_port(&bound);
}
