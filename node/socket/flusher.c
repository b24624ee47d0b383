/* Writes what has been gathered, in a task that takes turns with the services. On a quiet node
 * that is as soon as the writer's turn ends. On a busy one more gathers meanwhile, so a broadcast
 * that would outrun the kernel makes fewer and larger writes instead. */
#include "node/socket/state.h"

#include "node/service/service.h"

/* Shared out by writer, so that several broadcasts can use several cores. */
#define FLUSHERS 32

struct request {
    struct inbox_item link;
    int id;
};

static void run_flusher(struct task *task);

static struct flusher {
    _Alignas(CACHE_LINE) struct task task;
    struct inbox requests;
    struct inbox_item *taken;
} flushers[FLUSHERS] = {[0 ... FLUSHERS - 1] = {{run_flusher}, {INBOX_ASLEEP}}};

static void serve_request(int id)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    socket->flush_requested = false;
    socket_flush_gathered(socket);
    socket_unlock(socket);
}

static void run_flusher(struct task *task)
{
    struct flusher *flusher = CONTAINER_OF(task, struct flusher, task);
    while (flusher->taken || (flusher->taken = inbox_take(&flusher->requests))) {
        struct request *request = CONTAINER_OF(flusher->taken, struct request, link);
        flusher->taken = request->link.next;
        serve_request(request->id);
        free(request);
        if (task_is_overdue(1))
            break;
    }
    if (flusher->taken || !inbox_sleep(&flusher->requests))
        task_defer(task);
}

void socket_flush_soon(struct socket *socket)
{
    if (socket->flush_requested)
        return;
    socket->flush_requested = true;
    struct service *writer = service_current();
    struct flusher *flusher = &flushers[writer ? service_handle(writer) % FLUSHERS : 0];
    struct request *request = must_alloc(sizeof *request);
    request->id = socket->id;
    if (inbox_push(&flusher->requests, &request->link))
        task_defer(&flusher->task);
}
