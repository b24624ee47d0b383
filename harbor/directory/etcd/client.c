#include "harbor/directory/etcd/client.h"

#include "node/base/clock.h"
#include "node/node.h"
#include "node/sched/loop.h"

#define RETRY_MS 100
#define RETRY_AFTER_REFUSAL_MS 1000
#define LATENCY_MARGIN 3
#define MAX_PATIENCE_FACTOR 8
#define KEEPALIVE_S 10L
#define SLOWEST_BYTES_PER_MS 1000
#define MAX_REPLY_BYTES ((size_t)256 << 20)

enum verdict {
    VERDICT_ANSWER,
    VERDICT_TRY_ELSEWHERE,
    VERDICT_LOG_IN,
    VERDICT_REFUSAL,
};

/* etcd's codes are too coarse, and its HTTP statuses vary by version. Its own client also tells
 * errors apart by their text. */
static const struct known_error {
    const char *text;
    enum verdict verdict;
    enum etcd_outcome outcome;
} known_errors[] = {
    {"requested lease not found", VERDICT_ANSWER, ETCD_NO_LEASE},
    {"lease already exists", VERDICT_ANSWER, ETCD_LEASE_EXISTS},
    {"required revision", VERDICT_ANSWER, ETCD_NO_REVISION},
    {"vs. 4194304", VERDICT_ANSWER, ETCD_REPLY_TOO_LARGE},
    {"authentication is not enabled", VERDICT_ANSWER, ETCD_OK},
    {"invalid auth token", VERDICT_LOG_IN},
    {"user name is empty", VERDICT_LOG_IN},
    {"auth store is old", VERDICT_LOG_IN},
    {"revision in header is old", VERDICT_LOG_IN},
    {"authentication failed", VERDICT_REFUSAL},
    {"permission denied", VERDICT_REFUSAL, ETCD_FORBIDDEN},
    {"CommonName", VERDICT_REFUSAL},
    {"database space exceeded", VERDICT_REFUSAL},
    {"request is too large", VERDICT_REFUSAL},
    {"too many operations", VERDICT_REFUSAL},
    {"Not Found", VERDICT_REFUSAL},
    {"page not found", VERDICT_REFUSAL},
    {"alert bad certificate", VERDICT_REFUSAL},
    {"alert certificate", VERDICT_REFUSAL},
    {"alert unknown ca", VERDICT_REFUSAL},
    {"wrong version number", VERDICT_REFUSAL},
    {"HTTP request to an HTTPS server", VERDICT_REFUSAL},
};

static struct known_error recognize(const char *message)
{
    for (size_t i = 0; i < COUNT_OF(known_errors); i++)
        if (strstr(message, known_errors[i].text))
            return known_errors[i];
    return (struct known_error){.verdict = VERDICT_TRY_ELSEWHERE};
}

static void attempt(struct etcd_call *call);

static const char *member_of(const struct etcd_client *client, uint64_t turn)
{
    const struct etcd_location *location = &client->settings->location;
    return location->members[turn % location->member_count];
}

static void end_attempt(struct etcd_call *call)
{
    transfer_close(&call->transfer);
    curl_slist_free_all(call->headers);
    call->headers = NULL;
    call->scanned = 0;
    list_remove(&call->link);
}

void etcd_cancel(struct etcd_call *call)
{
    if (!etcd_is_busy(call))
        return;
    end_attempt(call);
    free(call->body);
    call->body = NULL;
    call->client = NULL;
}

static void retry_waiting(uv_timer_t *timer)
{
    struct etcd_client *client = CONTAINER_OF(timer, struct etcd_client, retry);
    /* Those that have to log in first go back on the list. */
    size_t count = 0;
    LIST_EACH (link, &client->waiting)
        count++;
    while (count-- > 0)
        attempt(CONTAINER_OF(list_shift(&client->waiting), struct etcd_call, link));
}

static void wait_for_retry(struct etcd_call *call)
{
    struct etcd_client *client = call->client;
    end_attempt(call);
    list_append(&client->waiting, &call->link);
    size_t members = client->settings->location.member_count;
    uint64_t delay_ms = client->refusals >= members   ? RETRY_AFTER_REFUSAL_MS
                        : client->failures >= members ? RETRY_MS
                                                      : 1;
    if (!uv_is_active((uv_handle_t *)&client->retry))
        uv_timer_start(&client->retry, retry_waiting, delay_ms, 0);
}

/* Requests that are still running on the member stay there, since each has a deadline. */
static void leave_member(struct etcd_client *client, bool is_refusal, const char *cause)
{
    size_t members = client->settings->location.member_count;
    struct error trouble;
    fail(&trouble, "etcd at %s: %s", member_of(client, client->turn), cause);
    client->turn++;
    client->failures++;
    client->refusals = is_refusal ? client->refusals + 1 : 0;
    if (members > 1) {
        LIST_EACH (link, &client->streams)
            wait_for_retry(CONTAINER_OF(link, struct etcd_call, link));
    }
    if (client->failures > members || client->refusals >= members)
        client->out_of_reach(client, trouble.text, client->refusals >= members);
}

