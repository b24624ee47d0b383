/* skynet.trace: a tag follows a request from service to service, in a PTYPE_TRACE message ahead of
 * each call, and every step is logged under it. */
#include "node/log/log.h"
#include "node/lua/runtime.h"

#include <inttypes.h>

enum {
    TAG_BYTES = 255,
    EXPECTED_TAGS = 4096
};

struct tracing {
    struct map tags_by_source;
    unsigned last_number;
};

static void close_tracing(lua_State *L, void *state)
{
    struct tracing *tracing = state;
    MAP_EACH (entry, &tracing->tags_by_source)
        free(entry->value);
    map_free(&tracing->tags_by_source);
}

static const struct host_part tracing_part = {.size = sizeof(struct tracing),
                                              .close = close_tracing};

void trace_log(lua_State *L, struct host *host, const char *tag, const char *event, int level)
{
    lua_Debug frame;
    char where[LUA_IDSIZE + 32] = "";
    if (level > 0 && lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame))
        snprintf(where, sizeof where, " : @%s:%d", frame.short_src, frame.currentline);
    log_info(host->service, "<TRACE %s> %" PRIu64 " %s%s", tag, clock_now_ns(), event, where);
}

void trace_send(lua_State *L, struct host *host, const struct address *to, const char *tag)
{
    trace_log(L, host, tag, "call", 1);
    route_send_to(NULL, to,
                  message_stamp(message_copy(tag, strlen(tag)), host_handle(host), PTYPE_TRACE, 0));
}

void trace_expect(struct host *host, const struct message *message)
{
    struct tracing *tracing = host_part(host, &tracing_part);
    if (tracing->tags_by_source.count >= EXPECTED_TAGS)
        close_tracing(NULL, tracing);
    free(map_put(&tracing->tags_by_source, message->source,
                 must_copy(message->data, MIN_OF(message->size, TAG_BYTES))));
    host->takes_detours = true;
}

void trace_begin(lua_State *L, struct fiber *fiber, const char *note)
{
    if (fiber->untraced)
        return;
    struct tracing *tracing = host_part(fiber->host, &tracing_part);
    free(fiber->trace_tag);
    fiber->trace_tag = must_format(":%08x-%u", host_handle(fiber->host), ++tracing->last_number);
    trace_event(L, fiber, note ? lua_pushfstring(L, "trace %s", note) : "trace", 0);
}

void trace_request(lua_State *L, struct fiber *fiber, int force)
{
    struct tracing *tracing = host_find_part(fiber->host, &tracing_part);
    char *tag = tracing ? map_remove(&tracing->tags_by_source, fiber->request.source) : NULL;
    fiber->untraced = force == 0;
    if (fiber->untraced) {
        free(tag);
    } else if (tag) {
        fiber->trace_tag = tag;
        trace_event(L, fiber, "request", 0);
    } else if (force > 0) {
        trace_begin(L, fiber, NULL);
    }
}
