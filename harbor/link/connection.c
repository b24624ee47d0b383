/* One connection: cuts its bytes into messages, and keeps what strangers cost within bounds. */
#include "harbor/link/state.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#define GUESTS_MAX 256
#define STRANGER_QUIET_NS (60 * NS_PER_S)

static struct link_connection *oldest_guest(struct link_hub *hub)
{
    return CONTAINER_OF(hub->guests.next, struct link_connection, in_queue);
}

static struct link_connection *new_connection(struct link_group *group, const char *address)
{
    struct link_connection *connection = must_zalloc(sizeof *connection);
    connection->group = group;
    connection->deadline_ns = NEVER;
    list_init(&connection->in_queue);
    snprintf(connection->address, sizeof connection->address, "%s", address);
    return connection;
}

static void free_connection(struct link_connection *connection)
{
    buffer_free(&connection->partial);
    sodium_memzero(connection, sizeof *connection);
    free(connection);
}

static void start_handshake(struct link_connection *connection)
{
    struct link_hub *hub = connection->group->hub;
    connection->phase = PHASE_PREAMBLE;
    /* A node that is down is more likely frozen than slow, and is soon dialled again. */
    bool is_down = connection->link && connection->link->state == LINK_DOWN;
    connection->deadline_ns =
        hub_now(hub) + MAX_OF(is_down ? 0 : hub->host->timeout_ns / 2, HANDSHAKE_STEP_NS);
}

void connection_stop_waiting(struct link_connection *connection)
{
    connection->deadline_ns = NEVER;
    if (list_is_empty(&connection->in_queue))
        return;
    list_remove(&connection->in_queue);
    connection->group->hub->guest_count -= !connection->dialled;
}

void connection_close(struct link_connection *connection)
{
    connection_stop_waiting(connection);
    connection->group->hub->host->close(connection->socket);
    connection->closed = true;
    if (!connection->busy)
        free_connection(connection);
}

static void log_stranger(struct link_connection *connection, enum stranger kind, const char *cause)
{
    struct link_hub *hub = connection->group->hub;
    uint64_t now_ns = hub_now(hub);
    if (now_ns < hub->strangers[kind].quiet_until_ns) {
        hub->strangers[kind].unlogged++;
        return;
    }
    char more[64] = "";
    if (hub->strangers[kind].unlogged > 0)
        snprintf(more, sizeof more, " (and %" PRIu64 " like it before)",
                 hub->strangers[kind].unlogged);
    hub->strangers[kind].quiet_until_ns = now_ns + STRANGER_QUIET_NS;
    hub->strangers[kind].unlogged = 0;
    hub_log(hub, LOG_LEVEL_WARNING, "refused a %s connection from %s: %s%s",
            connection->group->purpose, connection->address, cause, more);
}

