/* From a new connection to its place in a session:
 *
 *     dialler                          acceptor
 *     preamble, Noise message 1   ->
 *                                 <-   preamble, Noise message 2 with HELLO
 *     HELLO, JOIN                 ->
 *                                 <-   ANSWER
 *
 * Message 1 can be replayed, so the acceptor changes nothing until JOIN has been opened. */
#include "harbor/link/state.h"

#include <sodium.h>
#include <stdio.h>

#define MAGIC_BYTES 4

enum preamble_status {
    PREAMBLE_OK,
    PREAMBLE_WRONG_SECRET,
};

static const uint8_t preamble[PREAMBLE_BYTES] = {'S', 'K', 'Y', 'H', LINK_VERSION, PREAMBLE_OK};

static struct link_host *host_of(const struct link_connection *connection)
{
    return connection->group->hub->host;
}

static void refuse_malformed(struct link_connection *connection)
{
    connection_refuse(connection, STRANGER_GARBAGE, "its handshake is malformed");
}

static void refuse_secret(struct link_connection *connection)
{
    struct link_host *host = host_of(connection);
    connection_refuse(connection, STRANGER_SECRET,
                      "it has a different secret; give every node the one in %s",
                      host->secrets(host)->origin);
}

static void start_noise(struct link_connection *connection, const uint8_t *secret)
{
    uint8_t ephemeral[NOISE_KEY_BYTES];
    host_of(connection)->random(host_of(connection), ephemeral, sizeof ephemeral);
    noise_start(&connection->handshake, connection->dialled, preamble, sizeof preamble, secret,
                ephemeral);
    sodium_memzero(ephemeral, sizeof ephemeral);
}

/* Writes the preamble and this side's Noise message. */
static bool send_opening(struct link_connection *connection, const void *payload, size_t size)
{
    uint8_t opening[PREAMBLE_BYTES + LENGTH_BYTES + HANDSHAKE_MESSAGE_MAX];
    uint8_t *length = opening + PREAMBLE_BYTES;
    size_t message_size = size + NOISE_HANDSHAKE_BYTES;
    memcpy(opening, preamble, PREAMBLE_BYTES);
    length[0] = (uint8_t)(message_size >> 8);
    length[1] = (uint8_t)message_size;
    if (!noise_write(&connection->handshake, payload, size, length + LENGTH_BYTES))
        return false;
    connection_write(connection, opening, PREAMBLE_BYTES + LENGTH_BYTES + message_size);
    return true;
}

static void write_hello(struct link_connection *connection, struct buffer *text)
{
    const struct link_group *group = connection->group;
    connection->introductions = group->introductions;
    const struct link_host *host = group->hub->host;
    struct hello hello = {
        .purpose = {group->purpose, strlen(group->purpose)},
        .identity = {group->node, host->incarnation, group->hello_data.bytes,
                     group->hello_data.size, host->timeout_ns / NS_PER_MS},
    };
    frame_write(text, &(struct frame){.kind = FRAME_HELLO, .hello = hello});
}

static bool read_frame(struct reader *reader, enum frame_kind kind, struct frame *frame)
{
    return frame_read(reader, frame) && frame->kind == kind;
}

/* A hello as the owner is shown it, with a terminator after its data. */
struct greeting {
    struct hello hello;
    char data[LINK_HELLO_DATA_MAX + 1];
};

/* False means that the connection has been refused. */
static bool read_greeting(struct link_connection *connection, struct reader *reader,
                          struct greeting *greeting)
{
    struct frame frame;
    if (!read_frame(reader, FRAME_HELLO, &frame)) {
        refuse_malformed(connection);
        return false;
    }
    const char *purpose = connection->group->purpose;
    if (frame.hello.purpose.size != strlen(purpose) ||
        memcmp(frame.hello.purpose.bytes, purpose, strlen(purpose)) != 0) {
        char other[CAUSE_CAPACITY];
        copy_cause(other, frame.hello.purpose);
        connection_refuse(connection, STRANGER_GARBAGE, "it is a %s port, not a %s port", other,
                          purpose);
        return false;
    }
    greeting->hello = frame.hello;
    memcpy(greeting->data, frame.hello.identity.data, frame.hello.identity.size);
    greeting->data[frame.hello.identity.size] = '\0';
    greeting->hello.identity.data = greeting->data;
    return true;
}

static struct standing standing_of(const struct link *link)
{
    return (struct standing){link->epoch, link->peer_epoch, link->generation, link->received};
}

/* ---- The dialler */

void handshake_open(struct link_connection *connection)
{
    const struct link_secrets *secrets = host_of(connection)->secrets(host_of(connection));
    start_noise(connection, secrets->keys[connection->link->secret_index % secrets->count]);
    send_opening(connection, "", 0);
}

