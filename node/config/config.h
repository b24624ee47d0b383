/* The node's settings: the config file, the command line and `setenv`. Values are text, are
 * written once, and live as long as the process. Any thread, once loaded. */
#ifndef NODE_CONFIG_CONFIG_H
#define NODE_CONFIG_CONFIG_H
#include "node/base/base.h"

enum config_kind {
    CONFIG_TEXT,
    CONFIG_INTEGER,
    CONFIG_BOOLEAN,
    CONFIG_SECONDS, /* a number, with a fraction if need be */
    CONFIG_BYTES,   /* an integer, or text such as "64MiB" */
    CONFIG_ADDRESS, /* "host:port" or "[v6]:port" */
};

/* In a `fallback`, this stands for config_folder(). */
#define CONFIG_FOLDER "<config folder>"

/* A key that the runtime reads. Each part declares its own, beside the code that reads them, as
 * `const struct config_key PART_config_keys[] = {..., {0}};`. Loading checks every one. */
struct config_key {
    const char *name;
    enum config_kind kind;
    const char *fallback;    /* the default as a user would write it, or NULL for none */
    int64_t lowest, highest; /* for numbers; both 0 means anything from 0 up */
    bool secret;             /* kept from config_getenv() and from every message */
    /* Optional. Runs after loading, for a key that has a value, so it may read other keys. */
    int (*check)(const char *value, struct error *err);
    const char *help; /* one line */
    /* Optional. As `check`, for a key that has no value: fails when other keys make it needed. */
    int (*check_unset)(struct error *err);
    /* Programs for skynet may have a key of their own by this name. On a node with no links, a
     * value that fails `check` is then left to the program. */
    bool is_common_word;
};

/* NULL when the key has neither a value nor a default. */
const char *config_text(const char *name);

/* For declared keys, whose values are known to be good. They give 0 for one with no value, and
 * take a lock: read them at start, not for each message. */
int64_t config_integer(const char *name);
bool config_boolean(const char *name);
uint64_t config_duration_ns(const char *name);
size_t config_bytes(const char *name);

/* What programs see: config_text() without the secrets, and with the values left to them. */
const char *config_getenv(const char *name);
/* Copies both. Fails when the key has a value already. */
int config_setenv(const char *name, const char *value, struct error *err);
/* Gives the key a copy of `value` unless it has one: for a default that is computed. */
void config_default(const char *name, const char *value);

/* The config file's folder, with no slash at its end; "." when there is no file. */
const char *config_folder(void);
/* Its real path, or "(none)". */
const char *config_file(void);

/* For a `check` of text that is an address only sometimes. Gives the port. */
int config_parse_address(const char *text, double *port, struct error *err);

/* The declaration of a key, or NULL for a program's own. */
const struct config_key *config_find_key(const char *name);

#endif
