#include "tests/sim/trio.h"

#include "node/service/handle.h"

#include <stdio.h>

static enum send_result on_receive(void *context, uint32_t destination, struct message *message)
{
    struct trio_node *node = context;
    if (node->count < TRIO_RECEIPTS) {
        struct receipt *receipt = &node->receipts[node->count];
        *receipt = (struct receipt){
            message->source, destination,   message->session,           message->type,
            message->flags,  message->size, sim_now(node->machine->sim)};
        memcpy(receipt->text, message->data, MIN_OF(message->size, sizeof receipt->text - 1));
    }
    node->count++;
    message_free(message);
    return node->verdict;
}

static void on_call_failed(struct sim_machine *machine, uint32_t caller, int32_t session,
                           const char *cause)
{
    on_receive(machine->user, caller,
               message_stamp(message_copy(cause, strlen(cause)), 0, PTYPE_ERROR, session));
}

static void on_told(void *context, uint32_t from, const void *bytes, size_t size)
{
    ((struct trio_node *)context)->told_bytes += size;
}

static void name_node(struct trio *trio, struct trio_node *node, uint32_t id, const char *name)
{
    node->id = id;
    node->machine = sim_machine(trio->sim, name);
    node->machine->user = node;
    node->machine->call_failed = on_call_failed;
    snprintf(node->address, sizeof node->address, "%s:1", name);
}

int trio_setup(void **state)
{
    struct trio *trio = *state = must_zalloc(sizeof *trio);
    trio->sim = sim_new(1);
    name_node(trio, &trio->a, 1, "a");
    name_node(trio, &trio->b, 2, "b");
    name_node(trio, &trio->c, 3, "c");
    return 0;
}

int trio_teardown(void **state)
{
    struct trio *trio = *state;
    trio_crash(&trio->a);
    trio_crash(&trio->b);
    trio_crash(&trio->c);
    sim_free(trio->sim);
    free(trio);
    return 0;
}

void trio_start(struct trio_node *node)
{
    static const struct router_events events = {.told = on_told, .receive = on_receive};
    struct error err;
    node->router = router_new(sim_start(node->machine), &events, node);
    router_set_node(node->router, node->id);
    link_listen(router_group(node->router), node->address, &err);
}

void trio_crash(struct trio_node *node)
{
    if (!node->router)
        return;
    sim_crash(node->machine);
    router_free(node->router);
    node->router = NULL;
}

void trio_introduce(struct trio_node *node, const struct trio_node *member)
{
    router_set_member(node->router, member->id, member->machine->host.incarnation, member->address);
}

void trio_join(struct trio *trio)
{
    struct trio_node *nodes[TRIO_NODES] = {&trio->a, &trio->b, &trio->c};
    for (int i = 0; i < TRIO_NODES; i++)
        trio_start(nodes[i]);
    for (int i = 0; i < TRIO_NODES * TRIO_NODES; i++)
        trio_introduce(nodes[i / TRIO_NODES], nodes[i % TRIO_NODES]);
    sim_run(trio->sim, 300 * NS_PER_MS);
}

uint32_t trio_handle(const struct trio_node *node, uint32_t counter)
{
    return node->id << HANDLE_NODE_SHIFT | counter;
}

enum send_result trio_send(struct trio_node *from, uint32_t source, uint32_t destination,
                           int32_t session, size_t size)
{
    struct message *message = message_stamp(message_new(size), source, PTYPE_TEXT, session);
    memset(message->data, 'x', size);
    if (session != 0)
        message->flags |= MESSAGE_CALL;
    return router_send(from->router, NULL, destination, message);
}

void trio_reply(struct trio_node *from, const struct receipt *call)
{
    router_send(from->router, NULL, call->source,
                message_stamp(message_new(0), call->destination, PTYPE_RESPONSE, call->session));
}

int trio_logged(const struct trio_node *node, const char *text)
{
    int lines = 0;
    for (const char *at = node->machine->log.bytes; *at && (at = strstr(at, text)); lines++)
        at = strchr(at, '\n') + 1;
    return lines;
}
