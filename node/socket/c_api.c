/* skynet_socket.h, for C services. */
#include "node/log/log.h"
#include "node/service/service.h"
#include "node/socket/socket.h"

static struct service *service_of(struct skynet_context *context)
{
    return (struct service *)context;
}

static struct socket_owner owner_of(struct skynet_context *context)
{
    return (struct socket_owner){service_handle(service_of(context))};
}

static int logged(struct skynet_context *context, int result, const struct error *err)
{
    if (result < 0)
        log_error(service_of(context), "%s", err->text);
    return result;
}

static bool read_endpoint(struct skynet_context *context, const char *host, int port,
                          struct endpoint *endpoint)
{
    struct error err;
    return logged(context, endpoint_set(endpoint, host ? host : "", port, &err), &err) == 0;
}

int skynet_socket_listen(struct skynet_context *context, const char *host, int port, int backlog)
{
    struct endpoint own;
    union ip_address bound;
    struct error err;
    if (!read_endpoint(context, host, port, &own))
        return -1;
    return logged(context, socket_listen(owner_of(context), &own, backlog, &bound, &err), &err);
}

int skynet_socket_connect(struct skynet_context *context, const char *host, int port)
{
    struct endpoint peer;
    return read_endpoint(context, host, port, &peer) ? socket_connect(owner_of(context), &peer)
                                                     : -1;
}

int skynet_socket_bind(struct skynet_context *context, int fd)
{
    struct error err;
    return logged(context, socket_borrow(owner_of(context), fd, &err), &err);
}

int skynet_socket_udp(struct skynet_context *context, const char *host, int port)
{
    struct endpoint own;
    struct error err;
    if (!read_endpoint(context, host, port, &own))
        return -1;
    return logged(context, socket_udp(owner_of(context), &own, NULL, &err), &err);
}

int skynet_socket_udp_listen(struct skynet_context *context, const char *host, int port)
{
    return skynet_socket_udp(context, host, port);
}

int skynet_socket_udp_dial(struct skynet_context *context, const char *host, int port)
{
    struct endpoint peer;
    struct error err;
    if (!read_endpoint(context, host, port, &peer))
        return -1;
    return logged(context, socket_udp(owner_of(context), NULL, &peer, &err), &err);
}

int skynet_socket_udp_connect(struct skynet_context *context, int id, const char *host, int port)
{
    struct endpoint peer;
    struct error err;
    if (!read_endpoint(context, host, port, &peer))
        return -1;
    return logged(context, socket_udp_aim(id, &peer, &err), &err);
}

void skynet_socket_start(struct skynet_context *context, int id)
{
    struct error err;
    socket_start(id, owner_of(context), &err);
}

void skynet_socket_pause(struct skynet_context *context, int id)
{
    socket_pause(id, true);
}

/* Every connection has TCP_NODELAY from the start. */
void skynet_socket_nodelay(struct skynet_context *context, int id)
{
}

void skynet_socket_close(struct skynet_context *context, int id)
{
    socket_close(id, 0, SOCKET_FLUSH);
}

void skynet_socket_shutdown(struct skynet_context *context, int id)
{
    socket_close(id, 0, SOCKET_DISCARD);
}

/* To `address`, or for NULL to the socket's peer. */
static int send_data(const struct socket_sendbuffer *data, const char *address,
                     enum socket_priority priority)
{
    union ip_address peer;
    bool is_owned = data->type == SOCKET_BUFFER_MEMORY;
    bool sent = (is_owned || data->type == SOCKET_BUFFER_RAWPOINTER) && data->sz <= PTRDIFF_MAX;
    if (sent && address)
        sent = packed_address_read(address, packed_address_size(address), &peer) &&
               socket_send_to(data->id, &peer, data->buffer, data->sz);
    else if (sent)
        sent = socket_send(data->id, data->buffer, data->sz, priority);
    if (is_owned)
        free((void *)data->buffer);
    return sent ? 0 : -1;
}

int skynet_socket_sendbuffer(struct skynet_context *context, struct socket_sendbuffer *data)
{
    return send_data(data, NULL, SOCKET_URGENT);
}

int skynet_socket_sendbuffer_lowpriority(struct skynet_context *context,
                                         struct socket_sendbuffer *data)
{
    return send_data(data, NULL, SOCKET_BULK);
}

int skynet_socket_udp_sendbuffer(struct skynet_context *context, const char *address,
                                 struct socket_sendbuffer *data)
{
    return send_data(data, address, SOCKET_URGENT);
}

static int send_block(int id, const char *address, const void *block, int size,
                      enum socket_priority priority)
{
    struct socket_sendbuffer data = {id, SOCKET_BUFFER_MEMORY, block, (size_t)size};
    return send_data(&data, address, priority);
}

int skynet_socket_send(struct skynet_context *context, int id, void *block, int size)
{
    return send_block(id, NULL, block, size, SOCKET_URGENT);
}

int skynet_socket_send_lowpriority(struct skynet_context *context, int id, void *block, int size)
{
    return send_block(id, NULL, block, size, SOCKET_BULK);
}

int skynet_socket_udp_send(struct skynet_context *context, int id, const char *address,
                           const void *block, int size)
{
    return send_block(id, address, block, size, SOCKET_URGENT);
}

const char *skynet_socket_udp_address(struct skynet_socket_message *event, int *size)
{
    if (event->type != SKYNET_SOCKET_TYPE_UDP)
        return NULL;
    *size = (int)packed_address_size(event->buffer + event->ud);
    return event->buffer + event->ud;
}