static void attempt_failed(struct etcd_call *call, enum verdict verdict, const char *cause)
{
    struct etcd_client *client = call->client;
    if (verdict == VERDICT_LOG_IN && !client->settings->user) {
        verdict = VERDICT_REFUSAL;
        cause = "it needs a login: set directory_user and directory_password";
    }
    if (verdict == VERDICT_LOG_IN && call->login == client->logins) {
        free(client->token_line);
        client->token_line = NULL;
    }
    /* The cause may lie in the attempt's buffers. */
    struct error copy;
    fail(&copy, "%s", cause);
    wait_for_retry(call);
    if (verdict != VERDICT_LOG_IN && call->turn == client->turn)
        leave_member(client, verdict == VERDICT_REFUSAL, copy.text);
}

void etcd_distrust(struct etcd_call *stream, const char *cause)
{
    enum verdict verdict = recognize(cause).verdict;
    /* A watch gives "permission denied" for a stale token too. Other requests find out which. */
    if (stream->transfer.easy)
        attempt_failed(stream, verdict == VERDICT_LOG_IN ? verdict : VERDICT_TRY_ELSEWHERE, cause);
}

static void note_answer(const struct etcd_call *call)
{
    struct etcd_client *client = call->client;
    uint64_t took_ms = (clock_now_ns() - call->sent_ns) / NS_PER_MS;
    client->latency_ms = MAX_OF(took_ms, client->latency_ms / 2);
    client->backlog_ms = MIN_OF(took_ms, client->latest_ms);
    client->latest_ms = took_ms;
    client->failures = client->refusals = 0;
}

/* NULL when `reply` is no error. The gateway's streams wrap theirs in an object. */
static const char *error_in(const json_t *reply)
{
    const json_t *wrapped = json_object_get(reply, "error");
    return json_string_value(json_object_get(json_is_object(wrapped) ? wrapped : reply, "message"));
}

/* One whole reply, or one line of a stream. */
static void take_reply(struct etcd_call *call, const char *text, size_t size)
{
    json_t *reply = json_loadb(text, size, 0, NULL);
    const json_t *result = json_object_get(reply, "result");
    const char *error = error_in(reply);
    struct error foreign;
    if (!error && !json_object_get(result ? result : reply, "header")) {
        const char *line_end = memchr(text, '\n', size);
        size_t shown = MIN_OF(line_end ? (size_t)(line_end - text) : size, 160);
        fail(&foreign, "HTTP %d, which is not from the v3 gateway: %.*s",
             transfer_status(&call->transfer), (int)shown, text);
        error = foreign.text;
    }
    struct known_error known = error ? recognize(error) : (struct known_error){0};
    if (known.verdict != VERDICT_ANSWER &&
        !(known.outcome == ETCD_FORBIDDEN && call->is_optional)) {
        attempt_failed(call, known.verdict, error);
    } else {
        /* A member opens a stream without asking the others, so that proves little. */
        if (!call->make_request) {
            note_answer(call);
            etcd_cancel(call);
        }
        call->answered(call, known.outcome, result ? result : reply);
    }
    json_decref(reply);
}

static void on_received(struct transfer *transfer)
{
    struct etcd_call *call = CONTAINER_OF(transfer, struct etcd_call, transfer);
    /* The callbacks may end this attempt, and its buffer with it. */
    struct buffer body = transfer->body;
    transfer->body = (struct buffer){0};
    uint64_t attempt_ns = call->sent_ns;
    size_t start = 0, scanned = call->scanned;
    for (char *end; (end = memchr(body.bytes + scanned, '\n', body.size - scanned));) {
        scanned = (size_t)(end - body.bytes) + 1;
        take_reply(call, body.bytes + start, scanned - start);
        start = scanned;
        if (!transfer->easy || call->sent_ns != attempt_ns) {
            buffer_free(&body);
            return;
        }
    }
    if (start == body.size)
        buffer_free(&body);
    else if (start > 0)
        buffer_consume(&body, start);
    call->scanned = body.size;
    transfer->body = body;
}

static void on_done(struct transfer *transfer, const char *failure)
{
    struct etcd_call *call = CONTAINER_OF(transfer, struct etcd_call, transfer);
    if (!failure && (!call->make_request || transfer->body.size > 0)) {
        take_reply(call, transfer->body.bytes ? transfer->body.bytes : "", transfer->body.size);
        if (!call->make_request || !transfer->easy)
            return;
    }
    CURLcode result = transfer->result;
    call->timeouts += result == CURLE_OPERATION_TIMEDOUT;
    bool refusal = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
                   result == CURLE_SSL_CACERT_BADFILE ||
                   (failure && recognize(failure).verdict == VERDICT_REFUSAL);
    attempt_failed(call, refusal ? VERDICT_REFUSAL : VERDICT_TRY_ELSEWHERE,
                   failure ? failure : "it ended the watch");
}

