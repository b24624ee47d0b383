/* Collapses warnings that repeat. A kind of warning, which is its format string, has a window
 * that opens with its first line. Within it only so many lines are shown, and fewer that are
 * alike. The rest are counted, and summed up when the window ends. All zero is empty. No lock. */
#ifndef NODE_LOG_REPEATS_H
#define NODE_LOG_REPEATS_H
#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/log/line.h"

#define REPEATS_WINDOW_NS (10 * NS_PER_S)
#define REPEATS_OF_A_KIND 32
#define REPEATS_ALIKE 3

struct repeats {
    struct map by_kind;
};

/* Whether the line is to be shown. */
bool repeats_admit(struct repeats *repeats, const void *kind, const struct log_line *line,
                   uint64_t now_ns);

/* Ends the windows that are over, and gives `summary` a line for each that held any back. Returns
 * when the next will be over, or UINT64_MAX. */
uint64_t repeats_expire(struct repeats *repeats, uint64_t now_ns,
                        void (*summary)(const struct log_line *line));

#endif
