#include "node/daemon.h"

#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/sched/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* A node of a mesh may wait for one that its start script launches next. */
#define START_WAIT_NS (2 * NS_PER_S)

const struct config_key daemon_config_keys[] = {
    {.name = "daemon", .help = "A pid file. With it, the node runs in the background."}, {0}};

static char *pid_path;

/* ---- The background */

/* Returns the file, locked for as long as the process lives. */
static int lock_pid_file(const char *path, struct error *err)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0)
        return fail(err, "cannot open the pid file %s: %s", path, strerror(errno));
    if (flock(file, LOCK_EX | LOCK_NB) == 0)
        return file;
    char pid[16] = "";
    ssize_t size = read(file, pid, sizeof pid - 1);
    close(file);
    return fail(err, "already running as process %ld, which holds %s",
                size > 0 ? strtol(pid, NULL, 10) : 0, path);
}

/* Copies the child's stderr until it ends or sends a NUL, and returns the status to exit with. */
static int await_child(pid_t child, int errors)
{
    uint64_t deadline_ns = clock_now_ns() + START_WAIT_NS;
    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;) {
        struct pollfd wanted = {.fd = errors, .events = POLLIN};
        if (poll(&wanted, 1, (int)((deadline_ns - now_ns) / NS_PER_MS) + 1) <= 0)
            continue;
        char text[4096];
        ssize_t size = read(errors, text, sizeof text);
        if (size <= 0) {
            int status;
            bool exited = waitpid(child, &status, 0) == child && WIFEXITED(status);
            return exited ? WEXITSTATUS(status) : EXIT_FAILURE;
        }
        size_t shown = strnlen(text, (size_t)size);
        fwrite(text, 1, shown, stderr);
        if (shown < (size_t)size)
            break;
    }
    return EXIT_SUCCESS;
}

static void silence(int descriptor)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0) {
        dup2(null, descriptor);
        close(null);
    }
}

int daemon_start(struct error *err)
{
    const char *path = config_text("daemon");
    if (!path)
        return 0;
    int pid_file = lock_pid_file(path, err), errors[2];
    if (pid_file < 0)
        return -1;
    pid_t child = pipe2(errors, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return fail(err, "cannot go into the background: %s", strerror(errno));
    if (child > 0) {
        close(errors[1]);
        _exit(await_child(child, errors[0]));
    }
    setsid();
    silence(STDIN_FILENO);
    silence(STDOUT_FILENO);
    dup2(errors[1], STDERR_FILENO);
    close(errors[0]);
    close(errors[1]);
    if (ftruncate(pid_file, 0) < 0 || dprintf(pid_file, "%d\n", getpid()) < 0)
        return fail(err, "cannot write the pid file %s: %s", path, strerror(errno));
    pid_path = realpath(path, NULL);
    return 0;
}

void daemon_exit(void)
{
    if (pid_path)
        unlink(pid_path);
}

/* ---- systemd, as in sd_notify(3) */

static void notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = path ? strlen(path) : 0;
    if (size == 0 || size >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, size + 1);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sender < 0)
        return;
    sendto(sender, state, strlen(state), 0, (const struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size));
    close(sender);
}

static void feed_watchdog(uv_timer_t *timer)
{
    notify("WATCHDOG=1");
}

static void start_feeding(struct loop_job *job)
{
    static uv_timer_t timer;
    const char *limit_us = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    if (!limit_us || (pid && strtol(pid, NULL, 10) != getpid()))
        return;
    uv_timer_init(loop_uv(), &timer);
    uv_timer_start(&timer, feed_watchdog, 0, strtoull(limit_us, NULL, 10) / 1000 / 3 + 1);
}

void daemon_ready(void)
{
    static struct loop_job job = {.run = start_feeding};
    if (pid_path) {
        fputc('\0', stderr);
        silence(STDERR_FILENO);
    }
    notify("READY=1");
    loop_post(&job);
}

void daemon_stopping(void)
{
    notify("STOPPING=1");
}
