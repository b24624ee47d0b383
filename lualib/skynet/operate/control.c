/* The control socket. A client sends packed values and closes its half. They become a call to the
 * inspector, and the client gets one byte, the reply's type, and then its payload.
 *
 * Each node has PID.sock, and PID.conf as a link to its config, in a folder that only its owner
 * can enter. The listening side is on the loop. */
#include "node/base/buffer.h"
#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/config/config.h"
#include "node/lua/host.h"
#include "node/node.h"
#include "node/sched/loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FOLDER_VARIABLE "SKYHARBOR_CONTROL_DIR"

enum {
    READ_BYTES = 65536,
    BACKLOG = 64,
    CONNECT_US = 500000
};

struct client {
    uv_pipe_t pipe;
    uv_write_t write;
    struct buffer bytes; /* the request, and then the reply */
};

struct reply {
    struct loop_job job;
    struct message *message;
};

static struct {
    uv_pipe_t listener;
    struct map clients_by_session;
    int32_t last_session;
    uint32_t handle, inspector;
    int fd;
    char *socket_path, *link_path;
} control;

static void free_client(uv_handle_t *pipe)
{
    struct client *client = CONTAINER_OF(pipe, struct client, pipe);
    buffer_free(&client->bytes);
    free(client);
}

static void on_written(uv_write_t *write, int status)
{
    uv_close((uv_handle_t *)write->handle, free_client);
}

static void write_reply(struct loop_job *job)
{
    struct message *message = CONTAINER_OF(job, struct reply, job)->message;
    free(job);
    struct client *client = map_remove(&control.clients_by_session, (uint64_t)message->session);
    if (client) {
        buffer_append(&client->bytes, &message->type, 1);
        buffer_append(&client->bytes, message->data, message->size);
        uv_buf_t bytes = {client->bytes.bytes, client->bytes.size};
        if (uv_write(&client->write, (uv_stream_t *)&client->pipe, &bytes, 1, on_written) != 0)
            uv_close((uv_handle_t *)&client->pipe, free_client);
    }
    message_free(message);
}

static enum send_result take_reply(struct outlet *outlet, struct service *sender,
                                   const struct address *to, struct message *message)
{
    if (!message_is_reply(message)) {
        message_free(message);
        return SEND_NO_SERVICE;
    }
    struct reply *reply = must_alloc(sizeof *reply);
    *reply = (struct reply){{.run = write_reply}, message};
    loop_post(&reply->job);
    return SEND_OK;
}

static void give_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    *room = uv_buf_init(buffer_reserve(&CONTAINER_OF(pipe, struct client, pipe)->bytes, READ_BYTES),
                        READ_BYTES);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    struct client *client = CONTAINER_OF(pipe, struct client, pipe);
    client->bytes.size += (size_t)MAX_OF(size, 0);
    if (size >= 0 && client->bytes.size <= route_max_message())
        return;
    if (size != UV_EOF || client->bytes.size == 0) {
        uv_close((uv_handle_t *)pipe, free_client);
        return;
    }
    control.last_session = control.last_session % INT32_MAX + 1;
    map_put(&control.clients_by_session, (uint64_t)control.last_session, client);
    struct message *call = message_wrap(client->bytes.bytes, client->bytes.size, NULL);
    client->bytes = (struct buffer){0};
    message_stamp(call, control.handle, PTYPE_RESERVED_LUA, control.last_session)->flags |=
        MESSAGE_CALL;
    route_deliver(control.inspector, call);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct client *client = must_zalloc(sizeof *client);
    uv_stream_t *pipe = (uv_stream_t *)&client->pipe;
    uv_pipe_init(loop_uv(), &client->pipe, 0);
    if (status != 0 || uv_accept(listener, pipe) != 0 ||
        uv_read_start(pipe, give_room, on_read) != 0)
        uv_close((uv_handle_t *)pipe, free_client);
}

static void start_listening(struct loop_job *job)
{
    uv_pipe_init(loop_uv(), &control.listener, 0);
    uv_pipe_open(&control.listener, control.fd);
    uv_listen((uv_stream_t *)&control.listener, BACKLOG, on_connection);
}

/* ---- The files */

/* A chosen folder may be a link, as systemd makes it. One in /tmp could be a stranger's. */
static int examine_folder(const char *folder, struct stat *status)
{
    return getenv(FOLDER_VARIABLE) ? stat(folder, status) : lstat(folder, status);
}

static const char *push_folder(lua_State *L)
{
    const char *chosen = getenv(FOLDER_VARIABLE);
    return chosen ? lua_pushstring(L, chosen)
                  : lua_pushfstring(L, "/tmp/skyharbor-%d", (int)geteuid());
}

