/* What the two files of ltls.c share: TLS as a filter between strings, with no I/O of its own. A
 * context holds settings, and a session is one connection. Each belongs to the service that made
 * it. */
#ifndef LUALIB_HTTP_TLS_H
#define LUALIB_HTTP_TLS_H
#include <lauxlib.h>
#include <openssl/ssl.h>
#include <stdbool.h>

struct context {
    SSL_CTX *settings;
    bool verifies, has_own_roots;
};

struct context *tls_check_context(lua_State *L, int index);
/* The system's certificates and `tls_ca_file`, for all services. Any thread. */
X509_STORE *tls_shared_roots(void);
/* Leaves the thread's error queue empty: the next service on this thread would misread it. */
int tls_raise(lua_State *L, const char *what);
void tls_define_type(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction gc);

/* ---- tls_session.c */

void tls_define_sessions(lua_State *L);
int tls_new_session(lua_State *L);

#endif
