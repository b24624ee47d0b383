#include "harbor/directory/memory_store.h"

enum {
    ONLY_LEASE = 1
};

static void submit(struct store *store, const void *bytes, size_t size)
{
    struct memory_store *memory = CONTAINER_OF(store, struct memory_store, store);
    memory->user->deliver(memory->user, ++memory->revision, ONLY_LEASE, bytes, size);
}

static void close_store(struct store *store, void (*closed)(void))
{
    closed();
}

void memory_store_start(struct memory_store *memory, struct directory *directory,
                        const struct join *join)
{
    struct store_user *user = &directory->user;
    *memory = (struct memory_store){
        .store = {.submit = submit, .close = close_store},
        .user = user,
        .revision = first_revision(directory->host),
    };
    directory_start(directory, &memory->store, join);
    user->ready(user, ONLY_LEASE);
    user->renewed(user, UINT64_MAX);
}
