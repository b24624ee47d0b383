/* Giving free memory back to the system. Any thread. A sanitizer build has no mimalloc, and there
 * these do nothing. */
#ifndef NODE_BASE_RELEASE_H
#define NODE_BASE_RELEASE_H

/* Between the two, what is freed goes back at once. They nest, also across threads. */
void release_begin(void);
void release_end(void);

/* A block goes back to the heap of the thread that made it, and only that thread can release it. */
void release_this_thread(void);

#endif
