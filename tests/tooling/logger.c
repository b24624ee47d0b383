/* A user's own logger, with the name of the built-in one. */
#include "skynet.h"

#include <stdio.h>
#include <string.h>

static int print_line(struct skynet_context *context, void *label, int type, int session,
                      uint32_t source, const void *text, size_t size)
{
    if (type == PTYPE_TEXT)
        printf("%s: %.*s\n", (const char *)label, (int)size, (const char *)text);
    return 0;
}

int logger_init(void *instance, struct skynet_context *context, const char *argument)
{
    static char label[64];
    snprintf(label, sizeof label, "%s", argument);
    skynet_callback(context, label, print_line);
    return 0;
}
