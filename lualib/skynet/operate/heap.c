/* The largest tables of a service. A table's size is an estimate, and includes what was first
 * reached through it; a variable's table counts for itself, under the variable's name. */
#include "lualib/skynet/operate/walk.h"
#include "node/codec/codec.h"
#include "node/codec/writer.h"

#include <ctype.h>

enum {
    TABLE_BYTES = 56,
    ITEM_BYTES = 16,
    FIELD_BYTES = 32,
    STRING_BYTES = 25,
    FUNCTION_BYTES = 64,
    LONG_STRING = 41,   /* from this size on, a string is weighed once */
    RECORD_FIELDS = 64, /* past these, a table's keys are taken to be data of its own */
    NOTABLE_BYTES = 512,
    SHOWN_KEY_BYTES = 40,
    SHOWN_STEPS = 12
};

/* How a table was reached. */
enum step {
    STEP_NONE, /* it is no table */
    STEP_ROOT,
    STEP_VARIABLE,
    STEP_STRING,
    STEP_INTEGER,
    STEP_OTHER
};

struct object {
    size_t bytes, largest_child_bytes;
    uint32_t parent, entries;
    enum step step;
    const char *text;
    union {
        const char *file; /* of a variable */
        lua_Integer integer;
    };
};

struct scales {
    struct buffer objects; /* by number, with none at 0 */
    struct map long_strings;
};

static struct object *object_at(const struct scales *scales, uint32_t number)
{
    return (struct object *)scales->objects.bytes + number;
}

/* 0 for any other value. */
static size_t weight_of_string(lua_State *L, int index, struct scales *scales)
{
    if (lua_type(L, index) != LUA_TSTRING)
        return 0;
    size_t size;
    const char *text = lua_tolstring(L, index, &size);
    bool is_weighed = size >= LONG_STRING && map_put(&scales->long_strings, (uintptr_t)text, L);
    return is_weighed ? 0 : STRING_BYTES + size;
}

static const char *file_of(lua_State *L, const struct reference *variable)
{
    lua_Debug frame;
    if (variable->kind == REFERENCE_LOCAL) {
        lua_State *thread = lua_tothread(L, variable->holder_at);
        lua_getstack(thread, variable->level, &frame);
        lua_getinfo(thread, "S", &frame);
    } else {
        lua_pushvalue(L, variable->holder_at);
        lua_getinfo(L, ">S", &frame);
    }
    if (*frame.source != '@')
        return "(no file)";
    const char *slash = strrchr(frame.source, '/');
    return (slash ? slash : frame.source) + 1;
}

static struct object describe_table(lua_State *L, const struct reference *reference,
                                    bool has_parent)
{
    struct object table = {TABLE_BYTES, .parent = has_parent ? reference->holder : 0};
    if (!has_parent && reference->name && (isalpha(*reference->name) || *reference->name == '_')) {
        table.step = STEP_VARIABLE;
        table.text = reference->name;
        table.file = file_of(L, reference);
    } else if (!has_parent) {
        table.step = STEP_ROOT;
        table.text = reference->found == OBJECT_GLOBALS  ? "_G"
                     : reference->found == OBJECT_LOADED ? "package.loaded"
                                                         : "(runtime)";
    } else if (reference->kind != REFERENCE_FIELD) {
        table.step = STEP_OTHER;
        table.text = reference->kind == REFERENCE_KEY ? "as a key" : "metatable";
    } else if (lua_isinteger(L, -2)) {
        table.step = STEP_INTEGER;
        table.integer = lua_tointeger(L, -2);
    } else {
        table.step = lua_type(L, -2) == LUA_TSTRING ? STEP_STRING : STEP_OTHER;
        table.text = table.step == STEP_STRING ? lua_tostring(L, -2) : luaL_typename(L, -2);
    }
    return table;
}

