/* The config keys that say where etcd is, and how to log in. Any thread. */
#ifndef HARBOR_DIRECTORY_ETCD_SETTINGS_H
#define HARBOR_DIRECTORY_ETCD_SETTINGS_H
#include "node/socket/endpoint.h"

#define ETCD_MAX_MEMBERS 16
#define ETCD_PREFIX_CAPACITY 256

struct etcd_location {
    bool secure;
    size_t member_count;
    char members[ETCD_MAX_MEMBERS][ENDPOINT_TEXT_CAPACITY];
    char prefix[ETCD_PREFIX_CAPACITY]; /* starts with a slash, and does not end with one */
};

/* Reads "etcd://host:port,host:port/prefix". No error repeats what might be a password. */
int etcd_location_parse(struct etcd_location *location, const char *text, struct error *err);

/* The texts are the config's, or NULL. */
struct etcd_settings {
    struct etcd_location location;
    const char *ca_file, *cert_file, *key_file;
    const char *user, *password;
    bool compact;
};

/* Once the config is loaded. */
int etcd_settings_load(struct etcd_settings *settings, const char *url, struct error *err);

#endif
