/* The config keys of the mesh, checked against each other. */
#ifndef HARBOR_SETTINGS_H
#define HARBOR_SETTINGS_H
#include "harbor/directory/command.h"

#include <limits.h>

/* Texts last as long as the process. Those that do not apply to this node are NULL. */
struct harbor_settings {
    struct join join; /* the id, the address that peers dial, and `durable` */
    const char *address;
    const char *etcd;
    const char *master;
    const char *standalone;
    bool holds_directory;
    char datadir[PATH_MAX];
};

/* Any thread. */
void harbor_settings_read(struct harbor_settings *settings);

#endif
