/* Sockets for services written in C, source-compatible with skynet's. docs/sockets.md is the
 * manual. Any thread. Events reach the service as PTYPE_SOCKET messages. */
#ifndef SKYNET_SOCKET_H
#define SKYNET_SOCKET_H
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct skynet_context;

#define SKYNET_SOCKET_TYPE_DATA 1    /* `ud` bytes are at `buffer` */
#define SKYNET_SOCKET_TYPE_CONNECT 2 /* listening on port `ud`, connected, or started */
#define SKYNET_SOCKET_TYPE_CLOSE 3   /* no more input will come */
#define SKYNET_SOCKET_TYPE_ACCEPT 4  /* `ud` is the new socket, and the text its peer */
#define SKYNET_SOCKET_TYPE_ERROR 5   /* the text is the reason */
#define SKYNET_SOCKET_TYPE_UDP 6     /* as DATA, with the sender's address after the bytes */
#define SKYNET_SOCKET_TYPE_WARNING 7 /* `ud` KiB are unsent; 0 when they have all gone */

/* The payload of an event. The receiver frees `buffer`. Where that is NULL, the rest of the
 * payload is text. */
struct skynet_socket_message {
    int type;
    int id;
    int ud;
    char *buffer;
};

#define SOCKET_BUFFER_MEMORY 0     /* from skynet_malloc; the send takes it over */
#define SOCKET_BUFFER_RAWPOINTER 2 /* stays the caller's */

struct socket_sendbuffer {
    int id;
    int type;
    const void *buffer;
    size_t sz;
};

/* These return the new socket, or log the reason and return -1. */
int skynet_socket_listen(struct skynet_context *context, const char *host, int port, int backlog);
int skynet_socket_connect(struct skynet_context *context, const char *host, int port);
int skynet_socket_bind(struct skynet_context *context, int fd);
int skynet_socket_udp(struct skynet_context *context, const char *host, int port);
int skynet_socket_udp_listen(struct skynet_context *context, const char *host, int port);
int skynet_socket_udp_dial(struct skynet_context *context, const char *host, int port);

void skynet_socket_start(struct skynet_context *context, int id);
void skynet_socket_pause(struct skynet_context *context, int id);
void skynet_socket_nodelay(struct skynet_context *context, int id);
void skynet_socket_close(struct skynet_context *context, int id);
void skynet_socket_shutdown(struct skynet_context *context, int id);

/* These return 0 or -1. The forms with a `size` take over `block`, as SOCKET_BUFFER_MEMORY. */
int skynet_socket_sendbuffer(struct skynet_context *context, struct socket_sendbuffer *data);
int skynet_socket_sendbuffer_lowpriority(struct skynet_context *context,
                                         struct socket_sendbuffer *data);
int skynet_socket_udp_sendbuffer(struct skynet_context *context, const char *address,
                                 struct socket_sendbuffer *data);
int skynet_socket_send(struct skynet_context *context, int id, void *block, int size);
int skynet_socket_send_lowpriority(struct skynet_context *context, int id, void *block, int size);
int skynet_socket_udp_send(struct skynet_context *context, int id, const char *address,
                           const void *block, int size);
int skynet_socket_udp_connect(struct skynet_context *context, int id, const char *host, int port);

/* The sender of a datagram, good until its `buffer` is freed. NULL for other events. */
const char *skynet_socket_udp_address(struct skynet_socket_message *event, int *size);

#ifdef __cplusplus
}
#endif
#endif
