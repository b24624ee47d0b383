/* Any bytes are safe as a snapshot and as commands, and leave a state that can be saved and read.
 */
#include "harbor/directory/state.h"

static void join(struct state *state)
{
    struct buffer body = {0}, command = {0};
    join_write(&(struct join){.id = 1, .incarnation = 1, .address = "a:1"}, &body);
    writer_uint64(&command, 0);
    writer_uint64(&command, COMMAND_SEATS);
    writer_uint64(&command, OPERATION_JOIN);
    write_slice(&command, slice_of_buffer(&body));
    state_apply(state, 1, 1, slice_of_buffer(&command), NULL);
    buffer_free(&body);
    buffer_free(&command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct state *state = state_restore(1, (struct slice){(const char *)data, size}, &err);
    if (!state)
        join(state = state_new());
    struct reader in = reader_of(data, size);
    struct slice command;
    for (uint32_t lease; reader_uint32(&in, &lease) && read_slice(&in, &command);)
        state_apply(state, state->revision + 1, lease + UINT64_C(1), command, NULL);

    struct buffer saved = {0};
    state_save(state, &saved);
    struct state *again = state_restore(state->revision, slice_of_buffer(&saved), &err);
    assert(again);
    state_free(again);
    state_free(state);
    buffer_free(&saved);
    return 0;
}
