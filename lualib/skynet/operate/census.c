/* The figures of all services, read without their help, and so also of those that are stuck. Every
 * view is of the latest census. It is C since there may be a million rows, of which few are shown.
 */
#include "lualib/skynet/operate/core.h"
#include "node/base/buffer.h"
#include "node/sched/scheduler.h"
#include "node/service/retired.h"

/* The columns that rows can be sorted by. */
enum figure {
    CPU_RATE,
    MESSAGE_RATE,
    CPU,
    MESSAGES,
    MEMORY,
    QUEUE,
    BUSY,
    FIGURES
};

static const char *const figure_names[] = {"cpu_rate", "message_rate", "cpu",  "messages",
                                           "memory",   "queue",        "busy", NULL};

struct group {
    const char *name;
    uint64_t live, ended;
    double sums[FIGURES];
};

struct row {
    uint32_t handle;
    bool is_paused, is_pooled;
    const char *name; /* its group's */
    double figures[FIGURES];
};

struct census {
    struct buffer rows; /* in the order of their handles */
    struct map groups_by_name;
    uint64_t taken_ns;
};

static struct row *rows_of(const struct census *census, size_t *count)
{
    *count = census->rows.size / sizeof(struct row);
    return (struct row *)census->rows.bytes;
}

static void free_census(lua_State *L, void *state)
{
    struct census *census = state;
    MAP_EACH (entry, &census->groups_by_name) {
        free((char *)((struct group *)entry->value)->name);
        free(entry->value);
    }
    map_free(&census->groups_by_name);
    buffer_free(&census->rows);
}

static struct census *latest(lua_State *L)
{
    static const struct host_part part = {.size = sizeof(struct census), .close = free_census};
    return host_part(host_of(L), &part);
}

static struct group *group_named(struct census *census, const char *name)
{
    struct group *group = map_get_text(&census->groups_by_name, name, strlen(name));
    if (!group) {
        group = must_zalloc(sizeof *group);
        group->name = must_strdup(name);
        map_put_text(&census->groups_by_name, name, strlen(name), group);
    }
    return group;
}

static void add_retired(void *census, const char *name, const struct retired *sums)
{
    struct group *group = group_named(census, name);
    group->ended = sums->services;
    group->sums[MESSAGES] += (double)sums->messages;
    group->sums[CPU] += (double)sums->cpu_ns / NS_PER_S;
}

static struct row read_service(const struct service *service, uint64_t now_ns)
{
    struct row row = {service_handle(service), service_is(service, SERVICE_PAUSED),
                      service->strand != NULL};
    uint64_t since_ns = scheduler_running_since(row.handle);
    row.figures[BUSY] = since_ns && since_ns < now_ns ? (double)(now_ns - since_ns) / NS_PER_S : 0;
    row.figures[CPU] = (double)RELAXED_LOAD(&service->stats.cpu_ns) / NS_PER_S + row.figures[BUSY];
    row.figures[MESSAGES] = (double)RELAXED_LOAD(&service->stats.messages);
    row.figures[MEMORY] = (double)RELAXED_LOAD(&service->stats.memory_bytes);
    row.figures[QUEUE] = (double)mailbox_length(&service->mailbox);
    return row;
}

static int l_take_census(lua_State *L)
{
    struct census *before = latest(L), census = {.taken_ns = clock_now_ns()};
    double seconds = (double)(census.taken_ns - before->taken_ns) / NS_PER_S;
    size_t earlier_count, at = 0;
    const struct row *earlier = rows_of(before, &earlier_count);
    retired_each(add_retired, &census);
    for (uint32_t handle = handle_next(0); handle; handle = handle_next(handle)) {
        const struct service *service = handle_pin(handle);
        if (!service)
            continue;
        struct row row = read_service(service, census.taken_ns);
        struct group *group = service->outlet ? NULL : group_named(&census, service->name);
        handle_unpin();
        if (!group)
            continue;
        while (at < earlier_count && earlier[at].handle < handle)
            at++;
        const double *old =
            at < earlier_count && earlier[at].handle == handle ? earlier[at].figures : NULL;
        row.figures[CPU_RATE] = MAX_OF(row.figures[CPU] - (old ? old[CPU] : 0), 0) / seconds;
        row.figures[MESSAGE_RATE] = (row.figures[MESSAGES] - (old ? old[MESSAGES] : 0)) / seconds;
        row.name = group->name;
        group->live++;
        for (int figure = 0; figure < FIGURES; figure++)
            group->sums[figure] += row.figures[figure];
        buffer_append(&census.rows, &row, sizeof row);
    }
    free_census(L, before);
    *before = census;
    return 0;
}

static void set_figures(lua_State *L, const char *name, const double *figures)
{
    lua_pushstring(L, name);
    lua_setfield(L, -2, "name");
    for (int figure = 0; figure < FIGURES; figure++) {
        if (figure == MESSAGES || figure == MEMORY || figure == QUEUE)
            lua_pushinteger(L, (lua_Integer)figures[figure]);
        else
            lua_pushnumber(L, figures[figure]);
        lua_setfield(L, -2, figure_names[figure]);
    }
}

static void set_integer(lua_State *L, const char *name, uint64_t value)
{
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, name);
}

static int largest_first(const void *a, const void *b, void *figure)
{
    const struct row *first = *(struct row *const *)a, *second = *(struct row *const *)b;
    double x = first->figures[*(int *)figure], y = second->figures[*(int *)figure];
    return x != y ? (x < y) - (x > y) : (first > second) - (first < second);
}

/* Those with the name or the handle at `index`; all for nil. */
static bool is_chosen(lua_State *L, int index, const struct row *row)
{
    if (lua_isinteger(L, index))
        return row->handle == lua_tointeger(L, index);
    return lua_isnoneornil(L, index) || strcmp(row->name, luaL_checkstring(L, index)) == 0;
}

static int l_services(lua_State *L)
{
    int figure = lua_isnoneornil(L, 2) ? -1 : luaL_checkoption(L, 2, NULL, figure_names);
    size_t limit = (size_t)luaL_checkinteger(L, 3), count, chosen_count = 0;
    struct row *rows = rows_of(latest(L), &count);
    struct row **chosen = lua_newuserdatauv(L, count * sizeof(struct row *), 0);
    for (size_t i = 0; i < count; i++) {
        if (is_chosen(L, 1, &rows[i]))
            chosen[chosen_count++] = &rows[i];
    }
    if (figure >= 0)
        qsort_r(chosen, chosen_count, sizeof(struct row *), largest_first, &figure);
    lua_newtable(L);
    for (size_t i = 0; i < MIN_OF(chosen_count, limit); i++) {
        lua_newtable(L);
        set_figures(L, chosen[i]->name, chosen[i]->figures);
        set_integer(L, "handle", chosen[i]->handle);
        lua_pushboolean(L, chosen[i]->is_paused);
        lua_setfield(L, -2, "paused");
        lua_pushboolean(L, chosen[i]->is_pooled);
        lua_setfield(L, -2, "pooled");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pushinteger(L, (lua_Integer)chosen_count);
    return 2;
}

static int l_groups(lua_State *L)
{
    lua_Integer count = 0;
    lua_newtable(L);
    MAP_EACH (entry, &latest(L)->groups_by_name) {
        const struct group *group = entry->value;
        lua_newtable(L);
        set_figures(L, group->name, group->sums);
        set_integer(L, "live", group->live);
        set_integer(L, "ended", group->ended);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

const luaL_Reg census_functions[] = {
    {"take_census", l_take_census},
    {"services", l_services},
    {"groups", l_groups},
    {0},
};
