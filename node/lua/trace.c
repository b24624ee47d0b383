/* skynet.trace: a tag follows a request from service to service, in a PTYPE_TRACE message ahead of
 * each call, and every step is logged under it.
 *
 * A tag that starts with COLLECTED is the operator's. Its steps go to each node's inspector, and
 * every call gets a longer tag than its caller's, so that they make a tree with no common clock. */
#include "node/codec/reader.h"
#include "node/codec/writer.h"
#include "node/log/log.h"
#include "node/lua/runtime.h"
#include "node/service/names.h"

#include <inttypes.h>

#define COLLECTED '~'
#define INSPECTOR ".inspector"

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

void inspector_tell(const struct service *from, struct buffer *values)
{
    struct message *message = message_wrap(values->bytes, values->size, NULL);
    route_send(NULL, names_find(INSPECTOR, strlen(INSPECTOR)),
               message_stamp(message, service_handle(from), PTYPE_RESERVED_LUA, 0));
}

static void report(lua_State *L, struct host *host, const char *tag, const char *event, int level,
                   const char *detail)
{
    lua_Debug frame;
    char where[LUA_IDSIZE + 32] = "";
    if (level > 0 && lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame))
        snprintf(where, sizeof where, "%s:%d", frame.short_src, frame.currentline);
    if (tag[0] != COLLECTED) {
        log_info(host->service, "<TRACE %s> %" PRIu64 " %s%s%s", tag, clock_now_ns(), event,
                 *where ? " : @" : "", where);
        return;
    }
    const char *texts[] = {"note_step", tag + 1, event, host->service->name, where, detail};
    struct buffer values = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        writer_text(&values, texts[i]);
    writer_uint64(&values, clock_now_ns());
    inspector_tell(host->service, &values);
}

NEVER_INLINE void trace_log(lua_State *L, struct host *host, const char *tag, const char *event,
                            int level)
{
    report(L, host, tag, event, level, "");
}

NEVER_INLINE void trace_send(lua_State *L, struct host *host, const struct address *to,
                             const char *tag)
{
    char longer[TAG_BYTES + 1], target[TAG_BYTES + 1] = "";
    if (tag[0] == COLLECTED) {
        struct tracing *tracing = host_part(host, &tracing_part);
        snprintf(longer, sizeof longer, "%s.%u", tag, ++tracing->last_number);
        route_describe(to, 0, target, sizeof target);
        tag = longer;
    }
    report(L, host, tag, "call", 1, target);
    route_send_to(NULL, to,
                  message_stamp(message_copy(tag, strlen(tag)), host_handle(host), PTYPE_TRACE, 0));
}

void trace_collect(lua_State *L, struct fiber *fiber, const char *id, const char *command)
{
    free(fiber->trace_tag);
    fiber->trace_tag = must_format("%c%s", COLLECTED, id);
    report(L, fiber->host, fiber->trace_tag, "request", 0, command);
}

/* By custom, a request's first value names what it is for. */
static void report_request(lua_State *L, const struct fiber *fiber)
{
    char command[64] = "";
    struct item first;
    const struct message *message = fiber->host->message;
    struct reader values = reader_of(message->data, message->size);
    if (message->type == PTYPE_RESERVED_LUA && reader_next(&values, &first) &&
        first.kind == ITEM_STRING)
        memcpy(command, first.bytes, MIN_OF(first.size, sizeof command - 1));
    report(L, fiber->host, fiber->trace_tag, "request", 0, command);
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
        report_request(L, fiber);
    } else if (force > 0) {
        trace_begin(L, fiber, NULL);
    }
}