static void on_logged_in(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_client *client = CONTAINER_OF(call, struct etcd_client, login);
    const char *token = json_string_value(json_object_get(reply, "token"));
    /* There is none while etcd's authentication is off, and libcurl drops an empty header. */
    token = token ? token : "";
    client->token_line = must_format("Authorization: %.*s", (int)strcspn(token, "\r\n"), token);
    client->logins++;
    retry_waiting(&client->retry);
}

static void log_in(struct etcd_client *client)
{
    const struct etcd_settings *settings = client->settings;
    json_t *request = json_object();
    etcd_with(request, "name", json_string(settings->user));
    etcd_with(request, "password", json_string(settings->password));
    etcd_call(client, &client->login, "auth/authenticate", request, on_logged_in);
}

/* To give up on an etcd that is merely busy would add to its work. So the deadline follows the
 * answers that it has been giving, and doubles after every member has had its chance. */
static long deadline_ms(const struct etcd_call *call, size_t request_bytes)
{
    const struct etcd_client *client = call->client;
    size_t rounds = call->timeouts / client->settings->location.member_count;
    uint64_t usual_ms = MAX_OF(client->patience_ms, LATENCY_MARGIN * client->latency_ms);
    return (long)(MIN_OF(usual_ms << MIN_OF(rounds, 3), MAX_PATIENCE_FACTOR * client->patience_ms) +
                  (request_bytes + call->expected_bytes) / SLOWEST_BYTES_PER_MS);
}

static void set_headers(struct etcd_call *call)
{
    const char *lines[] = {
        "Content-Type: application/json",
        "Expect:",
        /* Without this, a member that has lost its leader goes quiet and reports nothing. */
        "Grpc-Metadata-Hasleader: true",
        call->client->token_line,
    };
    for (size_t i = 0; i < COUNT_OF(lines) && lines[i]; i++)
        call->headers = curl_slist_append(call->headers, lines[i]);
    curl_easy_setopt(call->transfer.easy, CURLOPT_HTTPHEADER, call->headers);
}

/* libcurl's own would stay open in the children of os.execute. */
static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void set_member(CURL *easy, const struct etcd_client *client, const char *path)
{
    const struct etcd_settings *settings = client->settings;
    char *url = must_format("%s://%s/v3/%s", settings->location.secure ? "https" : "http",
                            member_of(client, client->turn), path);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    free(url);
    /* A connection for each request, so that a large one does not hold up a lease's renewal. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, settings->cert_file);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, settings->key_file);
    if (settings->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

static void attempt(struct etcd_call *call)
{
    struct etcd_client *client = call->client;
    if (client->settings->user && !client->token_line && call != &client->login) {
        list_append(&client->waiting, &call->link);
        if (!etcd_is_busy(&client->login))
            log_in(client);
        return;
    }
    struct transfer *transfer = &call->transfer;
    transfer_init(transfer);
    transfer->body_limit = MAX_REPLY_BYTES;
    transfer->done = on_done;
    if (call->make_request) {
        json_t *request = call->make_request(call);
        free(call->body);
        call->body = json_dumps(request, JSON_COMPACT);
        json_decref(request);
        transfer->received = on_received;
        list_append(&client->streams, &call->link);
        /* An idle stream must outlive firewalls that forget silent connections. */
        curl_easy_setopt(transfer->easy, CURLOPT_TCP_KEEPALIVE, 1L);
        curl_easy_setopt(transfer->easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_S);
        curl_easy_setopt(transfer->easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S);
    } else {
        curl_easy_setopt(transfer->easy, CURLOPT_TIMEOUT_MS, deadline_ms(call, strlen(call->body)));
    }
    curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDS, call->body);
    set_member(transfer->easy, client, call->path);
    set_headers(call);
    call->turn = client->turn;
    call->login = client->logins;
    call->sent_ns = clock_now_ns();
    transfer_start(transfer);
}

static void prepare(struct etcd_client *client, struct etcd_call *call, const char *path,
                    etcd_answered *answered)
{
    etcd_cancel(call);
    *call = (struct etcd_call){.client = client,
                               .path = path,
                               .answered = answered,
                               .expected_bytes = call->expected_bytes,
                               .is_optional = call->is_optional};
    list_init(&call->link);
}

void etcd_call(struct etcd_client *client, struct etcd_call *call, const char *path,
               json_t *request, etcd_answered *answered)
{
    prepare(client, call, path, answered);
    call->body = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    attempt(call);
}

void etcd_stream(struct etcd_client *client, struct etcd_call *call, const char *path,
                 json_t *(*make_request)(struct etcd_call *call), etcd_answered *answered)
{
    prepare(client, call, path, answered);
    call->make_request = make_request;
    attempt(call);
}

void etcd_client_init(struct etcd_client *client, const struct etcd_settings *settings,
                      uint64_t patience_ms)
{
    /* Nodes start at different members, to share the load. */
    *client = (struct etcd_client){
        .settings = settings, .patience_ms = patience_ms, .turn = node_incarnation() % 65521};
    list_init(&client->waiting);
    list_init(&client->streams);
    uv_timer_init(loop_uv(), &client->retry);
}
