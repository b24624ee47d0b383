#include "lualib/http/tls.h"

#include "node/base/buffer.h"
#include "node/lua/host.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#define SESSION "ltls.session"

struct session {
    SSL *ssl; /* NULL once closed */
    bool has_peer_name;
    /* What OpenSSL reads during a call: its argument, or `backlog` with that added. */
    const char *input;
    size_t input_size;
    struct buffer backlog;
    struct buffer plain, output; /* kept here, for pushing them can raise */
};

/* ---- OpenSSL's view of a session's bytes. Its own memory BIO copies them once more, and never
 * gives back the room for the largest burst. */

static int take_input(BIO *bio, char *bytes, size_t capacity, size_t *size)
{
    struct session *session = BIO_get_data(bio);
    *size = MIN_OF(capacity, session->input_size);
    BIO_clear_retry_flags(bio);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, session->input, *size);
    session->input += *size;
    session->input_size -= *size;
    return 1;
}

static int add_output(BIO *bio, const char *bytes, size_t size, size_t *written)
{
    buffer_append(&((struct session *)BIO_get_data(bio))->output, bytes, size);
    *written = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *session_method;
static pthread_once_t session_method_once = PTHREAD_ONCE_INIT;

static void make_session_method(void)
{
    session_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, SESSION);
    if (!session_method)
        out_of_memory(0);
    BIO_meth_set_read_ex(session_method, take_input);
    BIO_meth_set_write_ex(session_method, add_output);
    BIO_meth_set_ctrl(session_method, control);
}

static void attach_bytes(struct session *session)
{
    pthread_once(&session_method_once, make_session_method);
    BIO *bio = BIO_new(session_method);
    if (!bio)
        out_of_memory(0);
    BIO_set_data(bio, session);
    SSL_set_bio(session->ssl, bio, bio);
}

/* Lends OpenSSL what came from the peer. Nothing may raise until keep_input(). */
static void lend_input(struct session *session, const char *bytes, size_t size)
{
    struct buffer *backlog = &session->backlog;
    if (backlog->size > 0)
        buffer_append(backlog, bytes, size);
    session->input = backlog->size > 0 ? backlog->bytes : bytes;
    session->input_size = backlog->size > 0 ? backlog->size : size;
}

static void keep_input(struct session *session)
{
    struct buffer left = {0};
    buffer_append(&left, session->input, session->input_size);
    buffer_free(&session->backlog);
    session->backlog = left;
    session->input_size = 0;
}

/* Returns the size. */
static size_t push_and_free(lua_State *L, struct buffer *buffer)
{
    size_t size = buffer->size;
    lua_pushlstring(L, buffer->bytes, size);
    buffer_free(buffer);
    return size;
}

/* ---- Sessions */

static struct session *check_any_session(lua_State *L)
{
    return luaL_checkudata(L, 1, SESSION);
}

static struct session *check_session(lua_State *L)
{
    struct session *session = check_any_session(L);
    luaL_argcheck(L, session->ssl, 1, "the TLS session is closed");
    ERR_clear_error();
    return session;
}

/* Sets what the certificate must be for: the address or name at `index`. */
static void expect_peer(lua_State *L, struct session *session, int index)
{
    size_t size;
    const char *name = luaL_checklstring(L, index, &size);
    luaL_argcheck(L, size > 0 && strlen(name) == size, index, "not a host name");
    X509_VERIFY_PARAM *checks = SSL_get0_param(session->ssl);
    X509_VERIFY_PARAM_set1_host(checks, NULL, 0);
    X509_VERIFY_PARAM_set1_ip(checks, NULL, 0);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, name) != 1 &&
        (X509_VERIFY_PARAM_set1_host(checks, name, size) != 1 ||
         SSL_set_tlsext_host_name(session->ssl, name) != 1))
        tls_raise(L, "cannot use the host name");
    session->has_peer_name = true;
}

/* skynet's own clients name no peer when it looks like an address, but they make the session
 * straight after they connect. A good certificate for some other host must not pass. */
static void expect_dialed_peer(lua_State *L, struct session *session)
{
    host_require(L, "skynet.socket");
    lua_getfield(L, -1, "dialed");
    lua_call(L, 0, 1);
    if (!lua_isnil(L, -1))
        expect_peer(L, session, lua_gettop(L));
    lua_pop(L, 2);
}

int tls_new_session(lua_State *L)
{
    bool client = luaL_checkoption(L, 1, NULL, (const char *const[]){"server", "client", NULL});
    struct context *context = tls_check_context(L, 2);
    lua_settop(L, 3);
    struct session *session = lua_newuserdatauv(L, sizeof *session, 0);
    *session = (struct session){SSL_new(context->settings), false};
    luaL_setmetatable(L, SESSION);
    if (!session->ssl)
        return tls_raise(L, "cannot make a TLS session");
    attach_bytes(session);
    if (!client) {
        SSL_set_accept_state(session->ssl);
        return 1;
    }

    SSL_set_connect_state(session->ssl);
    if (!lua_isnil(L, 3))
        expect_peer(L, session, 3);
    if (!context->verifies)
        return 1;
    SSL_set_verify(session->ssl, SSL_VERIFY_PEER, NULL);
    if (!context->has_own_roots)
        SSL_set1_verify_cert_store(session->ssl, tls_shared_roots());
    if (!session->has_peer_name)
        expect_dialed_peer(L, session);
    return 1;
}

