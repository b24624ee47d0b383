/* libcurl transfers on the node's loop. They share one pool of connections. On the loop only.
 *
 * `received` and `done` are called from outside libcurl, and never from within the functions
 * here, so they may start and close any transfer, their own included. */
#ifndef NODE_HTTP_TRANSFER_H
#define NODE_HTTP_TRANSFER_H
#include "node/base/buffer.h"
#include "node/base/list.h"

#include <curl/curl.h>

/* Its owner keeps it in place from transfer_init() to transfer_close(). */
struct transfer {
    /* For the owner to set, before transfer_start(). */
    CURL *easy;
    size_t body_limit; /* the transfer fails when `body` would hold more */
    /* Optional, for a reply that is a stream: `body` has grown, and may be consumed. */
    void (*received)(struct transfer *transfer);
    /* Once, unless it is closed first. `failure` is NULL when a whole reply has come. */
    void (*done)(struct transfer *transfer, const char *failure);

    /* For the owner to read. */
    struct buffer body;
    CURLcode result;

    struct list news; /* linked while `received` is due */
    char failure[CURL_ERROR_SIZE];
};

/* Makes `easy`, for HTTP and HTTPS, with no proxy. Names are resolved for each new connection. */
void transfer_init(struct transfer *transfer);
void transfer_start(struct transfer *transfer);
/* The reply's HTTP status, or 0 before there is one. */
int transfer_status(const struct transfer *transfer);
/* Stops it if it runs, and frees `easy` and `body`. Does nothing to one that is closed or zero. */
void transfer_close(struct transfer *transfer);

#endif
