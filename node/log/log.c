#include "node/log/log.h"

#include "node/base/clock.h"
#include "node/config/config.h"
#include "node/log/file.h"
#include "node/log/output.h"
#include "node/log/queue.h"
#include "node/service/names.h"
#include "node/service/service.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define WRITE_BYTES (64 << 10)

static _Atomic bool queueing;
static _Atomic int lowest_level = LOG_LEVEL_INFO;
static _Atomic uint32_t user_logger;

/* The log's thread's, once that runs. */
static struct log_file file = {.descriptor = STDERR_FILENO};
static struct log_formatter formatter;
static struct buffer formatted;

/* ---- On the log's thread */

static void write_formatted(void)
{
    if (formatted.size > 0)
        log_file_write(&file, formatted.bytes, formatted.size);
    formatted.size = 0;
    if (formatted.capacity > (size_t)4 * WRITE_BYTES)
        buffer_free(&formatted);
}

static void format_line(const struct log_line *line)
{
    size_t earlier = formatted.size;
    log_format(&formatter, line, &formatted);
    if (earlier > 0 && !log_file_has_room(&file, formatted.size)) {
        log_file_write(&file, formatted.bytes, earlier);
        buffer_consume(&formatted, earlier);
    }
    if (formatted.size >= WRITE_BYTES || !log_file_has_room(&file, formatted.size))
        write_formatted();
}

static enum send_result send_to_logger(struct service *from, uint32_t source, int type,
                                       const char *text, size_t size)
{
    struct message *message = message_stamp(message_copy(text, size), source, type, 0);
    return route_send(from, user_logger, message);
}

/* The runtime may log under a lock that sending takes, so its lines are sent from this thread. A
 * logger's own failures go to stderr, or each would cause the next. */
static void forward_line(const struct log_line *line)
{
    bool about_logger = (line->handle & HANDLE_COUNTER_MASK) == (user_logger & HANDLE_COUNTER_MASK);
    if ((about_logger && line->level >= LOG_LEVEL_WARNING) ||
        send_to_logger(NULL, line->handle, PTYPE_TEXT, line->text, line->text_size) > SEND_CROWDED)
        format_line(line);
}

static void reopen(void)
{
    struct error err;
    if (user_logger)
        send_to_logger(NULL, 0, PTYPE_SYSTEM, "", 0);
    else if (file.path && log_file_open(&file, &err) < 0)
        log_error(NULL, "%s", err.text);
}

static const struct log_sink file_sink = {format_line, write_formatted, reopen};
static const struct log_sink service_sink = {forward_line, write_formatted, reopen};

/* ---- Choosing the output */

void log_begin_queueing(void)
{
    lowest_level = MAX_OF(log_level_named(config_text("logger_level")), LOG_LEVEL_DEBUG);
    formatter.json = strcmp(config_text("logger_format"), "json") == 0;
    queueing = true;
}

int log_to_file(struct error *err)
{
    file.path = config_text("logger");
    file.rotate_bytes = config_bytes("logger_rotate");
    file.keep = (int)config_integer("logger_keep");
    int result = 0;
    if (!file.path)
        file.descriptor = STDOUT_FILENO;
    else if ((result = log_file_open(&file, err)) < 0)
        file.path = NULL;
    log_queue_start(&file_sink);
    return result;
}

void log_to_service(uint32_t handle)
{
    user_logger = handle;
    log_queue_start(&service_sink);
}

void log_to_stderr(void)
{
    log_queue_start(&file_sink);
}

/* ---- Adding lines */

static struct log_line make_line(const struct service *about, enum log_level level,
                                 const char *text, size_t size)
{
    const char *name = about && about->name ? about->name : "-";
    struct log_line line = {
        .name = name,
        .name_size = (uint32_t)strlen(name),
        .text = text,
        .text_size = (uint32_t)MIN_OF(size, UINT32_MAX),
        .handle = about ? service_handle(about) : 0,
        .node = (uint8_t)handle_this_node(),
        .level = (uint8_t)level,
    };
    clock_gettime(CLOCK_REALTIME, &line.time);
    return line;
}

