/* One config, read and checked. The node has one, behind config.h; `skyharbor check` reads
 * several. One thread at a time. */
#ifndef NODE_CONFIG_SETTINGS_H
#define NODE_CONFIG_SETTINGS_H
#include "node/base/map.h"
#include "node/builtin.h"
#include "node/config/config.h"

/* Every declared key. The body may return, but not break. */
#define CONFIG_EACH_KEY(key)                                                                       \
    for (const struct config_key *const *key##_table = builtin_config_keys; *key##_table;          \
         key##_table++)                                                                            \
        for (const struct config_key *key = *key##_table; key->name; key++)

struct setting {
    char *value;
    char *origin;     /* "game.conf:3" or "command line" */
    bool used;        /* by other lines of the file, so its name is no slip */
    bool is_secret;   /* as its key is */
    bool is_programs; /* though the runtime has a key of that name */
};

/* All zero is empty. */
struct settings {
    struct map by_name; /* of struct setting */
    char *folder, *file;
};

/* Hears of each problem, as one line that names its place. */
struct settings_reporter {
    void (*report)(struct settings_reporter *reporter, bool is_error, const char *text);
};

/* Fills empty `settings` from a file, or none for NULL, and from "key=value" words up to a NULL.
 * Fails when it has reported an error. The caller frees `settings` either way. */
int settings_read(struct settings *settings, const char *path, const char *const *overrides,
                  struct settings_reporter *reporter);

const struct setting *settings_find(const struct settings *settings, const char *name);
/* Copies all. The name must be new. */
struct setting *settings_add(struct settings *settings, const char *name, const char *value,
                             const char *origin);
void settings_free(struct settings *settings);

/* Main thread, once, before any other exists. config.h reads `settings` for good. */
void config_install(const struct settings *settings);

/* Makes config.h read `settings` on this thread, until it is called with NULL. */
void config_preview(const struct settings *settings);

#endif
