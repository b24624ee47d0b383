#include "node/http/transfer.h"

#include "node/sched/loop.h"

#include <stdio.h>

static CURLM *multi;
static uv_timer_t timer;
static struct list with_news = LIST_INITIALIZER(with_news);

static void report_news(void)
{
    for (struct list *link; (link = list_shift(&with_news));) {
        struct transfer *transfer = CONTAINER_OF(link, struct transfer, news);
        transfer->received(transfer);
    }
}

/* Closing a transfer withdraws its message, so a callback cannot leave a stale one here. */
static void report_endings(void)
{
    int left;
    for (CURLMsg *ending; (ending = curl_multi_info_read(multi, &left));) {
        struct transfer *transfer;
        curl_easy_getinfo(ending->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        transfer->result = ending->data.result;
        curl_multi_remove_handle(multi, transfer->easy);
        if (transfer->result == CURLE_OK)
            transfer->done(transfer, NULL);
        else if (transfer->failure[0])
            transfer->done(transfer, transfer->failure);
        else
            transfer->done(transfer, curl_easy_strerror(transfer->result));
    }
}

static void advance(curl_socket_t socket, int events)
{
    int running;
    curl_multi_socket_action(multi, socket, events, &running);
    report_news();
    report_endings();
}

static void on_timer(uv_timer_t *handle)
{
    advance(CURL_SOCKET_TIMEOUT, 0);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    uv_os_fd_t socket;
    uv_fileno((uv_handle_t *)poll, &socket);
    /* libcurl learns the cause of an error only by trying the socket. */
    if (status < 0)
        events = UV_READABLE | UV_WRITABLE;
    advance(socket, (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                        (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int set_timer(CURLM *unused, long delay_ms, void *context)
{
    if (delay_ms < 0)
        uv_timer_stop(&timer);
    else
        uv_timer_start(&timer, on_timer, (uint64_t)delay_ms, 0);
    return 0;
}

static void free_poll(uv_handle_t *poll)
{
    free(poll);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *assigned)
{
    uv_poll_t *poll = assigned;
    if (what == CURL_POLL_REMOVE) {
        if (poll)
            uv_close((uv_handle_t *)poll, free_poll);
        return 0;
    }
    if (!poll) {
        poll = must_alloc(sizeof *poll);
        if (uv_poll_init_socket(loop_uv(), poll, socket) < 0) {
            /* Its own timeout ends this transfer, where -1 would end them all. */
            free(poll);
            return 0;
        }
        curl_multi_assign(multi, socket, poll);
    }
    int events = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    uv_poll_start(poll, events, on_ready);
    return 0;
}

static void start_multi(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(multi = curl_multi_init()))
        out_of_memory(0);
    uv_timer_init(loop_uv(), &timer);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
}

static size_t take_bytes(char *bytes, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    if (size > transfer->body_limit - transfer->body.size) {
        snprintf(transfer->failure, sizeof transfer->failure, "the reply is over %zu bytes",
                 transfer->body_limit);
        return 0;
    }
    buffer_append(&transfer->body, bytes, size);
    if (transfer->received && list_is_empty(&transfer->news))
        list_append(&with_news, &transfer->news);
    return size;
}

void transfer_init(struct transfer *transfer)
{
    if (!multi)
        start_multi();
    CURL *easy = curl_easy_init();
    if (!easy)
        out_of_memory(0);
    *transfer = (struct transfer){.easy = easy};
    list_init(&transfer->news);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->failure);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Or else closing a transfer would hold up the loop until its name look-up has ended. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
}

void transfer_start(struct transfer *transfer)
{
    if (curl_multi_add_handle(multi, transfer->easy) != CURLM_OK)
        out_of_memory(0);
}

int transfer_status(const struct transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

void transfer_close(struct transfer *transfer)
{
    if (!transfer->easy)
        return;
    curl_multi_remove_handle(multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    transfer->easy = NULL;
    list_remove(&transfer->news);
    buffer_free(&transfer->body);
}
