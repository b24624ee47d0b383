#include "node/service/module.h"

#include "node/base/map.h"
#include "node/base/search_path.h"
#include "node/builtin.h"
#include "node/config/config.h"
#include "node/service/c_service.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

const struct config_key module_config_keys[] = {
    {.name = "cpath", .fallback = "./cservice/?.so", .help = "Where C services are found."},
    {0},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map loaded;

static bool find_file(const char *name, struct search_path *search)
{
    search->rest = config_text("cpath");
    while (search_path_next(search, name)) {
        if (access(search->file, F_OK) == 0)
            return true;
    }
    return false;
}

bool module_is_on_path(const char *name)
{
    struct search_path search;
    return find_file(name, &search);
}

/* "game.aoi" has the entry points of "aoi". */
static void *find_entry(void *library, const char *name, const char *entry)
{
    const char *dot = strrchr(name, '.');
    char *symbol = must_format("%s_%s", dot ? dot + 1 : name, entry);
    void *address = dlsym(library, symbol);
    free(symbol);
    return address;
}

static const struct module *load(const char *name, const char *file, struct error *err)
{
    /* dlopen would look for a bare file name among the system's libraries. */
    char *path = must_format("%s%s", strchr(file, '/') ? "" : "./", file);
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    free(path);
    if (!library) {
        fail(err,
             "cannot load the C service '%s': %s; it must be built against skyharbor's skynet.h",
             name, dlerror());
        return NULL;
    }
    if (!find_entry(library, name, "init")) {
        fail(err, "%s defines no function %s_init", file, name);
        return NULL;
    }
    struct c_module *module = must_alloc(sizeof *module);
    *module = (struct c_module){
        .module = c_service_host,
        .create = find_entry(library, name, "create"),
        .init = find_entry(library, name, "init"),
        .release = find_entry(library, name, "release"),
        .signal = find_entry(library, name, "signal"),
    };
    module->module.name = must_strdup(name);
    map_put_text(&loaded, name, strlen(name), module);
    return &module->module;
}

static const struct module *find_builtin(const char *name)
{
    for (const struct module *const *module = builtin_modules; *module; module++) {
        if (strcmp((*module)->name, name) == 0)
            return *module;
    }
    return NULL;
}

static const struct module *find(const char *name, struct error *err)
{
    const struct module *builtin = find_builtin(name);
    if (builtin && (strcmp(name, "snlua") == 0 || strcmp(name, "harbor") == 0))
        return builtin;
    const struct c_module *known = map_get_text(&loaded, name, strlen(name));
    if (known)
        return &known->module;
    struct search_path search;
    if (find_file(name, &search))
        return load(name, search.file, err);
    if (!builtin)
        fail(err, "no C service '%s' on cpath (%s)", name, config_text("cpath"));
    return builtin;
}

const struct module *module_find(const char *name, size_t size, struct error *err)
{
    char *terminated = must_copy(name, size);
    pthread_mutex_lock(&lock);
    const struct module *module = find(terminated, err);
    pthread_mutex_unlock(&lock);
    free(terminated);
    return module;
}
