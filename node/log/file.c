#include "node/log/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int log_file_open(struct log_file *file, struct error *err)
{
    int descriptor = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail(err, "cannot open the log file %s: %s", file->path, strerror(errno));
    if (file->is_open)
        close(file->descriptor);
    struct stat facts;
    file->is_regular = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    file->size = file->is_regular ? (size_t)facts.st_size : 0;
    file->descriptor = descriptor;
    file->is_open = true;
    return 0;
}

bool log_file_has_room(const struct log_file *file, size_t size)
{
    return !file->rotate_bytes || !file->is_regular || file->size + size <= file->rotate_bytes;
}

/* Renames PATH.`number`, or PATH for 0, to the next number. */
static int age(const struct log_file *file, int number)
{
    char *from = number ? must_format("%s.%d", file->path, number) : must_strdup(file->path);
    char *to = must_format("%s.%d", file->path, number + 1);
    int result = rename(from, to) == 0 || errno == ENOENT ? 0 : errno;
    free(from);
    free(to);
    return result;
}

static void rotate(struct log_file *file)
{
    struct error err;
    int cause = 0;
    for (int number = file->keep - 1; number >= 0 && cause == 0; number--)
        cause = age(file, number);
    if (cause != 0)
        fail(&err, "cannot rotate the log file %s: %s", file->path, strerror(cause));
    if (cause != 0 || log_file_open(file, &err) < 0) {
        fprintf(stderr, "skyharbor: %s\n", err.text);
        file->size = 0; /* so that the next try is a whole file's size away */
    }
}

/* Returns the number of bytes written, which is less than `size` only with errno set. */
static size_t write_all(int descriptor, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(descriptor, bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

void log_file_write(struct log_file *file, const char *bytes, size_t size)
{
    if (file->size > 0 && !log_file_has_room(file, size))
        rotate(file);
    size_t done = write_all(file->descriptor, bytes, size);
    file->size += done;
    if (done < size && !file->failing)
        fprintf(stderr, "skyharbor: cannot write the log to %s: %s; it goes on here\n",
                file->path ? file->path : "stdout", strerror(errno));
    file->failing = done < size;
    if (file->failing) {
        const char *line_end = memrchr(bytes, '\n', done);
        size_t whole = line_end ? (size_t)(line_end + 1 - bytes) : 0;
        write_all(STDERR_FILENO, bytes + whole, size - whole);
    }
}
