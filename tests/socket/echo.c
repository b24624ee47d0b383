/* A C service that echoes TCP and UDP on the loopback port that it is given. */
#include "skynet.h"
#include "skynet_socket.h"

#include <stdlib.h>

static int on_message(struct skynet_context *context, void *state, int type, int session,
                      uint32_t source, const void *payload, size_t size)
{
    struct skynet_socket_message event = *(const struct skynet_socket_message *)payload;
    int address_size;
    if (event.type == SKYNET_SOCKET_TYPE_ACCEPT)
        skynet_socket_start(context, event.ud);
    else if (event.type == SKYNET_SOCKET_TYPE_DATA)
        skynet_socket_send(context, event.id, event.buffer, event.ud);
    else if (event.type == SKYNET_SOCKET_TYPE_UDP)
        skynet_socket_udp_send(context, event.id, skynet_socket_udp_address(&event, &address_size),
                               event.buffer, event.ud);
    else if (event.type != SKYNET_SOCKET_TYPE_CONNECT)
        skynet_socket_close(context, event.id);
    return 0;
}

int echo_init(void *state, struct skynet_context *context, const char *arguments)
{
    int port = (int)strtol(arguments, NULL, 10);
    int listener = skynet_socket_listen(context, "127.0.0.1", port, 0);
    skynet_callback(context, NULL, on_message);
    skynet_socket_start(context, listener);
    return listener < 0 || skynet_socket_udp(context, "127.0.0.1", port) < 0;
}
