#include "node/config/config.h"

#include "node/base/clock.h"
#include "node/config/settings.h"
#include "node/config/value.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct settings installed;
static _Thread_local const struct settings *previewed;

static int check_harbor(const char *value, struct error *err)
{
    static const struct config_key id = {.kind = CONFIG_INTEGER, .highest = 255};
    double number;
    if (strcmp(value, "auto") == 0 || config_parse_value(&id, value, &number, err) == 0)
        return 0;
    return fail(err, "it must be an id from 1 to 255, \"auto\", or 0 for a lone node");
}

const struct config_key identity_config_keys[] = {
    {.name = "harbor",
     .fallback = "0",
     .check = check_harbor,
     .help = "This node's id in a mesh, from 1 to 255, or \"auto\"; 0 for a lone node."},
    {0}};

void config_install(const struct settings *settings)
{
    installed = *settings;
}

void config_preview(const struct settings *settings)
{
    previewed = settings;
}

static const struct settings *current(void)
{
    return previewed ? previewed : &installed;
}

static struct map keys_by_name;

static void index_keys(void)
{
    CONFIG_EACH_KEY (key)
        map_put_text(&keys_by_name, key->name, strlen(key->name), (void *)key);
}

const struct config_key *config_find_key(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_keys);
    return map_get_text(&keys_by_name, name, strlen(name));
}

static const struct setting *find_setting(const char *name)
{
    pthread_rwlock_rdlock(&lock);
    const struct setting *setting = settings_find(current(), name);
    pthread_rwlock_unlock(&lock);
    return setting;
}

const char *config_text(const char *name)
{
    const struct setting *setting = find_setting(name);
    if (setting && !setting->is_programs)
        return setting->value;
    const struct config_key *key = config_find_key(name);
    return key ? key->fallback : NULL;
}

static double number_of(const char *name)
{
    const struct config_key *key = config_find_key(name);
    assert(key);
    const char *text = config_text(name);
    /* A key of text may hold a number, as `harbor` does. */
    if (text && key->kind == CONFIG_TEXT)
        return strtod(text, NULL);
    double number = 0;
    struct error err;
    /* What setenv has written was never checked. */
    return text && config_parse_value(key, text, &number, &err) == 0 ? number : 0;
}

int64_t config_integer(const char *name)
{
    return (int64_t)number_of(name);
}

bool config_boolean(const char *name)
{
    return number_of(name) > 0;
}

uint64_t config_duration_ns(const char *name)
{
    return (uint64_t)llround(number_of(name) * (double)NS_PER_S);
}

size_t config_bytes(const char *name)
{
    return (size_t)number_of(name);
}

const char *config_getenv(const char *name)
{
    const struct setting *setting = find_setting(name);
    if (setting)
        return setting->is_secret && !setting->is_programs ? NULL : setting->value;
    const struct config_key *key = config_find_key(name);
    return key && !key->secret ? key->fallback : NULL;
}

static bool add_if_new(const char *name, const char *value)
{
    pthread_rwlock_wrlock(&lock);
    bool is_new = !settings_find(&installed, name);
    if (is_new)
        settings_add(&installed, name, value, "setenv");
    pthread_rwlock_unlock(&lock);
    return is_new;
}

int config_setenv(const char *name, const char *value, struct error *err)
{
    const struct config_key *key = config_find_key(name);
    if ((key && key->fallback) || !add_if_new(name, value))
        return fail(err, "cannot set %s: it has a value already, and a key is written once", name);
    return 0;
}

void config_default(const char *name, const char *value)
{
    add_if_new(name, value);
}

const char *config_file(void)
{
    return current()->file ? current()->file : "(none)";
}

const char *config_folder(void)
{
    return current()->folder ? current()->folder : ".";
}