static void weigh(lua_State *L, const struct reference *reference, void *context)
{
    struct scales *scales = context;
    struct object *holder = object_at(scales, reference->holder);
    bool in_table = holder->step != STEP_NONE;
    if (in_table && reference->kind == REFERENCE_FIELD) {
        holder->entries++;
        bool is_item = lua_isinteger(L, -2) && lua_tointeger(L, -2) == holder->entries;
        holder->bytes += (is_item ? ITEM_BYTES : FIELD_BYTES) + weight_of_string(L, -1, scales);
        if (reference->found && lua_isfunction(L, -1))
            holder->bytes += FUNCTION_BYTES;
        if (holder->entries > RECORD_FIELDS)
            holder->bytes += weight_of_string(L, -2, scales);
    }
    if (reference->found) {
        struct object found =
            lua_istable(L, -1) ? describe_table(L, reference, in_table) : (struct object){0};
        buffer_append(&scales->objects, &found, sizeof found);
    }
}

static bool is_name(const char *text)
{
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at > text && !*at && !isdigit((unsigned char)*text);
}

static void append_path(struct buffer *path, const struct scales *scales,
                        const struct object *table, int steps_left)
{
    if (steps_left == 0) {
        buffer_printf(path, "...");
        return;
    }
    if (table->parent)
        append_path(path, scales, object_at(scales, table->parent), steps_left - 1);
    if (table->step == STEP_VARIABLE)
        buffer_printf(path, "%s: %s", table->file, table->text);
    else if (table->step == STEP_INTEGER)
        buffer_printf(path, "[" LUA_INTEGER_FMT "]", table->integer);
    else if (table->step == STEP_STRING)
        buffer_printf(path, is_name(table->text) ? ".%.*s" : "[\"%.*s\"]", SHOWN_KEY_BYTES,
                      table->text);
    else
        buffer_printf(path, table->step == STEP_ROOT ? "%s" : "[%s]", table->text);
}

static int largest_first(const void *a, const void *b)
{
    const struct object *x = *(struct object *const *)a, *y = *(struct object *const *)b;
    return x->bytes != y->bytes ? (x->bytes < y->bytes) - (x->bytes > y->bytes) : (x > y) - (x < y);
}

/* A table that is little more than the way to a large one is left out. */
static void write_largest(struct buffer *rows, const struct scales *scales, size_t limit)
{
    uint32_t number = (uint32_t)(scales->objects.size / sizeof(struct object));
    struct object **notable = must_alloc(number * sizeof(struct object *));
    size_t count = 0;
    while (--number > 0) {
        struct object *table = object_at(scales, number);
        struct object *parent = object_at(scales, table->parent);
        parent->bytes += table->bytes;
        parent->largest_child_bytes = MAX_OF(parent->largest_child_bytes, table->bytes);
        if (table->bytes >= NOTABLE_BYTES && table->largest_child_bytes < table->bytes / 5 * 4)
            notable[count++] = table;
    }
    qsort(notable, count, sizeof(struct object *), largest_first);
    count = MIN_OF(count, limit);
    struct buffer path = {0};
    writer_array(rows, count);
    for (size_t i = 0; i < count; i++) {
        path.size = 0;
        append_path(&path, scales, notable[i], SHOWN_STEPS);
        writer_array(rows, 3);
        writer_string(rows, path.bytes, path.size);
        writer_uint64(rows, notable[i]->bytes);
        writer_uint64(rows, notable[i]->entries);
    }
    buffer_free(&path);
    free(notable);
}

static int unpack_rows(lua_State *L)
{
    const struct buffer *rows = lua_touserdata(L, 1);
    return codec_unpack(L, rows->bytes, rows->size);
}

static int l_largest_tables(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    size_t limit = (size_t)luaL_checkinteger(L, 4);
    struct scales scales = {0};
    struct buffer rows = {0};
    buffer_append(&scales.objects, &(struct object){0}, sizeof(struct object));
    walk_service(L, weigh, &scales);
    write_largest(&rows, &scales, limit);
    buffer_free(&scales.objects);
    map_free(&scales.long_strings);

    lua_pushcfunction(L, unpack_rows);
    lua_pushlightuserdata(L, &rows);
    int status = lua_pcall(L, 1, 1, 0);
    buffer_free(&rows);
    return status == LUA_OK ? 1 : lua_error(L);
}

const luaL_Reg heap_functions[] = {{"largest_tables", l_largest_tables}, {0}};
