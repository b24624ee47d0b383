#include "node/base/release.h"

#include "node/base/cell.h"

#include <mimalloc.h>
#include <pthread.h>

#pragma weak mi_collect
#pragma weak mi_option_get
#pragma weak mi_option_set

/* mimalloc 2.0 carries out a delayed release only when it next allocates nearby, which after a peak
 * may be never. Having no delay at all would make large messages slow. */
static void change_depth(int change)
{
#if MI_MALLOC_VERSION >= 200 && MI_MALLOC_VERSION < 210
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int depth;
    static long usual_delay;
    if (!mi_option_set)
        return;
    pthread_mutex_lock(&lock);
    if (depth == 0)
        usual_delay = mi_option_get(mi_option_decommit_delay);
    depth += change;
    mi_option_set(mi_option_decommit_delay, depth > 0 ? 0 : usual_delay);
    pthread_mutex_unlock(&lock);
#endif
}

void release_begin(void)
{
    change_depth(1);
}

void release_end(void)
{
    change_depth(-1);
}

void release_this_thread(void)
{
    release_begin();
    cell_trim();
    if (mi_collect)
        mi_collect(true);
    release_end();
}