/* Returns the descriptor, or -1 with errno set. */
static int open_socket(const char *path, int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || attach(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int problem = errno;
    close(fd);
    errno = problem;
    return -1;
}

/* The backlog of a frozen node fills up, and connect() would then wait for good. */
static int connect_to(int fd, const struct sockaddr *address, socklen_t size)
{
    struct timeval patience = {.tv_usec = CONNECT_US};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return (int)TEMP_FAILURE_RETRY(connect(fd, address, size));
}

static int bind_to(int fd, const struct sockaddr *address, socklen_t size)
{
    return bind(fd, address, size) == 0 ? listen(fd, BACKLOG) : -1;
}

static bool has_process(long pid)
{
    return pid > 0 && pid != getpid() && kill((pid_t)pid, 0) == 0;
}

/* Whether a node listens there. The files of one that was killed are removed, but not those of one
 * that is about to listen. */
static bool is_alive(const char *folder, long pid)
{
    char *path = must_format("%s/%ld.sock", folder, pid);
    int fd = open_socket(path, connect_to);
    bool listens = fd >= 0 || errno == EAGAIN;
    if (fd >= 0) {
        close(fd);
    } else if (errno == ECONNREFUSED && !has_process(pid)) {
        unlink(path);
        memcpy(path + strlen(path) - 4, "conf", sizeof "conf");
        unlink(path);
    }
    free(path);
    return listens;
}

/* Pushes the config of each running node, by its pid. With `only_tidy`, it passes over those that
 * have a process. */
static void push_nodes(lua_State *L, const char *folder, bool only_tidy)
{
    lua_newtable(L);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *rest, link[NAME_MAX], config[PATH_MAX];
        long pid = strtol(entry->d_name, &rest, 10);
        if (strcmp(rest, ".sock") != 0 || (only_tidy && has_process(pid)) || !is_alive(folder, pid))
            continue;
        snprintf(link, sizeof link, "%ld.conf", pid);
        ssize_t size = readlinkat(dirfd(listing), link, config, sizeof config);
        lua_pushlstring(L, config, (size_t)MAX_OF(size, 0));
        lua_rawseti(L, -2, pid);
    }
    if (listing)
        closedir(listing);
}

static void remove_files(uint64_t deadline_ns)
{
    unlink(control.socket_path);
    unlink(control.link_path);
}

static int l_listen(lua_State *L)
{
    static struct outlet outlet = {.send = take_reply};
    static struct loop_job job = {.run = start_listening};
    const char *folder = push_folder(L);
    struct stat status;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || examine_folder(folder, &status) != 0)
        return luaL_error(L, "cannot make %s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return luaL_error(L, "%s must be a folder that only this user can enter", folder);
    push_nodes(L, folder, true);
    /* Held for good. systemd-tmpfiles clears out old files, but not in a folder that is locked. */
    flock(open(folder, O_RDONLY | O_CLOEXEC), LOCK_SH | LOCK_NB);

    control.socket_path = must_format("%s/%d.sock", folder, (int)getpid());
    control.link_path = must_format("%s/%d.conf", folder, (int)getpid());
    if ((control.fd = open_socket(control.socket_path, bind_to)) < 0)
        return luaL_error(L, "cannot listen at %s: %s", control.socket_path, strerror(errno));
    node_at_stop(STOP_MESH, remove_files);
    unlink(control.link_path);
    struct error err;
    if (chmod(control.socket_path, 0600) != 0 || symlink(config_file(), control.link_path) != 0)
        return luaL_error(L, "cannot write in %s: %s", folder, strerror(errno));
    if (!(control.handle = service_launch_outlet(&outlet, "control", &err)))
        return luaL_error(L, "%s", err.text);
    control.inspector = service_handle(host_service(host_of(L)));
    loop_post(&job);
    return 0;
}

/* ---- The client's side, which blocks its worker */

static int l_folder(lua_State *L)
{
    const char *folder = push_folder(L);
    struct stat status;
    /* Or another user could stand in for a node, and be told what was meant for it. */
    if (lstat(folder, &status) == 0 && status.st_uid != geteuid() && !getenv(FOLDER_VARIABLE))
        return luaL_error(L, "%s belongs to another user", folder);
    return 1;
}

static int l_nodes(lua_State *L)
{
    push_nodes(L, luaL_checkstring(L, 1), false);
    return 1;
}

/* Returns false, with errno set, once the deadline has passed. */
static bool await(int fd, short event, uint64_t deadline_ns)
{
    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;) {
        int wait_ms = (int)MIN_OF((deadline_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
        if (poll(&(struct pollfd){fd, event}, 1, wait_ms) > 0)
            return true;
    }
    errno = EAGAIN;
    return false;
}

/* Returns whether the reply has been read to its end; otherwise errno is set. */
static bool exchange(int fd, const char *request, size_t size, struct buffer *reply,
                     uint64_t deadline_ns)
{
    ssize_t moved;
    for (size_t sent = 0; sent < size; sent += (size_t)moved) {
        if (!await(fd, POLLOUT, deadline_ns) ||
            (moved = send(fd, request + sent, size - sent, MSG_DONTWAIT)) < 0)
            return false;
    }
    shutdown(fd, SHUT_WR);
    do {
        if (!await(fd, POLLIN, deadline_ns) ||
            (moved = read(fd, buffer_reserve(reply, READ_BYTES), READ_BYTES)) < 0)
            return false;
        reply->size += (size_t)moved;
    } while (moved > 0);
    return true;
}

static int l_exchange(lua_State *L)
{
    size_t size;
    const char *path = luaL_checkstring(L, 1), *request = luaL_checklstring(L, 2, &size);
    uint64_t deadline_ns = clock_now_ns() + (uint64_t)(luaL_checknumber(L, 3) * NS_PER_S);
    struct buffer reply = {0};
    int fd = open_socket(path, connect_to);
    bool has_ended = fd >= 0 && exchange(fd, request, size, &reply, deadline_ns);
    const char *problem = has_ended         ? "the node has ended"
                          : errno == EAGAIN ? "the node does not answer"
                                            : strerror(errno);
    if (fd >= 0)
        close(fd);
    bool is_whole = has_ended && reply.size > 0;
    lua_pushboolean(L, is_whole && reply.bytes[0] == PTYPE_RESPONSE);
    if (is_whole)
        lua_pushlstring(L, reply.bytes + 1, reply.size - 1);
    else
        lua_pushstring(L, problem);
    buffer_free(&reply);
    return 2;
}

int luaopen_skynet_operate_control(lua_State *L)
{
    static const luaL_Reg functions[] = {{"listen", l_listen},
                                         {"folder", l_folder},
                                         {"nodes", l_nodes},
                                         {"exchange", l_exchange},
                                         {0}};
    luaL_newlib(L, functions);
    return 1;
}
