/* A service in C: a counter that is driven by text messages.
 *
 *     cc -shared -fPIC $(pkg-config --cflags skyharbor) -o cservice/counter.so counter.c
 *
 * skynet.launch("counter", 10) starts it at 10. It answers "add N" with the new total, and
 * "later" with the total as it is a centisecond on. It ends on "exit". */
#include "skynet.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct counter {
    _Atomic long total; /* signals come from other threads */
    /* The one request that waits for a timer. */
    int timer, waiting_session;
    uint32_t waiting_source;
};

struct counter *counter_create(void)
{
    return skynet_calloc(1, sizeof(struct counter));
}

void counter_release(struct counter *counter)
{
    skynet_free(counter);
}

void counter_signal(struct counter *counter, int number)
{
    counter->total = number;
}

static void answer(struct skynet_context *context, const struct counter *counter, uint32_t source,
                   int session)
{
    char text[32];
    int size = snprintf(text, sizeof text, "%ld", (long)counter->total);
    if (session != 0)
        skynet_send(context, 0, source, PTYPE_RESPONSE, session, text, (size_t)size);
}

static int handle(struct skynet_context *context, void *user_data, int type, int session,
                  uint32_t source, const void *payload, size_t size)
{
    struct counter *counter = user_data;
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)size, size ? (const char *)payload : "");
    if (type == PTYPE_RESPONSE && session == counter->timer) {
        answer(context, counter, counter->waiting_source, counter->waiting_session);
        counter->timer = 0;
    } else if (type != PTYPE_TEXT) {
        skynet_error(context, "ignoring a message of type %d", type);
    } else if (strncmp(text, "add ", 4) == 0) {
        counter->total += strtol(text + 4, NULL, 10);
        answer(context, counter, source, session);
    } else if (strcmp(text, "later") == 0 && !counter->timer) {
        counter->waiting_source = source;
        counter->waiting_session = session;
        counter->timer = (int)strtol(skynet_command(context, "TIMEOUT", "1"), NULL, 10);
    } else if (strcmp(text, "exit") == 0) {
        skynet_command(context, "EXIT", NULL);
    } else if (session != 0) {
        skynet_send(context, 0, source, PTYPE_ERROR, session, "bad request", strlen("bad request"));
    }
    return 0;
}

int counter_init(struct counter *counter, struct skynet_context *context, const char *arguments)
{
    char *end = "";
    counter->total = arguments ? strtol(arguments, &end, 10) : 0;
    if (*end != '\0')
        return 1;
    skynet_callback(context, counter, handle);
    return 0;
}
