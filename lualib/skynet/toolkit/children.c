/* Child processes, for toolkit/process.lua. Everything about a child happens on the loop, and its
 * events reach the service that started it as errands, which no message limit refuses.
 *
 * A child leads a process group, and holds one end of a pipe whose other end only this process
 * has. The kernel signals the group when that end closes, however this process has died. */
#include "node/base/map.h"
#include "node/lua/host.h"
#include "node/node.h"
#include "node/sched/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define CHANNEL_DESCRIPTOR 3
#define LIFELINE_DESCRIPTOR 4
#define PARENT_ID 0
#define READ_BYTES 65536

/* A child, or the parent, for which only the channel is used. */
struct peer {
    uv_process_t process;
    uv_pipe_t channel;
    int id; /* the pid */
    uint32_t owner;
    int lifeline;
    int open_handles;
    int status;
    bool exited;
};

static struct map peers; /* by id, until both handles have closed */

/* ---- Events */

struct event {
    struct errand errand;
    const char *kind;
    int id, number;
    size_t size;
    char bytes[];
};

static int call_dispatch(lua_State *L)
{
    const struct event *event = lua_touserdata(L, 1);
    host_require(L, "skynet.toolkit.process");
    lua_getfield(L, -1, "dispatch");
    lua_pushstring(L, event->kind);
    lua_pushinteger(L, event->id);
    lua_pushinteger(L, event->number);
    lua_pushlstring(L, event->bytes, event->size);
    return host_tail_call(L, 4);
}

static void run_event(struct errand *errand, struct service *service)
{
    struct event *event = CONTAINER_OF(errand, struct event, errand);
    if (service)
        host_run(host_of_service(service), call_dispatch, event);
    free(event);
}

static void post_event(uint32_t owner, struct event head, const char *bytes)
{
    struct event *event = must_alloc(sizeof *event + head.size);
    *event = head;
    event->errand.run = run_event;
    memcpy(event->bytes, bytes, head.size);
    if (!service_post(owner, &event->errand))
        free(event);
}

/* ---- On the loop */

/* The exit is reported last, so that the owner has had all that the child wrote. */
static void handle_closed(uv_handle_t *handle)
{
    struct peer *peer = handle->data;
    if (--peer->open_handles > 0)
        return;
    if (map_get(&peers, (uint64_t)peer->id) == peer) {
        map_remove(&peers, (uint64_t)peer->id);
        post_event(peer->owner,
                   (struct event){.kind = "exit", .id = peer->id, .number = peer->status}, "");
    }
    free(peer);
}

static void close_channel(struct peer *peer)
{
    if (peer->channel.data && !uv_is_closing((uv_handle_t *)&peer->channel))
        uv_close((uv_handle_t *)&peer->channel, handle_closed);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    static char bytes[READ_BYTES];
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void channel_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct peer *peer = stream->data;
    if (size < 0)
        close_channel(peer);
    else if (size > 0)
        post_event(peer->owner,
                   (struct event){.kind = "data", .id = peer->id, .size = (size_t)size},
                   buffer->base);
}

/* Reads what is left without waiting for an end, which a daemon that was left behind may delay. */
static void drain_channel(struct peer *peer)
{
    uv_os_fd_t descriptor;
    if (!peer->channel.data || uv_fileno((uv_handle_t *)&peer->channel, &descriptor) < 0)
        return;
    uv_buf_t buffer;
    lend_buffer(NULL, 0, &buffer);
    for (ssize_t size; (size = read(descriptor, buffer.base, buffer.len)) > 0;)
        channel_read((uv_stream_t *)&peer->channel, size, &buffer);
    close_channel(peer);
}

static void child_exited(uv_process_t *process, int64_t status, int signal_number)
{
    struct peer *peer = process->data;
    peer->status = signal_number ? 128 + signal_number : (int)status;
    peer->exited = true;
    close(peer->lifeline);
    drain_channel(peer);
    uv_close((uv_handle_t *)process, handle_closed);
}

static void init_channel(struct peer *peer)
{
    uv_pipe_init(loop_uv(), &peer->channel, false);
    peer->channel.data = peer;
    peer->open_handles++;
}

