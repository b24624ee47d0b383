/* The text commands of skynet_command() that any kind of service may give, in its turn. */
#ifndef NODE_SERVICE_COMMANDS_H
#define NODE_SERVICE_COMMANDS_H
#include "node/service/service.h"

struct command_result {
    char text[32];
};

/* Returns NULL, text in `result`, or text that lasts at least as long as `parameter`. */
const char *command_run(struct service *service, const char *name, const char *parameter,
                        struct command_result *result);

#endif
