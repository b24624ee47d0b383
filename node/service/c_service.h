/* The host of services that are written against skynet.h, which has the rules for threads. */
#ifndef NODE_SERVICE_C_SERVICE_H
#define NODE_SERVICE_C_SERVICE_H
#include "node/service/service.h"

/* The first member of every struct c_module. */
extern const struct module c_service_host;

#endif
