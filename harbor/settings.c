#include "harbor/settings.h"

#include "node/config/config.h"
#include "node/log/log.h"

#include <stdio.h>

static uint32_t harbor_id(void)
{
    const char *text = config_text("harbor");
    return strcmp(text, "auto") == 0 ? JOIN_ANY_ID : (uint32_t)strtoul(text, NULL, 10);
}

/* A lone node leaves these keys to the program. */
static int check_address(const char *value, struct error *err)
{
    double port;
    if (harbor_id() == 0)
        return 0;
    if (config_parse_address(value, &port, err) != 0)
        return -1;
    return port == 0 ? fail(err, "other nodes cannot dial port 0") : 0;
}

static int check_no_address(struct error *err)
{
    if (harbor_id() == 0)
        return 0;
    return fail(err, "harbor is %s, so the config needs address, such as \"10.0.0.5:2526\"",
                config_text("harbor"));
}

static int check_no_master(struct error *err)
{
    if (harbor_id() == 0 || config_text("standalone") || config_text("directory"))
        return 0;
    return fail(err,
                "harbor is %s, so the config needs master, the address at which the "
                "standalone node listens, or else directory",
                config_text("harbor"));
}

static int check_datacenter(const char *value, struct error *err)
{
    if (strcmp(value, "durable") == 0 || strcmp(value, "memory") == 0)
        return 0;
    return fail(err, "it must be \"memory\" or \"durable\"");
}

const struct config_key harbor_config_keys[] = {
    {"address", CONFIG_TEXT, .check = check_address, .check_unset = check_no_address,
     .help = "Where this node listens for the other nodes of its mesh: \"host:port\"."},
    {"advertise", CONFIG_TEXT, .check = check_address,
     .help = "The address that other nodes dial, when it differs from `address`."},
    {"master", CONFIG_TEXT, .check = check_address, .check_unset = check_no_master,
     .help = "Where to reach the node that holds the directory: \"host:port\"."},
    {"standalone", CONFIG_TEXT, .check = check_address,
     .help = "Makes this node hold the directory, and listen for the others at \"host:port\"."},
    {"datadir", CONFIG_TEXT,
     .help = "The folder of the directory's file. The default is \".skyharbor/<harbor>\"."},
    {"datacenter", CONFIG_TEXT, .check = check_datacenter, .is_common_word = true,
     .help = "\"memory\", the default, empties the datacenter once the whole mesh has stopped; "
             "\"durable\" keeps it."},
    {0},
};

static bool is_wildcard(const char *address)
{
    return strncmp(address, "0.0.0.0:", 8) == 0 || strncmp(address, "[::]:", 5) == 0;
}

static void read_mesh(struct harbor_settings *settings)
{
    const char *advertise = config_text("advertise");
    settings->address = config_text("address");
    if (!advertise && is_wildcard(settings->address))
        log_warning(NULL,
                    "address is \"%s\", which nodes on other machines cannot dial; "
                    "give them one with advertise",
                    settings->address);
    snprintf(settings->join.address, sizeof settings->join.address, "%s",
             advertise ? advertise : settings->address);

    if ((settings->etcd = config_text("directory")))
        return;
    settings->standalone = config_text("standalone");
    settings->master = config_text("master");
    settings->holds_directory = settings->standalone != NULL;
}

void harbor_settings_read(struct harbor_settings *settings)
{
    const char *datacenter = config_text("datacenter"), *datadir = config_text("datadir");
    *settings = (struct harbor_settings){.join.id = harbor_id()};
    settings->join.durable = datacenter && strcmp(datacenter, "durable") == 0;
    if (datadir)
        snprintf(settings->datadir, sizeof settings->datadir, "%s", datadir);
    else
        snprintf(settings->datadir, sizeof settings->datadir, ".skyharbor/%s",
                 config_text("harbor"));
    if (settings->join.id != 0)
        read_mesh(settings);
    else
        settings->holds_directory = settings->join.durable;
}
