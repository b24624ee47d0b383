/* What services that have ended had used, by their name, so that totals never go back. Any thread.
 */
#ifndef NODE_SERVICE_RETIRED_H
#define NODE_SERVICE_RETIRED_H
#include "node/service/service.h"

/* Names beyond this many count as RETIRED_OTHERS. */
#define RETIRED_NAMES 200
#define RETIRED_OTHERS "(others)"

struct retired {
    uint64_t services, messages, cpu_ns;
};

void retired_add(const struct service *service);

/* `visit` runs under the lock. */
void retired_each(void (*visit)(void *context, const char *name, const struct retired *sums),
                  void *context);

#endif
