/* Global names as senders use them: who has one now, and the messages that wait for one.
 *
 * Messages for a name that has never existed wait, in order and bounded in bytes. Calls to one
 * that has lost its owner fail at once, until it is taken again. */
#ifndef HARBOR_NAMES_H
#define HARBOR_NAMES_H
#include "harbor/directory/entry.h"
#include "node/service/route.h"

/* Any thread. Claims a name, and makes it usable on this node at once if it seems free. A claim
 * that is lost is logged. It fails only for a bad name, or for a local service that has ended. */
int harbor_register(const char *name, size_t size, uint32_t handle, struct error *err);

/* A sender's thread, under no lock. The handle that has the name, or 0. It returns after what has
 * waited for the name has been passed on. */
uint32_t harbor_resolve(struct slice text);
/* Any thread, under any lock. The same at once. */
uint32_t global_owner(struct slice text);

/* A sender's thread. Answers `session` of the service `caller` with the handle, once there is one.
 * False means that too much is waiting for names already. */
bool harbor_query(struct slice text, uint32_t caller, int32_t session);

/* A sender's thread. The outlet's part for names. */
enum send_result global_send(struct service *sender, struct slice text, struct message *message);
/* Returns whether the call was still waiting here. */
bool global_forget(struct slice text, uint32_t caller, int32_t session);

/* Any thread. Lets a name that seems free stand for `claimant`, and takes that back. */
void global_presume(struct slice text, uint32_t claimant);
void global_withdraw(struct slice text, uint32_t claimant);

/* On the loop. The directory's news, and the chance that this node has caught up with a peer. */
void global_follow(struct slice text, uint32_t owner, bool is_gone);
void global_progressed(void);

#endif