/* Binds a link to the node that its dial has reached. False means that the dial is over. */
static bool bind_dialled(struct link_connection *connection, const struct hello *peer)
{
    struct link *link = connection->link;
    struct link_group *group = link->group;
    struct error err;
    int result = 0;
    if (group->events->approve)
        result = group->events->approve(group->context, link, &peer->identity, &err);
    if (connection->closed)
        return false;
    if (result == 0 && peer->identity.incarnation == link->host->incarnation)
        result = fail(&err, "that is this node's own address");
    if (result != 0) {
        dial_failed(connection, LINK_REJECTED, err.text);
        return false;
    }
    struct link *other = map_get(&group->bound, peer->identity.incarnation);
    if (other && link_is_up(other)) {
        session_share(link, other);
        return false;
    }
    if (other && dial_has_reached(other, PHASE_JOIN)) {
        dial_later(link);
        return false;
    }
    if (other)
        session_unbind(other);
    session_bind(link, peer);
    return true;
}

static void on_second_message(struct link_connection *connection, uint8_t *bytes, size_t size)
{
    struct link *link = connection->link;
    if (size < NOISE_HANDSHAKE_BYTES ||
        !noise_read(&connection->handshake, bytes, size, bytes + NOISE_KEY_BYTES)) {
        connection_refuse(connection, STRANGER_FORGERY,
                          "it could not prove that it has the secret");
        return;
    }
    noise_split(&connection->handshake, &connection->sending, &connection->receiving);
    struct reader reader = reader_of(bytes + NOISE_KEY_BYTES, size - NOISE_HANDSHAKE_BYTES);
    struct greeting peer;
    if (!read_greeting(connection, &reader, &peer))
        return;
    dial_cancel_attempts(link, connection);
    if (link->epoch != 0 && link->peer.incarnation != peer.hello.identity.incarnation) {
        if (link_is_up(link)) {
            session_end(link, "it has restarted", NULL);
            return;
        }
        session_unbind(link);
    }
    if (link->epoch == 0 && !bind_dialled(connection, &peer.hello))
        return;
    struct buffer text = {0};
    write_hello(connection, &text);
    frame_write(&text, &(struct frame){.kind = FRAME_JOIN, .standing = standing_of(link)});
    connection_send(connection, &text);
    connection->phase = PHASE_JOIN;
    connection->deadline_ns =
        MAX_OF(connection->deadline_ns, hub_now(link->group->hub) + HANDSHAKE_STEP_NS);
}

static void on_answer(struct link_connection *connection, struct reader *reader)
{
    struct link *link = connection->link;
    struct frame answer;
    char cause[CAUSE_CAPACITY];
    if (!read_frame(reader, FRAME_ANSWER, &answer)) {
        refuse_malformed(connection);
        return;
    }
    switch ((enum verdict)answer.verdict) {
    case VERDICT_WELCOME:
        if (answer.standing.epoch == 0 ||
            (link_is_up(link) && answer.standing.epoch != link->peer_epoch))
            refuse_malformed(connection);
        else
            session_attach(link, connection, &answer.standing);
        break;
    case VERDICT_BUSY:
        dial_later(link);
        break;
    case VERDICT_RESET:
        session_end(link, "it has declared this node down", NULL);
        break;
    case VERDICT_REJECTED:
        copy_cause(cause, answer.bytes);
        dial_failed(connection, LINK_REJECTED, cause);
        break;
    }
}

/* ---- The acceptor */

static void send_preamble(struct link_connection *connection, enum preamble_status status)
{
    uint8_t bytes[PREAMBLE_BYTES];
    memcpy(bytes, preamble, sizeof bytes);
    bytes[PREAMBLE_BYTES - 1] = (uint8_t)status;
    connection_write(connection, bytes, sizeof bytes);
}

static void on_first_message(struct link_connection *connection, const uint8_t *bytes, size_t size)
{
    if (size != NOISE_HANDSHAKE_BYTES) {
        refuse_malformed(connection);
        return;
    }
    const struct link_secrets *secrets = host_of(connection)->secrets(host_of(connection));
    bool known = false;
    for (unsigned i = 0; i < secrets->count && !known; i++) {
        uint8_t nothing[1];
        start_noise(connection, secrets->keys[i]);
        known = noise_read(&connection->handshake, bytes, size, nothing);
    }
    if (!known) {
        send_preamble(connection, PREAMBLE_WRONG_SECRET);
        refuse_secret(connection);
        return;
    }
    struct buffer hello = {0};
    write_hello(connection, &hello);
    bool sent = send_opening(connection, hello.bytes, hello.size);
    buffer_free(&hello);
    if (!sent) {
        refuse_malformed(connection);
        return;
    }
    noise_split(&connection->handshake, &connection->sending, &connection->receiving);
    connection->phase = PHASE_JOIN;
}

/* What a JOIN means for `link`, the one that is bound to its sender, if any. */
static enum verdict judge(const struct link *link, const struct standing *join)
{
    if (link && join->epoch < link->peer_epoch)
        return VERDICT_BUSY;
    if (join->peer_epoch != 0 && (!link || join->peer_epoch != link->epoch))
        return VERDICT_RESET;
    if (!link)
        return VERDICT_WELCOME;
    /* When both sides dial at once, the lower incarnation's dial wins. */
    if (dial_has_reached(link, PHASE_JOIN) && link->host->incarnation < link->peer.incarnation)
        return VERDICT_BUSY;
    /* The loser's JOIN may still arrive after the winner's connection has taken over. */
    if (link->connection && link->connection->confirmed && join->generation < link->generation)
        return VERDICT_BUSY;
    return VERDICT_WELCOME;
}

