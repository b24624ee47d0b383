/* Events travel as errands rather than as plain messages. So their bytes are freed when the owner
 * ends first, and each socket knows how much of its input is still in a mailbox: one that floods
 * is paused by its own account, and the owner's other sockets are not. Nor is the owner itself
 * when it passes the flood on to a slower service. */
#include "node/socket/state.h"

#include "node/service/pressure.h"
#include "node/service/service.h"

#define RECEIPT 0

struct parcel {
    struct errand errand;
    struct socket_event event;
    struct socket_owner owner;
    uint32_t cost, receiver_epoch;
    char text[];
};

static void refund(int id, uint32_t receiver_epoch, uint32_t cost)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    if (socket->receiver_epoch == receiver_epoch) {
        bool was_reading = socket_wants_input(socket);
        socket->in_flight -= cost;
        if (!was_reading && socket_wants_input(socket))
            socket_touch(socket);
    }
    socket_unlock(socket);
}

/* Keeps a stream from being read while a service that its input has crowded catches up. */
struct hold {
    struct loop_job job;
    struct pressure_listener listener;
    int id;
    uint32_t receiver, receiver_epoch;
};

static void on_pressure(struct pressure_listener *listener, const struct pressure_path *path)
{
    struct hold *hold = CONTAINER_OF(listener, struct hold, listener);
    if (path)
        return;
    refund(hold->id, hold->receiver_epoch, STREAM_WINDOW);
    free(hold);
}

static void listen_for_relief(struct loop_job *job)
{
    struct hold *hold = CONTAINER_OF(job, struct hold, job);
    pressure_listen(hold->receiver, &hold->listener);
}

static void hold_for(int id, uint32_t receiver)
{
    struct socket *socket = socket_lock(id);
    if (!socket)
        return;
    struct hold *hold = must_alloc(sizeof *hold);
    *hold = (struct hold){.job.run = listen_for_relief,
                          .listener.changed = on_pressure,
                          .id = id,
                          .receiver = receiver,
                          .receiver_epoch = socket->receiver_epoch};
    socket->in_flight += STREAM_WINDOW;
    loop_post(&hold->job);
    socket_unlock(socket);
}

/* A service may open a socket without a handler, and start it with one before the news comes. */
static void follow_new_handler(struct parcel *parcel)
{
    struct socket *socket = socket_lock(parcel->event.id);
    if (!socket)
        return;
    if (socket->owner.handle == parcel->owner.handle)
        parcel->owner = socket->owner;
    socket_unlock(socket);
}

static void hand_over_as_message(struct service *service, const struct socket_event *event)
{
    struct skynet_socket_message head = {event->type, event->id, event->number, event->bytes};
    size_t text_size = strlen(event->text);
    struct message *message = message_new(sizeof head + text_size);
    memcpy(message->data, &head, sizeof head);
    memcpy((char *)message->data + sizeof head, event->text, text_size);
    service->handler(service, message_stamp(message, 0, PTYPE_SOCKET, 0));
}

static void hand_over(struct service *service, const struct parcel *parcel)
{
    struct pressure_culprit culprit = {service};
    if (parcel->event.type == SKYNET_SOCKET_TYPE_DATA)
        pressure_set_culprit(&culprit);
    (parcel->owner.handler ? parcel->owner.handler : hand_over_as_message)(service, &parcel->event);
    pressure_set_culprit(NULL);
    if (culprit.receiver)
        hold_for(parcel->event.id, culprit.receiver);
}

static void deliver(struct errand *errand, struct service *service)
{
    struct parcel *parcel = CONTAINER_OF(errand, struct parcel, errand);
    if (service && !parcel->owner.handler && parcel->event.type == SKYNET_SOCKET_TYPE_CONNECT)
        follow_new_handler(parcel);
    if (service && parcel->event.type != RECEIPT)
        hand_over(service, parcel);
    else
        free(parcel->event.bytes);
    if (parcel->cost)
        refund(parcel->event.id, parcel->receiver_epoch, parcel->cost);
    free(parcel);
}

/* `payer` is charged `cost` if the parcel was accepted. */
static void post(struct socket_owner owner, struct socket_event event, struct socket *payer,
                 uint32_t cost)
{
    size_t text_size = strlen(event.text) + 1;
    struct parcel *parcel = must_alloc(sizeof *parcel + text_size);
    *parcel = (struct parcel){.errand.run = deliver, .event = event, .owner = owner, .cost = cost};
    parcel->receiver_epoch = payer ? payer->receiver_epoch : 0;
    parcel->event.text = memcpy(parcel->text, event.text, text_size);
    if (!service_post(owner.handle, &parcel->errand)) {
        free(event.bytes);
        free(parcel);
    } else if (payer) {
        payer->in_flight += cost;
    }
}

void socket_emit(struct socket *socket, int type, int number, const char *text)
{
    post(socket->owner, (struct socket_event){type, socket->id, number, NULL, text}, NULL, 0);
}

void socket_emit_bytes(struct socket *socket, int type, char *bytes, size_t size)
{
    post(socket->owner, (struct socket_event){type, socket->id, (int)size, bytes, ""}, socket,
         (uint32_t)size + EVENT_COST);
}

void socket_emit_error(struct socket_owner owner, int id, const char *text)
{
    post(owner, (struct socket_event){SKYNET_SOCKET_TYPE_ERROR, id, 0, NULL, text}, NULL, 0);
}

void socket_ask_receipt(struct socket *socket, uint32_t receiver, uint32_t cost)
{
    post((struct socket_owner){receiver}, (struct socket_event){RECEIPT, socket->id, 0, NULL, ""},
         socket, cost);
}

void socket_change_receiver(struct socket *socket)
{
    socket->receiver_epoch++;
    socket->in_flight = socket->unreceipted = 0;
}

void socket_report_close(struct socket *socket)
{
    if (!socket->close_reported)
        socket_emit(socket, SKYNET_SOCKET_TYPE_CLOSE, 0, "");
    socket->close_reported = true;
}
