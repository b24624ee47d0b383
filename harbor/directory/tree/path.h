/* A place in the datacenter's tree: msgpack keys, one after another. Any thread. */
#ifndef HARBOR_DIRECTORY_TREE_PATH_H
#define HARBOR_DIRECTORY_TREE_PATH_H
#include "harbor/directory/wire.h"

/* Takes the first key off `path`. False means that there is none. */
bool path_shift(struct slice *path, struct slice *key);
/* Appends a path as Lua would write it, such as `a.b[1]`, and a terminator. */
void path_describe(struct slice path, struct buffer *text);

#endif
