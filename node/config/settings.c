#include "node/config/settings.h"

#include "node/config/language.h"
#include "node/config/spelling.h"
#include "node/config/value.h"

#include <ctype.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define COMMAND_LINE "command line"
#define SHOWN_VALUE_BYTES 100

/* Where the tables of config_evaluate() lie on the stack. */
enum {
    VALUES = 1,
    ORIGINS,
    USED
};

struct reading {
    struct settings *settings;
    struct settings_reporter *reporter;
    const char *path;
    int errors;
};

PRINTF_LIKE(3) static void report(struct reading *reading, bool is_error, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at))
            *at = '?';
    }
    reading->errors += is_error;
    reading->reporter->report(reading->reporter, is_error, text);
}

const struct setting *settings_find(const struct settings *settings, const char *name)
{
    return map_get_text(&settings->by_name, name, strlen(name));
}

struct setting *settings_add(struct settings *settings, const char *name, const char *value,
                             const char *origin)
{
    const struct config_key *key = config_find_key(name);
    struct setting *setting = must_alloc(sizeof *setting);
    *setting = (struct setting){.value = must_strdup(value),
                                .origin = must_strdup(origin),
                                .is_secret = key && key->secret};
    map_put_text(&settings->by_name, name, strlen(name), setting);
    return setting;
}

void settings_free(struct settings *settings)
{
    MAP_EACH (entry, &settings->by_name) {
        struct setting *setting = entry->value;
        free(setting->value);
        free(setting->origin);
        free(setting);
    }
    map_free(&settings->by_name);
    free(settings->folder);
    free(settings->file);
    settings->folder = settings->file = NULL;
}

/* ---- Reading */

/* Pushes `text` as the file would have written it, so that the file's own logic works on it. */
static void push_typed(lua_State *L, const char *text)
{
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        lua_pushboolean(L, text[0] == 't');
        return;
    }
    if (lua_stringtonumber(L, text)) {
        bool exact = strcmp(luaL_tolstring(L, -1, NULL), text) == 0;
        lua_pop(L, exact ? 1 : 2);
        if (exact)
            return;
    }
    lua_pushstring(L, text);
}

static bool is_setting(const char *word)
{
    return word[0] != '=' && word[0] != '-' && strchr(word, '=');
}

/* skynet ignores what follows the config, and start scripts put a label there for `pgrep`. Only a
 * config for skynet names a loader. */
static void report_stray_word(struct reading *reading, const char *word)
{
    bool is_label = settings_find(reading->settings, "lualoader") != NULL;
    report(reading, !is_label, COMMAND_LINE ": \"%.*s\" is not a setting%s",
           (int)strcspn(word, "="), word, is_label ? ", and is ignored" : "; write key=value");
}

static void apply_override(lua_State *L, const char *word)
{
    size_t name_size = strcspn(word, "=");
    const char *name = lua_pushlstring(L, word, name_size), *value = word + name_size + 1;
    const struct config_key *key = config_find_key(name);
    if (key && !key->secret && !*value)
        lua_pushnil(L);
    else
        push_typed(L, value);
    lua_setfield(L, VALUES, name);
    lua_pushboolean(L, true);
    lua_setfield(L, ORIGINS, name);
    lua_pop(L, 1);
}

/* Takes the global whose name and value are on top of the stack. */
static void take_global(struct reading *reading, lua_State *L)
{
    const char *name = lua_tostring(L, -2);
    const struct config_key *key = config_find_key(name);
    int value = lua_gettop(L), type = lua_type(L, value);
    bool from_file = lua_getfield(L, ORIGINS, name) == LUA_TSTRING;
    const char *origin = from_file ? lua_tostring(L, -1) : COMMAND_LINE;
    bool turned_off =
        key && key->kind != CONFIG_BOOLEAN && !key->secret && !lua_toboolean(L, value);
    if (type != LUA_TSTRING && type != LUA_TNUMBER && type != LUA_TBOOLEAN) {
        report(reading, true, "%s: %s is a %s, but a value is a string, a number or a boolean%s",
               origin, name, lua_typename(L, type),
               key ? "" : "; make it `local`, or keep it in a module");
    } else if (!turned_off) {
        const char *text = luaL_tolstring(L, value, NULL);
        struct setting *setting = settings_add(reading->settings, name, text, origin);
        setting->used = lua_getfield(L, USED, name) != LUA_TNIL;
    }
    lua_settop(L, value);
}

static void add_defaults_with_folder(lua_State *L, struct settings *settings)
{
    CONFIG_EACH_KEY (key) {
        if (key->fallback && strstr(key->fallback, CONFIG_FOLDER) &&
            !settings_find(settings, key->name)) {
            const char *value = luaL_gsub(L, key->fallback, CONFIG_FOLDER, settings->folder);
            settings_add(settings, key->name, value, "the default");
            lua_pop(L, 1);
        }
    }
}

