#include "harbor/directory/etcd/settings.h"

#include "node/config/config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_PORT "2379"
#define DEFAULT_PREFIX "/skyharbor"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]"

static int add_member(struct etcd_location *location, const char *text, size_t size,
                      struct error *err)
{
    for (; size > 0 && text[0] == ' '; size--)
        text++;
    if (size == 0 || size >= HOST_CAPACITY || strspn(text, HOST_CHARACTERS) < size)
        return fail(err, "member %zu is not a \"host:port\"", location->member_count + 1);
    if (location->member_count == ETCD_MAX_MEMBERS)
        return fail(err, "it lists more than %d members", ETCD_MAX_MEMBERS);

    char *member = location->members[location->member_count++];
    bool has_port = memchr(text, ':', size) && text[size - 1] != ']';
    snprintf(member, ENDPOINT_TEXT_CAPACITY, "%.*s%s", (int)size, text,
             has_port ? "" : ":" DEFAULT_PORT);
    struct endpoint endpoint;
    return endpoint_parse(&endpoint, member, err);
}

int etcd_location_parse(struct etcd_location *location, const char *text, struct error *err)
{
    *location = (struct etcd_location){.secure = strncmp(text, "etcds://", 8) == 0};
    if (!location->secure && strncmp(text, "etcd://", 7) != 0)
        return fail(err, "write it as \"etcd://host:2379,host:2379/prefix\", or with \"etcds://\"");
    if (strchr(text, '@'))
        return fail(err, "it has an '@'; a login goes in directory_user and directory_password");

    const char *rest = strchr(text, '/') + 1;
    if (strstr(rest, "://"))
        return fail(err, "write the scheme once, before the first member");
    do {
        size_t size = strcspn(++rest, ",/");
        if (add_member(location, rest, size, err) < 0)
            return -1;
        rest += size;
    } while (*rest == ',');

    size_t size = strlen(rest);
    while (size > 0 && rest[size - 1] == '/')
        size--;
    if (size >= ETCD_PREFIX_CAPACITY)
        return fail(err, "its prefix is over %d bytes", ETCD_PREFIX_CAPACITY - 1);
    if (size == 0)
        strcpy(location->prefix, DEFAULT_PREFIX);
    else
        memcpy(location->prefix, rest, size);
    return 0;
}

int etcd_settings_load(struct etcd_settings *settings, const char *url, struct error *err)
{
    *settings = (struct etcd_settings){
        .ca_file = config_text("directory_ca_file"),
        .cert_file = config_text("directory_cert_file"),
        .key_file = config_text("directory_key_file"),
        .user = config_text("directory_user"),
        .password = config_text("directory_password"),
        .compact = config_boolean("directory_compact"),
    };
    return etcd_location_parse(&settings->location, url, err);
}

static int check_location(const char *value, struct error *err)
{
    struct etcd_location location;
    return etcd_location_parse(&location, value, err);
}

static int check_tls_file(const char *path, struct error *err)
{
    const char *directory = config_text("directory");
    if (directory && strncmp(directory, "etcd://", 7) == 0)
        return fail(err, "directory starts with \"etcd://\", which has no TLS; use \"etcds://\"");
    if (access(path, R_OK) < 0)
        return fail(err, "cannot read it: %s", strerror(errno));
    return 0;
}

static int needs(const char *key, struct error *err)
{
    return config_text(key) ? 0 : fail(err, "it needs %s too", key);
}

static int check_key_file(const char *path, struct error *err)
{
    return needs("directory_cert_file", err) < 0 ? -1 : check_tls_file(path, err);
}

static int check_user(const char *value, struct error *err)
{
    return needs("directory_password", err);
}

static int check_password(const char *value, struct error *err)
{
    return needs("directory_user", err);
}

const struct config_key etcd_config_keys[] = {
    /* Secret, so that a password written into it by mistake is not repeated. */
    {"directory", CONFIG_TEXT, .secret = true, .check = check_location, .is_common_word = true,
     .help =
         "Keeps the directory in etcd: \"etcd://host:2379,host:2379/prefix\", or \"etcds://\"."},
    {"directory_ca_file", CONFIG_TEXT, .check = check_tls_file,
     .help = "The CA certificates (PEM) that vouch for etcd, in place of the system's."},
    {"directory_cert_file", CONFIG_TEXT, .check = check_tls_file,
     .help = "The client certificate (PEM) to show to etcd."},
    {"directory_key_file", CONFIG_TEXT, .check = check_key_file,
     .help = "The private key (PEM) of directory_cert_file, unless that file holds it."},
    {"directory_user", CONFIG_TEXT, .check = check_user, .help = "The user to log in to etcd as."},
    {"directory_password", CONFIG_TEXT, .secret = true, .check = check_password,
     .help = "The password of directory_user."},
    {"directory_compact", CONFIG_BOOLEAN, "true",
     .help = "Compacts etcd's history. Turn it off only where etcd does so itself."},
    {0},
};