struct launch {
    uv_process_options_t options;
    const char *paths[3]; /* for stdin, stdout and stderr */
    bool has_channel, captures;
    int orphan_signal;
    uint32_t owner;
    int result; /* the pid, or a libuv error */
};

/* Fills `files` up to LIFELINE_DESCRIPTOR with the child's ends. Returns ours of the lifeline. */
static int open_files(const struct launch *launch, struct peer *peer, int *files)
{
    int ends[2];
    for (int i = 0; i < 3; i++) {
        int flags = i == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND;
        if (launch->paths[i] && (files[i] = open(launch->paths[i], flags | O_CLOEXEC, 0600)) < 0)
            return -errno;
    }
    if (launch->has_channel || launch->captures) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
            return -errno;
        init_channel(peer);
        uv_pipe_open(&peer->channel, ends[0]);
        files[launch->captures ? STDOUT_FILENO : CHANNEL_DESCRIPTOR] = ends[1];
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    files[LIFELINE_DESCRIPTOR] = ends[0];
    return ends[1];
}

static int start_child(struct launch *launch, struct peer *peer, const int *files)
{
    uv_stdio_container_t stdio[LIFELINE_DESCRIPTOR + 1];
    for (size_t i = 0; i < COUNT_OF(stdio); i++) {
        int file = i == STDERR_FILENO && files[i] < 0 ? files[STDOUT_FILENO] : files[i];
        stdio[i] = (uv_stdio_container_t){file < 0 ? UV_IGNORE : UV_INHERIT_FD, {.fd = file}};
    }
    uv_process_options_t options = launch->options;
    options.stdio = stdio;
    options.stdio_count = COUNT_OF(stdio);
    options.flags = UV_PROCESS_DETACHED;
    options.exit_cb = child_exited;
    int result = uv_spawn(loop_uv(), &peer->process, &options);
    peer->process.data = peer;
    peer->open_handles++;
    if (result < 0) {
        uv_close((uv_handle_t *)&peer->process, handle_closed);
        return result;
    }
    peer->id = peer->process.pid;
    fcntl(files[LIFELINE_DESCRIPTOR], F_SETOWN, -peer->id);
    fcntl(files[LIFELINE_DESCRIPTOR], F_SETSIG, launch->orphan_signal);
    fcntl(files[LIFELINE_DESCRIPTOR], F_SETFL, O_ASYNC);
    map_put(&peers, (uint64_t)peer->id, peer);
    if (peer->channel.data)
        uv_read_start((uv_stream_t *)&peer->channel, lend_buffer, channel_read);
    return peer->id;
}

static void launch_on_loop(void *argument)
{
    struct launch *launch = argument;
    struct peer *peer = must_zalloc(sizeof *peer);
    peer->owner = launch->owner;
    int files[LIFELINE_DESCRIPTOR + 1] = {-1, -1, -1, -1, -1};
    peer->lifeline = open_files(launch, peer, files);
    launch->result = peer->lifeline < 0 ? peer->lifeline : start_child(launch, peer, files);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i] >= 0)
            close(files[i]);
    }
    if (launch->result >= 0)
        return;
    if (peer->lifeline >= 0)
        close(peer->lifeline);
    close_channel(peer);
    if (peer->open_handles == 0)
        free(peer);
}

