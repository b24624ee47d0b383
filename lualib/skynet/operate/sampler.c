/* Samples of Lua stacks. A thread signals the workers that are running marked services, and each
 * such service sends the inspector its stack at its next instruction. */
#include "lualib/skynet/operate/core.h"
#include "node/codec/writer.h"
#include "node/sched/scheduler.h"

#include <pthread.h>
#include <unistd.h>

/* An odd period, so that it does not keep step with a program's timers. */
enum {
    PERIOD_US = 970,
    DEEPEST_LEVEL = 100
};

static uint64_t sample_until_ns;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool thread_runs;

static void append_frame(struct buffer *stack, const lua_Debug *frame, bool is_innermost)
{
    /* Lua says "?" for a field whose key is in a variable, as a command's usually is. */
    bool has_name = frame->name && *frame->name != '?';
    const char *name = has_name ? frame->name : *frame->what == 'm' ? "main chunk" : "function";
    if (*frame->what != 'C')
        buffer_printf(stack, "%s (%s:%d)", name,
                      frame->source[0] == '@' ? frame->source + 1 : frame->short_src,
                      is_innermost ? frame->currentline : frame->linedefined);
    else if (frame->name)
        buffer_printf(stack, "%s", name);
}

/* In the sampled service's turn. */
static void send_stack(lua_State *L, struct service *service)
{
    lua_Debug frame;
    int depth = 0;
    while (depth < DEEPEST_LEVEL && lua_getstack(L, depth, &frame))
        depth++;
    struct buffer stack = {0}, values = {0};
    while (depth-- > 0 && lua_getstack(L, depth, &frame) && lua_getinfo(L, "Sln", &frame)) {
        size_t before = stack.size;
        append_frame(&stack, &frame, depth == 0);
        if (depth > 0 && stack.size > before)
            buffer_append(&stack, ";", 1);
    }
    writer_text(&values, "note_sample");
    writer_string(&values, stack.bytes, stack.size);
    buffer_free(&stack);
    inspector_tell(service, &values);
}

static bool is_marked(uint32_t handle)
{
    const struct service *service = handle_pin(handle);
    bool marked = service && service_is(service, SERVICE_SAMPLED);
    if (service)
        handle_unpin();
    return marked;
}

static void *sample(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        usleep(PERIOD_US);
        scheduler_signal_computing(is_marked);
        pthread_mutex_lock(&lock);
        goes_on = thread_runs = clock_now_ns() < sample_until_ns;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static int l_mark_sampled(lua_State *L)
{
    struct service *service = handle_pin((uint32_t)luaL_checkinteger(L, 1));
    if (!service)
        return 0;
    if (lua_toboolean(L, 2))
        service->state |= SERVICE_SAMPLED;
    else
        service->state &= ~SERVICE_SAMPLED;
    handle_unpin();
    return 0;
}

static int l_sample_for(lua_State *L)
{
    uint64_t until_ns = clock_now_ns() + host_check_delay_ns(L, 1);
    interrupt_set_sampler(send_stack);
    pthread_t thread;
    pthread_mutex_lock(&lock);
    sample_until_ns = MAX_OF(sample_until_ns, until_ns);
    if (!thread_runs && pthread_create(&thread, NULL, sample, NULL) == 0) {
        pthread_detach(thread);
        thread_runs = true;
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

const luaL_Reg sampler_functions[] = {
    {"mark_sampled", l_mark_sampled}, {"sample_for", l_sample_for}, {0}};
