/* The `harbor` service: it starts this node's part in the mesh, answers a call once the node has
 * joined, and takes the node out again when it stops. */
#include "node/service/service.h"
#include "harbor/directory/embedded/file.h"
#include "harbor/directory/memory_store.h"
#include "harbor/names.h"
#include "harbor/self.h"
#include "harbor/settings.h"
#include "node/config/config.h"
#include "node/node.h"

#include <semaphore.h>
#include <sodium.h>

#define LEAVE_PATIENCE_NS NS_PER_S

static struct directory *const directory = &harbor_mesh.directory;

/* ---- The outlet */

static struct slice name_of(const struct address *to)
{
    return (struct slice){to->name, to->name_size};
}

static enum send_result send_out(struct outlet *outlet, struct service *sender,
                                 const struct address *to, struct message *message)
{
    if (to->name)
        return global_send(sender, name_of(to), message);
    if (LIKELY(harbor_mesh.router))
        return router_send(harbor_mesh.router, sender, to->handle, message);
    message_free(message);
    return SEND_NO_SERVICE;
}

static bool forget(struct outlet *outlet, const struct address *to, uint32_t caller,
                   int32_t session)
{
    if (to->name && global_forget(name_of(to), caller, session))
        return true;
    return harbor_mesh.router &&
           router_forget(harbor_mesh.router, to->name ? 0 : to->handle, caller, session);
}

static uint32_t resolve(struct outlet *outlet, const char *name, size_t size)
{
    return harbor_resolve((struct slice){name, size});
}

static uint32_t find(struct outlet *outlet, const char *name, size_t size)
{
    return global_owner((struct slice){name, size});
}

static struct outlet harbor_outlet = {
    .send = send_out,
    .forget = forget,
    .resolve = resolve,
    .find = find,
};

/* ---- Leaving */

static sem_t store_closed;

static void closed(void)
{
    sem_post(&store_closed);
}

static void close_store(struct loop_job *job)
{
    directory->store->close(directory->store, closed);
}

void harbor_has_left(void)
{
    static struct loop_job job;
    if (job.run)
        return;
    job.run = close_store;
    loop_post(&job);
}

static void begin_leaving(struct loop_job *job)
{
    harbor_end_lease();
    if (directory->store)
        directory_leave(directory);
    else
        closed();
}

static void leave(uint64_t deadline_ns)
{
    static struct loop_job job = {.run = begin_leaving};
    loop_post(&job);
    uint64_t now_ns = clock_now_ns();
    uint64_t wait_ns = MIN_OF(MAX_OF(deadline_ns, now_ns) - now_ns, LEAVE_PATIENCE_NS);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    wait_ns += (uint64_t)until.tv_nsec;
    until.tv_sec += (time_t)(wait_ns / NS_PER_S);
    until.tv_nsec = (long)(wait_ns % NS_PER_S);
    while (sem_timedwait(&store_closed, &until) != 0 && errno == EINTR)
        continue;
}

/* ---- Starting */

struct start {
    struct harbor_settings settings;
    struct link_hub *hub;
    struct disk *disk;
    struct buffer saved;
    struct error *err;
    int status;
};

/* With nothing known of earlier lives, chance keeps their handles apart. A node of a mesh starts
 * low, which leaves room for its later lives above it. */
static uint32_t random_handle_base(bool is_lone)
{
    return handle_counter_after(randombytes_uniform(is_lone ? 1U << 23 : 1U << 20), 0);
}

static struct store *open_store(struct start *start)
{
    const struct harbor_settings *settings = &start->settings;
    if (settings->etcd)
        return etcd_store_open(&directory->user, settings->etcd, directory->host->timeout_ns,
                               start->err);
    if (!settings->holds_directory)
        return follower_open(directory, start->hub, settings->master);
    char *file_name = must_format("%s/" DIRECTORY_FILE_NAME, settings->datadir);
    struct holder_settings holder = {
        .hub = start->hub,
        .standalone = settings->standalone,
        .address = settings->join.address,
        .durable = settings->join.durable,
        .disk = start->disk,
        .saved = slice_of_buffer(&start->saved),
        .file_name = file_name,
    };
    struct store *store = holder_open(directory, &holder, start->err);
    free(file_name);
    return store;
}

static void start_on_loop(void *argument)
{
    static struct memory_store memory;
    struct start *start = argument;
    struct harbor_settings *settings = &start->settings;
    settings->join.handle_counter = random_handle_base(!start->hub);
    harbor_mesh.host.incarnation = node_incarnation();
    harbor_mesh.host.timeout_ns = config_duration_ns("node_timeout");
    if (start->hub)
        start->status = mesh_listen(&harbor_mesh, start->hub, settings->address, start->err);
    route_set_harbor(&harbor_outlet);
    if (!start->hub && !start->disk) {
        memory_store_start(&memory, directory, &settings->join);
    } else if (start->status == 0) {
        directory_start(directory, open_store(start), &settings->join);
        start->status = directory->store ? 0 : -1;
    }
}

static void handle(struct service *service, struct message *message)
{
    if (message->flags & MESSAGE_CALL)
        harbor_await(slice_of(HARBOR_STATUS), slice_of("joined"), true, message->source,
                     message->session);
    message_free(message);
}

static int start_harbor(struct service *service, const char *arguments, struct error *err)
{
    static atomic_flag has_started = ATOMIC_FLAG_INIT;
    struct start start = {.err = err};
    if (atomic_flag_test_and_set(&has_started))
        return fail(err, "a node has one harbor service");
    if (sodium_init() < 0)
        return fail(err, "libsodium does not start");
    harbor_settings_read(&start.settings);
    if (start.settings.join.id != 0 || start.settings.join.durable) {
        sem_init(&store_closed, 0, 0);
        node_at_stop(STOP_MESH, leave);
    }
    /* The hub's step at stop comes after that one, and flushes what it has sent. */
    if (start.settings.join.id != 0 && !(start.hub = link_node_hub(err)))
        return -1;
    if (start.settings.holds_directory &&
        !(start.disk = directory_file_open(start.settings.datadir, &start.saved, err)))
        start.status = -1;
    else
        loop_call(start_on_loop, &start);
    buffer_free(&start.saved);
    service->handler = handle;
    return start.status;
}

const struct module harbor_module = {.name = "harbor", .start = start_harbor};