/* Asks the owner for the link of a node that has none, and binds it. */
static struct link *bind_accepted(struct link_group *group, const struct hello *peer,
                                  struct error *err)
{
    fail(err, "it takes no %s connections", group->purpose);
    if (!group->events->accept)
        return NULL;
    struct link *link = group->events->accept(group->context, &peer->identity, err);
    if (link && link_is_up(link))
        session_end(link, "it has restarted", NULL);
    if (!link || link->closed)
        return NULL;
    dial_cancel_attempts(link, NULL);
    session_unbind(link);
    session_bind(link, peer);
    return link;
}

static void on_join(struct link_connection *connection, struct reader *reader)
{
    struct link_group *group = connection->group;
    struct greeting peer;
    struct frame join;
    if (!read_greeting(connection, reader, &peer))
        return;
    if (!read_frame(reader, FRAME_JOIN, &join)) {
        refuse_malformed(connection);
        return;
    }
    struct link *link = map_get(&group->bound, peer.hello.identity.incarnation);
    if (link && link_is_up(link) && join.standing.epoch > link->peer_epoch) {
        session_end(link, "it has declared this node down", NULL);
        link = NULL;
    }
    struct error err;
    struct frame answer = {.kind = FRAME_ANSWER, .verdict = judge(link, &join.standing)};
    if (answer.verdict != VERDICT_WELCOME) {
        link = NULL;
    } else if (link || (link = bind_accepted(group, &peer.hello, &err))) {
        join.standing.generation = MAX_OF(join.standing.generation, link->generation) + 1;
        answer.standing = (struct standing){link->epoch, join.standing.epoch,
                                            join.standing.generation, link->received};
    } else {
        answer.verdict = VERDICT_REJECTED;
        answer.bytes = (struct slice){err.text, strlen(err.text)};
    }
    struct buffer text = {0};
    frame_write(&text, &answer);
    connection_send(connection, &text);
    if (link)
        session_attach(link, connection, &join.standing);
    else
        connection_close(connection);
}

/* ---- Both */

static const char *guess_protocol(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *start, *verdict;
    } known[] = {
        {"GET ", "it speaks HTTP"}, {"POST", "it speaks HTTP"}, {"HEAD", "it speaks HTTP"},
        {"PUT ", "it speaks HTTP"}, {"HTTP", "it speaks HTTP"}, {"\x16\x03", "it speaks TLS"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (size >= strlen(known[i].start) &&
            memcmp(bytes, known[i].start, strlen(known[i].start)) == 0)
            return known[i].verdict;
    return "its first bytes are unknown";
}

void handshake_preamble(struct link_connection *connection, const uint8_t *bytes, size_t size)
{
    if (connection->group->hub->stopped) {
        link_connection_lost(connection, LINK_UNREACHABLE, "this node is stopping");
    } else if (memcmp(bytes, preamble, MIN_OF(size, MAGIC_BYTES)) != 0) {
        connection_refuse(connection, STRANGER_GARBAGE, "it is not a skyharbor node (%s)",
                          guess_protocol(bytes, size));
    } else if (size < PREAMBLE_BYTES) {
        return;
    } else if (bytes[MAGIC_BYTES] != LINK_VERSION) {
        if (!connection->dialled)
            send_preamble(connection, PREAMBLE_OK);
        connection_refuse(connection, STRANGER_VERSION,
                          "it speaks protocol version %u, and this node version %u",
                          bytes[MAGIC_BYTES], LINK_VERSION);
    } else if (connection->dialled && bytes[MAGIC_BYTES + 1] == PREAMBLE_WRONG_SECRET) {
        connection->link->secret_index++;
        refuse_secret(connection);
    } else if (bytes[MAGIC_BYTES + 1] != PREAMBLE_OK) {
        refuse_malformed(connection);
    } else {
        connection->phase = PHASE_NOISE;
    }
}

void handshake_message(struct link_connection *connection, uint8_t *bytes, size_t size)
{
    if (connection->phase == PHASE_NOISE) {
        if (connection->dialled)
            on_second_message(connection, bytes, size);
        else
            on_first_message(connection, bytes, size);
        return;
    }
    if (size < NOISE_TAG_BYTES ||
        !noise_open(&connection->receiving, bytes, size - NOISE_TAG_BYTES)) {
        connection_refuse(connection, STRANGER_FORGERY, "its handshake was replayed or altered");
        return;
    }
    struct reader reader = reader_of(bytes, size - NOISE_TAG_BYTES);
    if (connection->dialled)
        on_answer(connection, &reader);
    else
        on_join(connection, &reader);
}
