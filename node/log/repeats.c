#include "node/log/repeats.h"

/* A line that is kept, with its own name and text. */
struct kept_line {
    struct log_line line;
    unsigned times;
};

struct window {
    uint64_t end_ns;
    struct kept_line shown[REPEATS_OF_A_KIND];
    size_t shown_count;
    struct kept_line last_held;
};

static void release(struct kept_line *kept)
{
    free((char *)kept->line.name);
    free((char *)kept->line.text);
}

static void keep(struct kept_line *kept, const struct log_line *line)
{
    release(kept);
    kept->line = *line;
    kept->line.name = must_copy(line->name, line->name_size);
    kept->line.text = must_copy(line->text, line->text_size);
    kept->times++;
}

static bool alike(const struct log_line *a, const struct log_line *b)
{
    return a->handle == b->handle && a->text_size == b->text_size &&
           memcmp(a->text, b->text, a->text_size) == 0;
}

bool repeats_admit(struct repeats *repeats, const void *kind, const struct log_line *line,
                   uint64_t now_ns)
{
    struct window *window = map_get(&repeats->by_kind, (uintptr_t)kind);
    if (!window) {
        window = must_zalloc(sizeof *window);
        window->end_ns = now_ns + REPEATS_WINDOW_NS;
        map_put(&repeats->by_kind, (uintptr_t)kind, window);
    }
    size_t at = 0;
    while (at < window->shown_count && !alike(&window->shown[at].line, line))
        at++;
    bool admitted = at < REPEATS_OF_A_KIND && window->shown[at].times < REPEATS_ALIKE;
    keep(admitted ? &window->shown[at] : &window->last_held, line);
    if (admitted && at == window->shown_count)
        window->shown_count++;
    return admitted;
}

static void end_window(struct window *window, void (*summary)(const struct log_line *line))
{
    if (window->last_held.times > 0) {
        struct log_line line = window->last_held.line;
        char *text = must_format("repeated %u more times, the last as: %s", window->last_held.times,
                                 line.text);
        line.text = text;
        line.text_size = (uint32_t)strlen(text);
        summary(&line);
        free(text);
    }
    release(&window->last_held);
    for (size_t i = 0; i < window->shown_count; i++)
        release(&window->shown[i]);
    free(window);
}

uint64_t repeats_expire(struct repeats *repeats, uint64_t now_ns,
                        void (*summary)(const struct log_line *line))
{
    for (;;) {
        uint64_t kind = 0, end_ns = UINT64_MAX;
        MAP_EACH (entry, &repeats->by_kind) {
            const struct window *window = entry->value;
            if (window->end_ns < end_ns) {
                end_ns = window->end_ns;
                kind = entry->id;
            }
        }
        if (end_ns == UINT64_MAX || end_ns > now_ns)
            return end_ns;
        end_window(map_remove(&repeats->by_kind, kind), summary);
    }
}
