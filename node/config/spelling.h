/* Telling a slip of the fingers from another word. Any thread. */
#ifndef NODE_CONFIG_SPELLING_H
#define NODE_CONFIG_SPELLING_H
#include "node/base/base.h"

#define SPELLING_MAX_BYTES 255

/* The insertions, deletions, replacements and swaps that turn one word into the other, whatever
 * the case of their letters. SIZE_MAX when either is longer than SPELLING_MAX_BYTES. */
size_t spelling_distance(const char *a, const char *b);

/* Whether `word` is more likely a misspelling of the key `known` than a key of its own. */
bool spelling_is_near_miss(const char *word, const char *known);

#endif