static void read_all(struct reading *reading, const char *path, const char *const *overrides)
{
    lua_State *L = luaL_newstate();
    if (!L)
        out_of_memory(0);
    luaL_requiref(L, LUA_STRLIBNAME, luaopen_string, false); /* for methods, as in s:format() */
    lua_settop(L, 0);
    for (int i = VALUES; i <= USED; i++)
        lua_newtable(L);
    for (const char *const *word = overrides; *word; word++) {
        if (is_setting(*word))
            apply_override(L, *word);
    }

    struct error err;
    if (path && config_evaluate(L, path, &err) < 0) {
        report(reading, true, "%s", err.text);
    } else {
        for (lua_pushnil(L); lua_next(L, VALUES); lua_pop(L, 1))
            take_global(reading, L);
        add_defaults_with_folder(L, reading->settings);
    }
    for (const char *const *word = overrides; *word; word++) {
        if (!is_setting(*word))
            report_stray_word(reading, *word);
    }
    lua_close(L);
}

/* ---- Checking */

static void report_value(struct reading *reading, const struct config_key *key,
                         const struct setting *setting, const char *advice)
{
    const char *value = setting->value;
    char *number_end;
    strtod(value, &number_end);
    const char *quote = *value && !*number_end ? "" : "\"";
    size_t name_size = strlen(key->name);
    if (strncmp(advice, key->name, name_size) == 0 && advice[name_size] == ' ')
        report(reading, true, "%s: %s", setting->origin, advice);
    else if (key->secret)
        report(reading, true, "%s: %s is not valid; %s", setting->origin, key->name, advice);
    else
        report(reading, true, "%s: %s is %s%.*s%s%s; %s", setting->origin, key->name, quote,
               SHOWN_VALUE_BYTES, value, strlen(value) > SHOWN_VALUE_BYTES ? "..." : "", quote,
               advice);
}

static void check_kind(struct reading *reading, const struct config_key *key,
                       const struct setting *setting)
{
    double number;
    struct error err;
    if (setting && config_parse_value(key, setting->value, &number, &err) < 0)
        report_value(reading, key, setting, err.text);
}

/* Every config for skynet names a loader, and one for skyharbor has no need to. */
static bool is_lone_node_of_skynet(void)
{
    return config_text("lualoader") && strcmp(config_text("harbor"), "0") == 0 &&
           !config_text("cluster");
}

static void check_meaning(struct reading *reading, const struct config_key *key)
{
    struct setting *setting =
        map_get_text(&reading->settings->by_name, key->name, strlen(key->name));
    struct error err;
    if (!setting || !key->check || key->check(setting->value, &err) == 0)
        return;
    setting->is_programs = key->is_common_word && is_lone_node_of_skynet();
    if (setting->is_programs)
        report(reading, false, "%s: %s is left to the program; for the runtime to use it, %s",
               setting->origin, key->name, err.text);
    else
        report_value(reading, key, setting, err.text);
}

/* Says nothing after an error, which may be the very reason that the key seems to be needed. */
static void check_need(struct reading *reading, const struct config_key *key)
{
    struct error err;
    if (reading->errors == 0 && key->check_unset && !settings_find(reading->settings, key->name) &&
        key->check_unset(&err) < 0)
        report(reading, true, "%s: %s", reading->path ? reading->path : COMMAND_LINE, err.text);
}

/* The runtime's key that a program's key was probably meant to be, or NULL. */
static const char *intended_key(const char *name)
{
    static const char *const ordinary[] = {"log_path",  "data_dir", "admins",  "clusters",
                                           "profiles",  "starts",   "secrets", "datadirs",
                                           "logserver", "matter",   "smart",   "threat"};
    for (size_t i = 0; i < COUNT_OF(ordinary); i++) {
        if (strcasecmp(name, ordinary[i]) == 0)
            return NULL;
    }
    CONFIG_EACH_KEY (key) {
        if (spelling_is_near_miss(name, key->name))
            return key->name;
    }
    return NULL;
}

static void warn_of_near_misses(struct reading *reading)
{
    MAP_EACH (entry, &reading->settings->by_name) {
        const char *name = entry->key->bytes;
        const struct setting *setting = entry->value;
        const char *intended = setting->used || config_find_key(name) ? NULL : intended_key(name);
        if (intended)
            report(reading, false, "%s: the runtime does not read %s; did you mean %s?",
                   setting->origin, name, intended);
    }
}

int settings_read(struct settings *settings, const char *path, const char *const *overrides,
                  struct settings_reporter *reporter)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    settings->file = path ? realpath(path, NULL) : NULL;
    settings->folder = slash ? must_copy(path, (size_t)(slash - path)) : must_strdup(".");

    struct reading reading = {.settings = settings, .reporter = reporter, .path = path};
    read_all(&reading, path, overrides);
    CONFIG_EACH_KEY (key)
        check_kind(&reading, key, settings_find(settings, key->name));
    /* A key's own check may read other keys, so it needs them all to be of their kind. */
    if (reading.errors == 0) {
        config_preview(settings);
        CONFIG_EACH_KEY (key)
            check_meaning(&reading, key);
        CONFIG_EACH_KEY (key)
            check_need(&reading, key);
        config_preview(NULL);
    }
    warn_of_near_misses(&reading);
    return reading.errors == 0 ? 0 : -1;
}