static bool add_line(const struct log_line *line, struct service *from, const void *kind)
{
    if (LIKELY(queueing))
        return log_queue_add(line, from, kind);
    struct buffer text = {0};
    log_format(&(struct log_formatter){0}, line, &text);
    fwrite(text.bytes, 1, text.size, stderr);
    buffer_free(&text);
    return false;
}

bool log_is_wanted(enum log_level level)
{
    return (int)level >= lowest_level;
}

bool log_text(struct service *from, enum log_level level, const char *text, size_t size)
{
    if (!log_is_wanted(level))
        return false;
    if (user_logger && from && size <= route_max_message()) {
        enum send_result result =
            send_to_logger(from, service_handle(from), PTYPE_TEXT, text, size);
        if (result <= SEND_CROWDED)
            return result == SEND_CROWDED;
    }
    struct log_line line = make_line(from, level, text, size);
    return add_line(&line, from, NULL);
}

void log_relay(struct service *logger, uint32_t source, const char *text, size_t size)
{
    if (!log_is_wanted(LOG_LEVEL_INFO))
        return;
    struct service *sender = handle_is_local(source) ? handle_pin(source) : NULL;
    struct log_line line = make_line(sender, LOG_LEVEL_INFO, text, size);
    line.handle = source;
    add_line(&line, logger, NULL);
    if (sender)
        handle_unpin();
}

__attribute__((format(printf, 3, 0))) static void
add_formatted(const struct service *about, enum log_level level, const char *format, va_list values)
{
    char *text;
    int size = log_is_wanted(level) ? vasprintf(&text, format, values) : -1;
    if (size < 0)
        return;
    struct log_line line = make_line(about, level, text, (size_t)size);
    add_line(&line, NULL, level == LOG_LEVEL_WARNING ? format : NULL);
    free(text);
}

#define DEFINE_LOG_FUNCTION(name, level)                                                           \
    void name(const struct service *about, const char *format, ...)                                \
    {                                                                                              \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        add_formatted(about, level, format, values);                                               \
        va_end(values);                                                                            \
    }

DEFINE_LOG_FUNCTION(log_debug, LOG_LEVEL_DEBUG)
DEFINE_LOG_FUNCTION(log_info, LOG_LEVEL_INFO)
DEFINE_LOG_FUNCTION(log_warning, LOG_LEVEL_WARNING)
DEFINE_LOG_FUNCTION(log_error, LOG_LEVEL_ERROR)

void log_formatted(enum log_level level, const void *kind, const char *text)
{
    if (!log_is_wanted(level))
        return;
    struct log_line line = make_line(NULL, level, text, strlen(text));
    add_line(&line, NULL, level == LOG_LEVEL_WARNING ? kind : NULL);
}

void log_reopen(void)
{
    log_queue_reopen();
}

/* ---- Flushing */

/* Freed by nobody when the deadline comes first, since the process is then about to end. */
struct marker {
    struct errand errand;
    _Atomic bool reached;
};

static void reach_marker(struct errand *errand, struct service *service)
{
    CONTAINER_OF(errand, struct marker, errand)->reached = true;
}

/* Waits for ".logger" to handle what it has been sent. */
static void await_logger(uint64_t deadline_ns)
{
    uint32_t logger = user_logger ? user_logger : names_find(".logger", strlen(".logger"));
    const struct service *current = service_current();
    if (!logger || (current && service_handle(current) == logger))
        return;
    struct marker *marker = must_zalloc(sizeof *marker);
    marker->errand.run = reach_marker;
    if (!service_post(logger, &marker->errand))
        marker->reached = true;
    while (!marker->reached && clock_now_ns() < deadline_ns)
        usleep(100);
    if (marker->reached)
        free(marker);
}

void log_flush(uint64_t deadline_ns)
{
    log_queue_sum_up_repeats();
    log_queue_drain(deadline_ns);
    await_logger(deadline_ns);
    log_queue_drain(deadline_ns);
}
