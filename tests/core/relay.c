/* Uses what the counter example does not: names, sessions, kept payloads and a thread of its own.
 * It sends each text that it gets on to ".sink" as a call, and answers with that call's reply. */
#include "skynet.h"

#include <pthread.h>
#include <stdio.h>

struct relay {
    struct skynet_context *context;
    pthread_t thread;
    uint32_t source;
    int session, own_session;
};

struct relay *relay_create(void)
{
    return skynet_calloc(1, sizeof(struct relay));
}

static void *greet(void *argument)
{
    const struct relay *relay = argument;
    skynet_sendname(relay->context, 0, ".sink", PTYPE_TEXT, 0, "from a thread", 13);
    return NULL;
}

void relay_release(struct relay *relay)
{
    pthread_join(relay->thread, NULL);
    skynet_error(relay->context, "released %s", skynet_command(relay->context, "GETENV", "thread"));
    skynet_free(relay);
}

static int handle(struct skynet_context *context, void *user_data, int type, int session,
                  uint32_t source, const void *payload, size_t size)
{
    struct relay *relay = user_data;
    if (type == PTYPE_TEXT) {
        relay->source = source;
        relay->session = session;
        relay->own_session = skynet_send(context, 0, skynet_queryname(context, ".sink"),
                                         PTYPE_TEXT | PTYPE_TAG_DONTCOPY | PTYPE_TAG_ALLOCSESSION,
                                         0, (void *)payload, size);
        return 1;
    }
    if (session == relay->own_session &&
        skynet_current_handle() == skynet_queryname(context, ".relay"))
        skynet_send(context, 0, relay->source, type, relay->session, (void *)payload, size);
    return 0;
}

int relay_init(struct relay *relay, struct skynet_context *context, const char *arguments)
{
    relay->context = context;
    skynet_command(context, "REG", ".relay");
    skynet_callback(context, relay, handle);
    return pthread_create(&relay->thread, NULL, greet, relay);
}
