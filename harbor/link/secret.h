/* Where a node's secrets come from: `secret`, `secret_file`, or a file of the user's that is made
 * on first use. No message here shows a secret. Any thread; reading a file blocks briefly. */
#ifndef HARBOR_LINK_SECRET_H
#define HARBOR_LINK_SECRET_H
#include "harbor/link/host.h"

/* Reads secrets of 64 hex digits, apart by commas or white space. `#` starts a comment. */
int secret_parse(const char *text, size_t size, struct link_secrets *secrets, struct error *err);

/* Leaves `secrets` as they are when it fails. */
int secret_read_file(const char *path, struct link_secrets *secrets, struct error *err);

/* Makes a file that only its owner can read, with its folders, unless it exists. */
int secret_make_file(const char *path, struct error *err);

/* Follows the config. `path` gets the file, for the caller to free, or NULL if there is none. */
int secret_load(struct link_secrets *secrets, char **path, struct error *err);

#endif
