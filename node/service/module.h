/* Finding modules: those built in, and C services on `cpath`. A module stays loaded for good.
 * Any thread. */
#ifndef NODE_SERVICE_MODULE_H
#define NODE_SERVICE_MODULE_H
#include "node/service/service.h"

/* A module from a shared object. */
struct c_module {
    struct module module;
    void *(*create)(void);
    int (*init)(void *instance, struct skynet_context *context, const char *arguments);
    void (*release)(void *instance);
    void (*signal)(void *instance, int number);
};

/* NULL comes with `err` set. */
const struct module *module_find(const char *name, size_t size, struct error *err);

/* Whether `cpath` has a file for this name. */
bool module_is_on_path(const char *name);

#endif
