/* The interface for services written in C, source-compatible with skynet's. docs/c-api.md is the
 * manual. A module NAME.so defines NAME_init, and may define NAME_create, NAME_release and
 * NAME_signal. */
#ifndef SKYNET_H
#define SKYNET_H
#include "skynet_malloc.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTYPE_TEXT 0
#define PTYPE_RESPONSE 1
#define PTYPE_MULTICAST 2
#define PTYPE_CLIENT 3
#define PTYPE_SYSTEM 4
#define PTYPE_HARBOR 5
#define PTYPE_SOCKET 6
#define PTYPE_ERROR 7
#define PTYPE_RESERVED_QUEUE 8
#define PTYPE_RESERVED_DEBUG 9
#define PTYPE_RESERVED_LUA 10
#define PTYPE_RESERVED_SNAX 11

/* Added to a type: the payload came from skynet_malloc, and the send takes it over. */
#define PTYPE_TAG_DONTCOPY 0x10000
/* Added to a type: the send is a call, and returns the session that its reply will carry. */
#define PTYPE_TAG_ALLOCSESSION 0x20000

struct skynet_context;

/* Handles one message. Returns 0, or 1 to keep `payload` and skynet_free it later. */
typedef int (*skynet_cb)(struct skynet_context *context, void *user_data, int type, int session,
                         uint32_t source, const void *payload, size_t size);

/* From NAME_init or from the callback itself. */
void skynet_callback(struct skynet_context *context, void *user_data, skynet_cb callback);

/* Any thread. A `source` of 0 means `context`. They return the session, or -1 when there is no
 * such service or its mailbox is full, or -2 when the payload is over `max_message`. */
int skynet_send(struct skynet_context *context, uint32_t source, uint32_t destination, int type,
                int session, void *payload, size_t size);
int skynet_sendname(struct skynet_context *context, uint32_t source, const char *destination,
                    int type, int session, void *payload, size_t size);

/* The service's own thread. The result is good until its next command. */
const char *skynet_command(struct skynet_context *context, const char *command,
                           const char *parameter);

/* Any thread, for the rest. `context` may be NULL. */
void skynet_error(struct skynet_context *context, const char *format, ...);
/* The handle for ":hex" or ".name", or 0. */
uint32_t skynet_queryname(struct skynet_context *context, const char *name);
int skynet_isremote(struct skynet_context *context, uint32_t handle, int *harbor);
/* The service that this thread is running, or 0. */
uint32_t skynet_current_handle(void);
/* Centiseconds since the node started. */
uint64_t skynet_now(void);
/* Logs the memory count of the service that this thread is running. */
void skynet_debug_memory(const char *label);

#ifdef __cplusplus
}
#endif
#endif
