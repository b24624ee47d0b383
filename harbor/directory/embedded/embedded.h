/* The embedded store: one node, the holder, keeps the log, and the others link to it. Everything
 * runs on the loop, and no event comes before an `open` has returned. */
#ifndef HARBOR_DIRECTORY_EMBEDDED_EMBEDDED_H
#define HARBOR_DIRECTORY_EMBEDDED_EMBEDDED_H
#include "harbor/directory/directory.h"
#include "harbor/link/link.h"

/* Bytes for the holder's file, which is one long string of them. */
struct disk_write {
    struct buffer bytes;
    bool replaces; /* all earlier bytes */
    bool syncs;    /* it must outlive a loss of power, and not only the process */
    bool is_last;  /* the file is closed after it */
    /* On the loop, later. A write is all or nothing, and `error` is NULL for all. */
    void (*done)(struct disk_write *write, const char *error);
};

struct disk {
    /* One at a time. The write stays the caller's. */
    void (*write)(struct disk *disk, struct disk_write *write);
    /* When it was opened: the last write is not known to have succeeded, so it may lack members. */
    bool was_behind;
};

struct holder_settings {
    struct link_hub *hub;   /* NULL for a lone node */
    const char *standalone; /* where it listens */
    const char *address;    /* of this node, as its peers dial it */
    bool durable;
    struct disk *disk;
    struct slice saved; /* what the file has */
    const char *file_name;
};

/* The holder's own store, whose copy is that of `directory`. NULL means that it cannot listen or
 * that the file makes no sense, and then nothing has been written. */
struct store *holder_open(struct directory *directory, const struct holder_settings *settings,
                          struct error *err);

/* Any other node's. `master` is kept. */
struct store *follower_open(struct directory *directory, struct link_hub *hub, const char *master);

/* For the simulation, after link_hub_free(). */
void holder_free(struct store *store);
void follower_free(struct store *store);

#endif
