/* Tells services when a named node comes up or goes down. Any thread. */
#ifndef CLUSTER_WATCH_H
#define CLUSTER_WATCH_H
#include "node/base/base.h"

struct service;

struct cluster_event {
    const char *node;
    bool up;
    const char *cause; /* why it is down */
};

/* Runs in the watcher's turn. The event is good during the call. */
typedef void watch_handler(struct service *watcher, const struct cluster_event *event);

/* A service has one handler, until it ends. */
void watch_add(uint32_t handle, watch_handler *handler);

/* `node` lasts for good; `cause` is copied, and may be NULL. */
void watch_notify(const char *node, bool up, const char *cause);

#endif
