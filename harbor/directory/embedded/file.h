/* The holder's file: an SQLite database whose rows, in order, are the bytes that it has saved. A
 * thread of its own writes it. The file is locked for as long as it is open. */
#ifndef HARBOR_DIRECTORY_EMBEDDED_FILE_H
#define HARBOR_DIRECTORY_EMBEDDED_FILE_H
#include "harbor/directory/embedded/embedded.h"

#define DIRECTORY_FILE_NAME "directory.db"

/* Off the loop. Makes the folder and the file if need be, and appends what the file has to `saved`.
 * A file that it refuses is left as it is. The disk lasts as long as the process. */
struct disk *directory_file_open(const char *folder, struct buffer *saved, struct error *err);

#endif
