/* Claims of global names, which the caller does not wait for. */
#include "harbor/names.h"
#include "harbor/self.h"
#include "node/service/handle.h"
#include "node/service/names.h"

/* The news that a service on another node has ended can outrun its removal from the directory. A
 * claim that loses to such a service is made once more, after this long. */
#define SECOND_TRY_NS (250 * NS_PER_MS)

struct claim {
    struct list link;
    uint64_t retry_at_ns; /* 0 for the first try */
    uint64_t give_up_at_ns;
    uint32_t handle;
    size_t size;
    char name[];
};

static void retry_due(struct reminder *reminder);

/* On the loop. */
static struct list retries = LIST_INITIALIZER(retries);
static struct reminder retry_reminder = {retry_due};

static void claimed(void *context, const struct entry_outcome *outcome)
{
    struct claim *claim = context;
    uint32_t winner = outcome->entry.owner;
    uint64_t now_ns = clock_now_ns();
    global_withdraw((struct slice){claim->name, claim->size}, claim->handle);
    if (!outcome->done && winner && !handle_is_local(winner)) {
        /* A node that seems dead keeps its names until its lease has run out. */
        bool is_first = claim->retry_at_ns == 0;
        if (is_first)
            claim->give_up_at_ns = now_ns + 2 * harbor_mesh.host.timeout_ns;
        if (is_first ||
            (!harbor_is_reachable(handle_node(winner)) && now_ns < claim->give_up_at_ns)) {
            claim->retry_at_ns = now_ns + SECOND_TRY_NS;
            list_append(&retries, &claim->link);
            reminder_set(&harbor_mesh.host, &retry_reminder, claim->retry_at_ns);
            return;
        }
    }
    if (!outcome->done && winner)
        log_warning(NULL, ":%08x did not get the global name %s: :%08x on node %u has it",
                    claim->handle, claim->name, winner, handle_node(winner));
    else if (!outcome->done)
        log_warning(NULL, ":%08x did not get the global name %s: %s", claim->handle, claim->name,
                    outcome->error ? outcome->error : "its node is not in the mesh");
    free(claim);
}

static void submit(struct claim *claim)
{
    struct entry_change change = {
        .action = ENTRY_CLAIM,
        .entry = {slice_of(HARBOR_NAMES), {claim->name, claim->size}, .owner = claim->handle},
        .reclaim = true,
        .in_background = true,
    };
    struct error err;
    int status = harbor_change(&change, claimed, claim, &err);
    assert(status == 0);
    (void)status;
}

static void retry_due(struct reminder *reminder)
{
    LIST_EACH (link, &retries) {
        struct claim *claim = CONTAINER_OF(link, struct claim, link);
        if (claim->retry_at_ns > clock_now_ns()) {
            reminder_set(&harbor_mesh.host, reminder, claim->retry_at_ns);
            return;
        }
        list_remove(link);
        submit(claim);
    }
}

int harbor_register(const char *name, size_t size, uint32_t handle, struct error *err)
{
    if (size == 0 || size > NAME_MAX_BYTES)
        return fail(err, "a global name has 1 to %d bytes, not %zu", NAME_MAX_BYTES, size);
    if (name[0] == '.' || name[0] == ':')
        return fail(err, "%.*s is no global name: it begins with '%c'", (int)size, name, name[0]);
    if (handle == 0 || handle_is_gone(handle))
        return fail(err, "cannot name :%08x %.*s: there is no such service", handle, (int)size,
                    name);
    if (handle_is_local(handle))
        handle |= handle_this_node() << HANDLE_NODE_SHIFT;

    struct claim *claim = must_zalloc(sizeof *claim + size + 1);
    claim->handle = handle;
    memcpy(claim->name, name, claim->size = size);
    global_presume((struct slice){name, size}, handle);
    submit(claim);
    return 0;
}
