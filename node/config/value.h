/* The kinds of value that a key may have, read from their text. Any thread. */
#ifndef NODE_CONFIG_VALUE_H
#define NODE_CONFIG_VALUE_H
#include "node/config/config.h"

/* Gives a number in the kind's own unit, 0 or 1 for a boolean, and an address's port. A failure
 * says what the value should be, in words that follow `KEY is VALUE; `. */
int config_parse_value(const struct config_key *key, const char *text, double *number,
                       struct error *err);

#endif
