/* Questions that only a service's own turn can answer. Each service gets an errand, which adds its
 * rows to the survey. No Lua runs there, so asking a million services loads nothing into them. */
#include "lualib/skynet/operate/core.h"
#include "node/codec/codec.h"
#include "node/codec/writer.h"
#include "node/lua/code_cache.h"

#include <pthread.h>

#define SURVEY "skyharbor.survey"

enum {
    WAITS_PER_SERVICE = 1000,
    TEXT_BYTES = 384
};

struct survey {
    _Atomic size_t references; /* the asker's, and one for each errand */
    void (*ask)(struct survey *survey, struct service *service);
    uint64_t began_ns, least_ns;
    char *path_part;
    /* The rows, each an array, and the versions whose text is among them. */
    pthread_mutex_t lock;
    struct buffer rows;
    size_t row_count;
    struct map versions_sent;
};

struct question {
    struct errand errand;
    struct survey *survey;
};

static void release(struct survey *survey)
{
    if (--survey->references > 0)
        return;
    pthread_mutex_destroy(&survey->lock);
    buffer_free(&survey->rows);
    map_free(&survey->versions_sent);
    free(survey->path_part);
    free(survey);
}

static struct buffer *begin_row(struct survey *survey, const struct service *service,
                                size_t more_fields)
{
    survey->row_count++;
    writer_array(&survey->rows, 1 + more_fields);
    writer_uint64(&survey->rows, service_handle(service));
    return &survey->rows;
}

static void ask_delay(struct survey *survey, struct service *service)
{
    writer_double(begin_row(survey, service, 1),
                  (double)(clock_now_ns() - survey->began_ns) / NS_PER_S);
}

/* The innermost line of the program's own. */
static void write_place(struct buffer *out, lua_State *thread)
{
    char place[TEXT_BYTES] = "?";
    lua_Debug frame;
    for (int level = 0; lua_getstack(thread, level, &frame) && lua_getinfo(thread, "Sl", &frame);
         level++) {
        if (frame.currentline <= 0)
            continue;
        snprintf(place, sizeof place, "%s:%d",
                 frame.source[0] == '@' ? frame.source + 1 : frame.short_src, frame.currentline);
        if (strncmp(place, CODE_BUILTIN_PREFIX, strlen(CODE_BUILTIN_PREFIX)) != 0)
            break;
    }
    writer_text(out, place);
}

/* Calls, and whatever else keeps a caller waiting. */
static void ask_waits(struct survey *survey, struct service *service)
{
    const struct host *host = host_of_service(service);
    for (uint32_t i = 0, found = 0; host && i < host->wait_capacity && found < WAITS_PER_SERVICE;
         i++) {
        struct wait *wait = host->waits[i];
        const struct fiber *fiber = wait ? wait_fiber(wait) : NULL;
        if (!fiber || fiber->waits_since_ns + survey->least_ns > survey->began_ns ||
            !(wait->is_call || fiber->is_start ||
              (fiber->request.is_open && fiber->request.is_call)))
            continue;
        char target[TEXT_BYTES] = "";
        if (wait->is_call)
            route_describe(&wait->to, 0, target, sizeof target);
        struct buffer *out = begin_row(survey, service, 5);
        writer_text(out, service->name);
        writer_text(out, target);
        writer_uint64(out, wait->is_call && !wait->to.outlet ? wait->to.handle : 0);
        writer_double(out, (double)(survey->began_ns - fiber->waits_since_ns) / NS_PER_S);
        write_place(out, fiber->L);
        found++;
    }
}

static void ask_files(struct survey *survey, struct service *service)
{
    const struct host *host = host_of_service(service);
    struct loaded_file file;
    for (size_t i = 0; host && code_cache_loaded_file(host, i, &file); i++) {
        if (!strstr(file.path, survey->path_part))
            continue;
        struct buffer *out = begin_row(survey, service, 4);
        writer_text(out, file.path);
        writer_int64(out, file.version);
        writer_boolean(out, file.is_mixed);
        if (map_put(&survey->versions_sent, (uint64_t)file.version, survey))
            writer_nil(out);
        else
            writer_string(out, file.text, file.text_size);
    }
}

static void answer(struct errand *errand, struct service *service)
{
    struct survey *survey = CONTAINER_OF(errand, struct question, errand)->survey;
    free(errand);
    if (service) {
        /* Being asked is no work of the service's. */
        SOLE_WRITER_ADD(&service->stats.messages, -1);
        pthread_mutex_lock(&survey->lock);
        survey->ask(survey, service);
        pthread_mutex_unlock(&survey->lock);
    }
    release(survey);
}

/* The userdata. */
struct asker {
    struct survey *survey;
    struct buffer taken; /* rows are unpacked from a copy, since that can raise */
};

static struct asker *check_asker(lua_State *L)
{
    return luaL_checkudata(L, 1, SURVEY);
}

static int l_unanswered(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)check_asker(L)->survey->references - 1);
    return 1;
}

static int l_rows(lua_State *L)
{
    struct survey *survey = check_asker(L)->survey;
    struct buffer *taken = &check_asker(L)->taken;
    taken->size = 0;
    pthread_mutex_lock(&survey->lock);
    writer_array(taken, survey->row_count);
    buffer_append(taken, survey->rows.bytes, survey->rows.size);
    pthread_mutex_unlock(&survey->lock);
    return codec_unpack(L, taken->bytes, taken->size);
}

static int collect(lua_State *L)
{
    buffer_free(&check_asker(L)->taken);
    release(check_asker(L)->survey);
    return 0;
}

static int l_survey(lua_State *L)
{
    static const char *const kinds[] = {"delay", "waits", "files", NULL};
    static void (*const askers[])(struct survey *, struct service *) = {ask_delay, ask_waits,
                                                                        ask_files};
    int kind = luaL_checkoption(L, 1, NULL, kinds);
    luaL_checktype(L, 2, LUA_TTABLE);
    const char *detail = luaL_optstring(L, 3, "");
    struct asker *asker = lua_newuserdatauv(L, sizeof *asker, 0);
    if (luaL_newmetatable(L, SURVEY)) {
        luaL_setfuncs(
            L, (luaL_Reg[]){{"unanswered", l_unanswered}, {"rows", l_rows}, {"__gc", collect}, {0}},
            0);
        lua_pushvalue(L, -1);
        lua_setfield(L, -2, "__index");
    }
    struct survey *survey = must_alloc(sizeof *survey);
    *survey = (struct survey){.references = 1,
                              .ask = askers[kind],
                              .began_ns = clock_now_ns(),
                              .least_ns = (uint64_t)(strtod(detail, NULL) * NS_PER_S),
                              .path_part = must_strdup(detail)};
    pthread_mutex_init(&survey->lock, NULL);
    *asker = (struct asker){survey};
    lua_setmetatable(L, -2);
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        struct question *question = must_alloc(sizeof *question);
        *question = (struct question){{.run = answer}, survey};
        survey->references++;
        if (!service_post((uint32_t)lua_tointeger(L, -1), &question->errand))
            answer(&question->errand, NULL);
    }
    lua_pop(L, 1);
    return 1;
}

const luaL_Reg survey_functions[] = {{"survey", l_survey}, {0}};
