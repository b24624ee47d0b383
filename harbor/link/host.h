/* What a hub needs of the world. The link's protocol reads no clock and touches no socket: tcp.c
 * gives it the real ones, and the simulation in tests/ gives it fakes.
 *
 * Functions run on the loop unless they say otherwise. A host never calls back into the hub from
 * inside one of its own functions. */
#ifndef HARBOR_LINK_HOST_H
#define HARBOR_LINK_HOST_H
#include "harbor/link/link.h"
#include "node/log/log.h"

#define LINK_SECRET_BYTES 32
#define LINK_SECRETS_MAX 4

struct link_connection; /* the hub's side of a socket */
struct link_socket;     /* the host's side of a connection */
struct task;

/* The first is tried first when dialling, and all are accepted. */
struct link_secrets {
    unsigned count;
    uint8_t keys[LINK_SECRETS_MAX][LINK_SECRET_BYTES];
    char origin[256]; /* where the user finds them, for messages */
};

struct link_host {
    uint64_t incarnation;
    uint64_t timeout_ns; /* `node_timeout` */
    size_t max_message;
    size_t backlog_limit;

    /* Any thread, for these five. */
    uint64_t (*now_ns)(struct link_host *host);
    void (*log)(struct link_host *host, enum log_level level, const void *kind, const char *line);
    void (*fail_call)(struct link_host *host, uint32_t caller, int32_t session, const char *cause);
    void (*defer)(struct link_host *host, struct task *task);
    void (*tick_soon)(struct link_host *host);

    /* Replaces the time of the next link_hub_tick(). */
    void (*tick_at)(struct link_host *host, uint64_t when_ns);
    void (*random)(struct link_host *host, void *bytes, size_t size);
    const struct link_secrets *(*secrets)(struct link_host *host);
    int (*listen)(struct link_host *host, struct link_group *group, const char *address,
                  struct error *err);
    /* Ends in link_connection_opened() or link_connection_lost(), in bounded time. */
    struct link_socket *(*dial)(struct link_host *host, struct link_connection *connection,
                                const char *address);
    /* Any thread, one at a time. Takes all the bytes. After false, the hub holds back what it can
     * until link_connection_drained(). */
    bool (*write)(struct link_socket *socket, const void *bytes, size_t size);
    /* The host says no more about the connection. */
    void (*close)(struct link_socket *socket);
};

struct link_hub *link_hub_new(struct link_host *host);
/* Closes every socket and link, with no goodbye and no event. Deferred tasks must not run. */
void link_hub_free(struct link_hub *hub);

void link_hub_tick(struct link_hub *hub);

/* True when every connected peer has acknowledged all that was sent to it. */
bool link_hub_is_flushed(struct link_hub *hub);
/* Says goodbye on every link, and neither dials nor accepts again. */
void link_hub_stop(struct link_hub *hub);

/* `from` is the peer's address, for the log. */
struct link_connection *link_connection_accepted(struct link_group *group,
                                                 struct link_socket *socket, const char *from);
void link_connection_opened(struct link_connection *connection);
/* The bytes are overwritten. */
void link_connection_read(struct link_connection *connection, uint8_t *bytes, size_t size);
/* Nothing has come, and the thread has nothing better to do. */
void link_connection_idle(struct link_connection *connection);
void link_connection_drained(struct link_connection *connection);
/* The hub closes the socket in response. */
void link_connection_lost(struct link_connection *connection, enum link_refusal why,
                          const char *cause);

#endif