/* Adds close_notify to the output, once. A session that has failed counts as not finished. */
static void say_goodbye(struct session *session)
{
    SSL *ssl = session->ssl;
    if (ssl && SSL_is_init_finished(ssl) && !(SSL_get_shutdown(ssl) & SSL_SENT_SHUTDOWN))
        SSL_shutdown(ssl);
    ERR_clear_error();
}

static int shut_down(lua_State *L)
{
    struct session *session = check_any_session(L);
    say_goodbye(session);
    push_and_free(L, &session->output);
    return 1;
}

static void free_connection(struct session *session)
{
    SSL_free(session->ssl);
    session->ssl = NULL;
    buffer_free(&session->backlog);
    buffer_free(&session->plain);
}

/* Programs close the session and the socket in either order, so `shutdown` may still follow. */
static int close_session(lua_State *L)
{
    struct session *session = check_any_session(L);
    say_goodbye(session);
    free_connection(session);
    return 0;
}

static int free_session(lua_State *L)
{
    struct session *session = check_any_session(L);
    free_connection(session);
    buffer_free(&session->output);
    return 0;
}

static int set_ext_host_name(lua_State *L)
{
    expect_peer(L, check_session(L), 2);
    lua_pushinteger(L, 1);
    return 1;
}

static int finished(lua_State *L)
{
    lua_pushboolean(L, SSL_is_init_finished(check_session(L)->ssl));
    return 1;
}

static int handshake(lua_State *L)
{
    struct session *session = check_session(L);
    SSL *ssl = session->ssl;
    bool verifies = SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER;
    if (verifies && !session->has_peer_name)
        return luaL_error(L, "TLS handshake failed: newtls needs the server's name, to check it");
    size_t size;
    const char *bytes = luaL_optlstring(L, 2, "", &size);
    lend_input(session, bytes, size);
    int result = SSL_do_handshake(ssl);
    keep_input(session);
    if (result == 1 || SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ)
        return push_and_free(L, &session->output) > 0;
    if (!verifies || SSL_get_verify_result(ssl) == X509_V_OK)
        return tls_raise(L, "TLS handshake failed");
    ERR_clear_error();
    long verdict = SSL_get_verify_result(ssl);
    bool unknown_issuer = verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                          verdict == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
                          verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
    return luaL_error(L, "TLS certificate verify failed: %s%s",
                      X509_verify_cert_error_string(verdict),
                      unknown_issuer ? "; tls_ca_file adds an issuer to trust" : "");
}

/* Also returns true once the peer has said that it will send no more. */
static int read_plain(lua_State *L)
{
    struct session *session = check_session(L);
    size_t size, count;
    const char *bytes = luaL_optlstring(L, 2, "", &size);
    /* Text is no longer than its records, the first of which may have begun in an earlier call. */
    size_t room = SSL3_RT_MAX_PLAIN_LENGTH + session->backlog.size + size + 1;
    struct buffer *plain = &session->plain;
    buffer_reserve(plain, room);
    lend_input(session, bytes, size);
    while (SSL_read_ex(session->ssl, plain->bytes + plain->size, plain->capacity - plain->size,
                       &count) == 1)
        plain->size += count;
    keep_input(session);
    int why = SSL_get_error(session->ssl, 0);
    if (why != SSL_ERROR_WANT_READ && why != SSL_ERROR_ZERO_RETURN)
        return tls_raise(L, "TLS read failed");
    push_and_free(L, plain);
    if (why == SSL_ERROR_WANT_READ)
        return 1;
    lua_pushboolean(L, true);
    return 2;
}

static int write_plain(lua_State *L)
{
    struct session *session = check_session(L);
    size_t size, written;
    const char *bytes = luaL_optlstring(L, 2, "", &size);
    size_t records = size / SSL3_RT_MAX_PLAIN_LENGTH + 1;
    buffer_reserve(&session->output, size + records * SSL3_RT_SEND_MAX_ENCRYPTED_OVERHEAD);
    if (size > 0 && SSL_write_ex(session->ssl, bytes, size, &written) != 1)
        return tls_raise(L, "TLS write failed");
    push_and_free(L, &session->output);
    return 1;
}

void tls_define_sessions(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"handshake", handshake},
        {"finished", finished},
        {"read", read_plain},
        {"write", write_plain},
        {"shutdown", shut_down},
        {"close", close_session},
        {"set_ext_host_name", set_ext_host_name},
        {NULL, NULL},
    };
    tls_define_type(L, SESSION, methods, free_session);
}