void connection_refuse(struct link_connection *connection, enum stranger kind, const char *format,
                       ...)
{
    char cause[CAUSE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (connection->phase == PHASE_RECORDS || !connection->dialled)
        log_stranger(connection, kind, cause);
    link_connection_lost(connection, LINK_STRANGER, cause);
}

void link_connection_lost(struct link_connection *connection, enum link_refusal why,
                          const char *cause)
{
    struct link *link = connection->link;
    if (!link) {
        connection_close(connection);
    } else if (connection != link->connection) {
        dial_failed(connection, why, cause);
    } else {
        session_detach(link);
        dial_soon(link);
    }
}

uint64_t connection_expire_guests(struct link_hub *hub, uint64_t now_ns)
{
    LIST_EACH (item, &hub->guests) {
        struct link_connection *guest = CONTAINER_OF(item, struct link_connection, in_queue);
        if (guest->deadline_ns > now_ns)
            return guest->deadline_ns;
        if (hub->stopped)
            connection_close(guest);
        else
            connection_refuse(guest, STRANGER_IDLE, "it did not finish the handshake in time");
    }
    return NEVER;
}

struct link_connection *link_connection_accepted(struct link_group *group,
                                                 struct link_socket *socket, const char *from)
{
    struct link_hub *hub = group->hub;
    /* The oldest makes room, because a real peer is through in a moment. */
    if (hub->guest_count == GUESTS_MAX)
        connection_refuse(oldest_guest(hub), STRANGER_IDLE,
                          "it did not finish the handshake before %d others came", GUESTS_MAX);
    struct link_connection *connection = new_connection(group, from);
    connection->socket = socket;
    list_append(&hub->guests, &connection->in_queue);
    hub->guest_count++;
    start_handshake(connection);
    hub_schedule(hub, connection->deadline_ns);
    return connection;
}

void connection_dial(struct link *link, const char *address)
{
    struct link_connection *connection = new_connection(link->group, address);
    connection->link = link;
    connection->dialled = true;
    list_append(&link->attempts, &connection->in_queue);
    connection->socket = link->host->dial(link->host, connection, address);
}

void link_connection_opened(struct link_connection *connection)
{
    start_handshake(connection);
    link_schedule(connection->link, connection->deadline_ns);
    handshake_open(connection);
}

size_t connection_seal(struct link_connection *connection, uint8_t *record, size_t text_size)
{
    size_t size = text_size + NOISE_TAG_BYTES;
    assert(size <= NOISE_MESSAGE_MAX);
    record[0] = (uint8_t)(size >> 8);
    record[1] = (uint8_t)size;
    noise_seal(&connection->sending, record + LENGTH_BYTES, text_size);
    return LENGTH_BYTES + size;
}

void connection_write(struct link_connection *connection, const void *bytes, size_t size)
{
    if (!connection->group->hub->host->write(connection->socket, bytes, size))
        connection->blocked = true;
}

void connection_send(struct link_connection *connection, struct buffer *text)
{
    uint8_t record[LENGTH_BYTES + HANDSHAKE_MESSAGE_MAX];
    assert(text->size + NOISE_TAG_BYTES <= HANDSHAKE_MESSAGE_MAX);
    memcpy(record + LENGTH_BYTES, text->bytes, text->size);
    connection_write(connection, record, connection_seal(connection, record, text->size));
    buffer_free(text);
}

void link_connection_idle(struct link_connection *connection)
{
    if (connection->phase != PHASE_RECORDS || connection->receiving.is_prepared)
        return;
    noise_prepare(&connection->receiving);
    if (pthread_mutex_trylock(&connection->link->write_lock) == 0) {
        noise_prepare(&connection->sending);
        pthread_mutex_unlock(&connection->link->write_lock);
    }
}

void link_connection_drained(struct link_connection *connection)
{
    if (connection->phase != PHASE_RECORDS) {
        connection->blocked = false;
        return;
    }
    struct link *link = connection->link;
    pthread_mutex_lock(&link->write_lock);
    connection->blocked = false;
    pthread_mutex_unlock(&link->write_lock);
    write_now(link);
}

/* The size of what begins with these bytes, as far as they show it. */
static size_t unit_size(const struct link_connection *connection, const uint8_t *bytes, size_t size)
{
    if (connection->phase == PHASE_PREAMBLE)
        return PREAMBLE_BYTES;
    if (size < LENGTH_BYTES)
        return LENGTH_BYTES;
    return LENGTH_BYTES + ((size_t)bytes[0] << 8 | bytes[1]);
}

static void handle_unit(struct link_connection *connection, uint8_t *bytes, size_t size)
{
    if (connection->phase == PHASE_PREAMBLE) {
        handshake_preamble(connection, bytes, size);
        return;
    }
    bytes += LENGTH_BYTES;
    size -= LENGTH_BYTES;
    if (connection->phase != PHASE_RECORDS) {
        handshake_message(connection, bytes, size);
    } else if (size >= NOISE_TAG_BYTES &&
               noise_open(&connection->receiving, bytes, size - NOISE_TAG_BYTES)) {
        connection->confirmed = true;
        receive_record(connection->link, bytes, size - NOISE_TAG_BYTES);
    } else {
        connection_refuse(connection, STRANGER_FORGERY, "a record was altered on its way");
    }
}

/* Adds to the unit that an earlier read left unfinished, and returns the bytes used. */
static size_t continue_unit(struct link_connection *connection, const uint8_t *bytes, size_t size)
{
    struct buffer *partial = &connection->partial;
    size_t missing =
        unit_size(connection, (uint8_t *)partial->bytes, partial->size) - partial->size;
    if (connection->phase != PHASE_RECORDS && missing > HANDSHAKE_MESSAGE_MAX) {
        connection_refuse(connection, STRANGER_GARBAGE, "its handshake is malformed");
        return size;
    }
    size_t used = MIN_OF(missing, size);
    buffer_reserve(partial, missing);
    buffer_append(partial, bytes, used);
    uint8_t *unit = (uint8_t *)partial->bytes;
    if (partial->size == unit_size(connection, unit, partial->size)) {
        handle_unit(connection, unit, partial->size);
        buffer_free(partial);
    } else if (connection->phase == PHASE_PREAMBLE) {
        handshake_preamble(connection, unit, partial->size);
    }
    return used;
}

void link_connection_read(struct link_connection *connection, uint8_t *bytes, size_t size)
{
    connection->busy = true;
    if (connection->phase == PHASE_RECORDS)
        connection->link->heard_ns = hub_now(connection->group->hub);
    while (size > 0 && !connection->closed) {
        size_t used = unit_size(connection, bytes, size);
        if (connection->partial.size == 0 && used <= size)
            handle_unit(connection, bytes, used);
        else
            used = continue_unit(connection, bytes, size);
        bytes += used;
        size -= used;
    }
    connection->busy = false;
    if (connection->closed)
        free_connection(connection);
}
