#include "node/socket/state.h"

#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/socket/lookup.h"
#include "node/socket/tcp.h"

#include <errno.h>

#define DATAGRAMS_PER_READ 32
#define DATAGRAM_MAX 65536
#define RECEIVE_BUFFER_BYTES (4 << 20)

enum {
    TAG_V4 = 1,
    TAG_V6 = 2,
    PACKED_HOST_AT = 3
};

/* Comes before each datagram in the output. */
struct queued_datagram {
    union ip_address peer;
    size_t size;
};

size_t packed_address_size(const char *packed)
{
    if (packed[0] == TAG_V4)
        return PACKED_HOST_AT + sizeof(struct in_addr);
    return packed[0] == TAG_V6 ? PACKED_HOST_AT + sizeof(struct in6_addr) : 0;
}

static void *host_bytes(union ip_address *address)
{
    return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
                                             : (void *)&address->v6.sin6_addr;
}

bool packed_address_read(const char *packed, size_t size, union ip_address *address)
{
    if (size == 0 || size != packed_address_size(packed))
        return false;
    memset(address, 0, sizeof *address);
    address->any.sa_family = packed[0] == TAG_V4 ? AF_INET : AF_INET6;
    ip_set_port(address, (uint16_t)((uint8_t)packed[1] << 8 | (uint8_t)packed[2]));
    memcpy(host_bytes(address), packed + PACKED_HOST_AT, size - PACKED_HOST_AT);
    return true;
}

static void pack_address(char *packed, union ip_address *address)
{
    packed[0] = address->any.sa_family == AF_INET ? TAG_V4 : TAG_V6;
    packed[1] = (char)(ip_port(address) >> 8);
    packed[2] = (char)ip_port(address);
    memcpy(packed + PACKED_HOST_AT, host_bytes(address),
           packed_address_size(packed) - PACKED_HOST_AT);
}

void udp_receive(struct socket *socket)
{
    static char scratch[DATAGRAMS_PER_READ][DATAGRAM_MAX];
    union ip_address peers[DATAGRAMS_PER_READ];
    struct iovec parts[DATAGRAMS_PER_READ];
    struct mmsghdr datagrams[DATAGRAMS_PER_READ];
    for (int i = 0; i < DATAGRAMS_PER_READ; i++) {
        parts[i] = (struct iovec){scratch[i], DATAGRAM_MAX};
        datagrams[i].msg_hdr = (struct msghdr){&peers[i], sizeof peers[i], &parts[i], 1};
    }
    int count = recvmmsg(socket->fd, datagrams, DATAGRAMS_PER_READ, 0, NULL);
    for (int i = 0; i < count; i++) {
        size_t size = datagrams[i].msg_len;
        char *bytes = memcpy(must_alloc(size + PACKED_ADDRESS_CAPACITY), scratch[i], size);
        pack_address(bytes + size, &peers[i]);
        socket->received += size;
        socket_emit_bytes(socket, SKYNET_SOCKET_TYPE_UDP, bytes, size);
    }
    socket->received_ns = clock_program_ns();
}

/* False means that it was not sent: for now if that left the socket blocked, or else for good. */
static bool send_now(struct socket *socket, const union ip_address *peer, const void *bytes,
                     size_t size)
{
    if (sendto(socket->fd, bytes, size, 0, &peer->any, ip_size(peer)) >= 0) {
        socket->sent += size;
        return true;
    }
    int code = errno;
    char text[IP_TEXT_CAPACITY];
    socket->blocked = code == EAGAIN;
    if (!socket->blocked)
        log_warning(NULL, "socket %d cannot send %zu bytes to %s: %s", socket->id, size,
                    ip_text(peer, text), strerror(code));
    return false;
}

bool udp_send(struct socket *socket, const union ip_address *peer, const void *bytes, size_t size)
{
    if (!peer->any.sa_family) {
        log_warning(NULL, "socket %d has nowhere to send: call udp_connect first", socket->id);
        return false;
    }
    socket->sent_ns = clock_program_ns();
    if (!socket->blocked && send_now(socket, peer, bytes, size))
        return true;
    if (!socket->blocked || socket->output.size > socket->send_limit)
        return false;
    struct queued_datagram head = {*peer, size};
    char *piece = output_add(&socket->output, SOCKET_URGENT, sizeof head + size);
    memcpy(piece, &head, sizeof head);
    if (size > 0)
        memcpy(piece + sizeof head, bytes, size);
    socket_touch(socket);
    return true;
}

void udp_flush(struct socket *socket)
{
    struct iovec next;
    while (output_peek(&socket->output, &next, 1)) {
        struct queued_datagram head;
        memcpy(&head, next.iov_base, sizeof head);
        send_now(socket, &head.peer, (char *)next.iov_base + sizeof head, head.size);
        if (socket->blocked)
            return;
        output_drop(&socket->output, sizeof head + head.size);
    }
}

bool socket_send_to(int id, const union ip_address *peer, const void *bytes, size_t size)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return false;
    bool accepted = socket->kind == SOCKET_UDP && !socket->closing && !socket->output_ended &&
                    udp_send(socket, peer, bytes, size);
    socket_unlock(socket);
    return accepted;
}

static int fail_to_aim(const struct endpoint *peer, const char *reason, struct error *err)
{
    char text[ENDPOINT_TEXT_CAPACITY];
    return fail(err, "cannot send to %s: %s", endpoint_text(peer, text), reason);
}

static int find_peer(const struct endpoint *peer, struct lookup_result *found, struct error *err)
{
    lookup_blocking(peer->host, found);
    for (size_t i = 0; i < found->count; i++)
        ip_set_port(&found->addresses[i], peer->port);
    return found->failure ? fail_to_aim(peer, found->failure, err) : 0;
}

int socket_udp(struct socket_owner owner, const struct endpoint *own, const struct endpoint *peer,
               struct error *err)
{
    struct lookup_result found = {0};
    if (peer && find_peer(peer, &found, err))
        return -1;
    const union ip_address *address = lookup_prefer(&found, AF_INET);
    const struct endpoint any_v4 = {"0.0.0.0"}, any_v6 = {"::"};
    if (!own)
        own = address->any.sa_family == AF_INET6 ? &any_v6 : &any_v4;
    int fd = bind_endpoint(own, SOCK_DGRAM, err);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER_BYTES}, sizeof(int));

    struct socket *socket = socket_new(SOCKET_UDP, fd, owner);
    int id = socket->id;
    socket->address = *address;
    socket->started = true;
    socket_unlock(socket);
    return id;
}

int socket_udp_aim(int id, const struct endpoint *peer, struct error *err)
{
    struct lookup_result found;
    if (find_peer(peer, &found, err))
        return -1;
    struct socket *socket = socket_lock(id);
    if (!socket)
        return fail_to_aim(peer, "the socket is closed", err);
    int family = AF_UNSPEC, result = 0;
    getsockopt(socket->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    const union ip_address *address = lookup_prefer(&found, family);
    if (socket->kind != SOCKET_UDP)
        result = fail_to_aim(peer, "the socket is not for UDP", err);
    else if (family == AF_INET && address->any.sa_family != AF_INET)
        result = fail_to_aim(peer, "the socket is for IPv4; open it with udp_dial", err);
    else
        socket->address = *address;
    socket_unlock(socket);
    return result;
}
