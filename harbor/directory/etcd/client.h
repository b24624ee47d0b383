/* Requests to an etcd cluster. On the loop only.
 *
 * A request is sent to one member after another until etcd answers it, so it may take effect more
 * than once, and even after a later one: each must be written to be harmless then. Logging in,
 * leader changes and members that go quiet are dealt with here. */
#ifndef HARBOR_DIRECTORY_ETCD_CLIENT_H
#define HARBOR_DIRECTORY_ETCD_CLIENT_H
#include "harbor/directory/etcd/gateway.h"
#include "harbor/directory/etcd/settings.h"
#include "node/http/transfer.h"

#include <uv.h>

enum etcd_outcome {
    ETCD_OK,
    ETCD_NO_LEASE,
    ETCD_LEASE_EXISTS,
    ETCD_NO_REVISION,     /* compacted, or ahead of etcd's own */
    ETCD_REPLY_TOO_LARGE, /* some gateways pass on 4 MiB at most */
    ETCD_FORBIDDEN,       /* only for a call that `is_optional` */
};

struct etcd_call;

/* `reply` is good during the callback, which may cancel or make any call, this one included. */
typedef void etcd_answered(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply);

/* Its owner keeps it in place while it is busy. All zero is an idle call. */
struct etcd_call {
    uint64_t sent_ns;      /* when the attempt that was answered began */
    size_t expected_bytes; /* the owner's guess at a large reply, which is given more time */
    bool is_optional; /* the owner's: a lack of permission is an answer, and no cause to retry */

    struct etcd_client *client; /* NULL while idle */
    struct transfer transfer;
    struct list link; /* in the client's `waiting` or `streams`, or in none */
    const char *path;
    char *body;
    json_t *(*make_request)(struct etcd_call *call); /* a stream's */
    etcd_answered *answered;
    struct curl_slist *headers;
    uint64_t turn, login; /* the client's, when this attempt began */
    unsigned timeouts;
    size_t scanned; /* bytes of a stream's unfinished line */
};

struct etcd_client {
    /* Every member has failed in turn, and the client keeps trying. In a refusal they all gave a
     * cause that waiting is unlikely to cure: a certificate, a password, a full disk. */
    void (*out_of_reach)(struct etcd_client *client, const char *cause, bool is_refusal);

    const struct etcd_settings *settings;
    uint64_t patience_ms;
    uint64_t latency_ms; /* the worst of the latest answers */
    uint64_t latest_ms;
    uint64_t backlog_ms; /* the lesser of the last two, since one slow answer says little */
    uint64_t turn;       /* counts moves from one member to the next */
    size_t failures;     /* turns in a row that have ended badly */
    size_t refusals;     /* the latest of those that were refusals */
    char *token_line;    /* NULL until logged in */
    uint64_t logins;     /* counts tokens */
    struct etcd_call login;
    struct list waiting, streams;
    uv_timer_t retry;
};

/* The client lasts for good. A member that has not answered after `patience_ms` is passed over. */
void etcd_client_init(struct etcd_client *client, const struct etcd_settings *settings,
                      uint64_t patience_ms);

/* Takes over `request`. `path`, such as "kv/txn", is a constant. What `call` was doing is
 * cancelled, and it is idle again when `answered` runs. */
void etcd_call(struct etcd_client *client, struct etcd_call *call, const char *path,
               json_t *request, etcd_answered *answered);

/* An endless reply: `answered` gets each result. A stream that breaks is opened again, with a new
 * request from `make_request`. */
void etcd_stream(struct etcd_client *client, struct etcd_call *call, const char *path,
                 json_t *(*make_request)(struct etcd_call *call), etcd_answered *answered);
/* Breaks a stream whose member has fallen behind, or has turned it away. */
void etcd_distrust(struct etcd_call *stream, const char *cause);

void etcd_cancel(struct etcd_call *call);

static inline bool etcd_is_busy(const struct etcd_call *call)
{
    return call->client != NULL;
}

#endif
