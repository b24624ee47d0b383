#include "harbor/probe.h"

#include "node/base/clock.h"

struct probe {
    struct list link;
    void (*done)(void *context, bool answered, uint64_t incarnation);
    void *context;
};

static void finish(struct link *link, bool answered, uint64_t incarnation)
{
    struct probe *probe = link_user(link);
    link_close(link, "the probe is over");
    list_remove(&probe->link);
    probe->done(probe->context, answered, incarnation);
    free(probe);
}

static int on_hello(void *context, struct link *link, const struct link_hello *peer,
                    struct error *err)
{
    finish(link, true, peer->incarnation);
    return 0;
}

static void on_refused(void *context, struct link *link, enum link_refusal why, const char *cause)
{
    finish(link, why == LINK_NO_LISTENER, why == LINK_STRANGER);
}

static void on_silence(void *context, struct link *link, const char *cause)
{
    finish(link, false, 0);
}

void probes_init(struct probes *probes, struct link_hub *hub, const char *purpose)
{
    static const struct link_events events = {
        .approve = on_hello, .refused = on_refused, .down = on_silence};
    probes->group = link_group_new(hub, purpose, &events, NULL);
    list_init(&probes->running);
}

void probes_free(struct probes *probes)
{
    LIST_EACH (item, &probes->running)
        free(CONTAINER_OF(item, struct probe, link));
}

void probes_start(struct probes *probes, const char *address,
                  void (*done)(void *context, bool answered, uint64_t incarnation), void *context)
{
    struct probe *probe = must_alloc(sizeof *probe);
    *probe = (struct probe){.done = done, .context = context};
    list_append(&probes->running, &probe->link);
    link_dial_within(link_open(probes->group, "a member", probe), address, NS_PER_S);
}
