/* The keys that snax's Lua modules read. */
#include "node/config/config.h"

const struct config_key snax_config_keys[] = {
    {"snax", CONFIG_TEXT, .help = "Where snax services are found; luaservice if unset"},
    {"snax_loader", CONFIG_TEXT, .help = "A file that returns a loader for snax services"},
    {"snax_interface_g", CONFIG_TEXT,
     .help = "A module that holds the globals with which callers read a snax service's file"},
    {0},
};