static void open_parent_on_loop(void *owner)
{
    struct peer *peer = must_zalloc(sizeof *peer);
    peer->owner = *(uint32_t *)owner;
    init_channel(peer);
    map_put(&peers, PARENT_ID, peer);
    fcntl(CHANNEL_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
    if (uv_pipe_open(&peer->channel, CHANNEL_DESCRIPTOR) < 0 ||
        uv_read_start((uv_stream_t *)&peer->channel, lend_buffer, channel_read) < 0)
        close_channel(peer);
}

/* A signal for a peer, or else bytes. */
struct order {
    uv_write_t write;
    int id, signal_number;
    size_t size;
    char bytes[];
};

static void order_written(uv_write_t *write, int status)
{
    free(CONTAINER_OF(write, struct order, write));
}

static void carry_out(void *argument)
{
    struct order *order = argument;
    struct peer *peer = map_get(&peers, (uint64_t)order->id);
    uv_buf_t buffer = uv_buf_init(order->bytes, (unsigned)order->size);
    if (peer && !peer->exited && order->signal_number) {
        uv_process_kill(&peer->process, order->signal_number);
    } else if (peer && peer->channel.data && !order->signal_number &&
               uv_write(&order->write, (uv_stream_t *)&peer->channel, &buffer, 1, order_written) ==
                   0) {
        return;
    }
    free(order);
}

/* ---- From Lua */

static int check_signal(lua_State *L, int index)
{
    static const char *const names[] = {"HUP",  "INT",  "QUIT", "ABRT", "KILL", "USR1",
                                        "USR2", "SEGV", "TERM", "STOP", "CONT", NULL};
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGKILL, SIGUSR1,
                                  SIGUSR2, SIGSEGV, SIGTERM, SIGSTOP, SIGCONT};
    return numbers[luaL_checkoption(L, index, "KILL", names)];
}

/* The strings of the list at `index`, in an array that stays on the stack. */
static char **check_words(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    size_t count = lua_rawlen(L, index);
    char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++) {
        luaL_argexpected(L, lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING, index,
                         "list of strings");
        words[i] = (char *)lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    words[count] = NULL;
    return words;
}

/* Leaves the field of the options on the stack. */
static const char *option(lua_State *L, const char *name)
{
    lua_getfield(L, 3, name);
    return lua_tostring(L, -1);
}

static int spawn(lua_State *L)
{
    luaL_checktype(L, 3, LUA_TTABLE);
    struct launch launch = {.owner = service_handle(host_service(host_of(L)))};
    launch.options.args = check_words(L, 1);
    launch.options.file = launch.options.args[0];
    luaL_argcheck(L, launch.options.file, 1, "no program");
    launch.options.env = check_words(L, 2);
    launch.options.cwd = option(L, "cwd");
    launch.paths[STDIN_FILENO] = option(L, "stdin");
    launch.paths[STDOUT_FILENO] = option(L, "stdout");
    launch.paths[STDERR_FILENO] = option(L, "stderr");
    launch.captures = !launch.paths[STDOUT_FILENO];
    launch.has_channel = lua_getfield(L, 3, "on_note") != LUA_TNIL;
    option(L, "orphan_signal");
    launch.orphan_signal = check_signal(L, lua_gettop(L));
    loop_call(launch_on_loop, &launch);
    if (launch.result < 0)
        return luaL_error(L, "cannot run %s: %s", launch.options.file, uv_strerror(launch.result));
    lua_pushinteger(L, launch.result);
    return 1;
}

static int give_order(lua_State *L, int signal_number, const char *bytes, size_t size)
{
    int id = (int)luaL_checkinteger(L, 1);
    struct order *order = must_alloc(sizeof *order + size);
    *order = (struct order){.id = id, .signal_number = signal_number, .size = size};
    memcpy(order->bytes, bytes, size);
    loop_call(carry_out, order);
    return 0;
}

static int send_signal(lua_State *L)
{
    luaL_argcheck(L, luaL_checkinteger(L, 1) != PARENT_ID, 1, "not a child");
    return give_order(L, check_signal(L, 2), "", 0);
}

static int write_channel(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    return give_order(L, 0, bytes, size);
}

static int open_parent(lua_State *L)
{
    uint32_t owner = service_handle(host_service(host_of(L)));
    loop_call(open_parent_on_loop, &owner);
    return 0;
}

static _Atomic uint32_t trapper;

static void signal_trapped(int number)
{
    post_event(trapper, (struct event){.kind = "signal", .number = number}, "");
}

static int trap(lua_State *L)
{
    trapper = service_handle(host_service(host_of(L)));
    node_trap_signals(signal_trapped);
    return 0;
}

int luaopen_skynet_toolkit_children(lua_State *L)
{
    static const luaL_Reg functions[] = {{"spawn", spawn},         {"signal", send_signal},
                                         {"write", write_channel}, {"open_parent", open_parent},
                                         {"trap", trap},           {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
