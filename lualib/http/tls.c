/* ltls.c: TLS as a filter between strings, with no I/O of its own. A context holds settings, and a
 * session is one connection. Each belongs to the service that made it. */
#include "node/config/config.h"
#include "node/lua/host.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <string.h>

#define CONTEXT "ltls.context"
#define SESSION "ltls.session"

struct context {
    SSL_CTX *settings;
    bool verifies, has_own_roots;
};

struct session {
    SSL *ssl; /* NULL once closed */
    bool has_peer_name;
};

static int check_ca_file(const char *path, struct error *err)
{
    X509_STORE *store = X509_STORE_new();
    bool loaded = store && X509_STORE_load_file(store, path) == 1;
    X509_STORE_free(store);
    ERR_clear_error();
    return loaded ? 0 : fail(err, "%s is not a readable file of PEM certificates", path);
}

const struct config_key tls_config_keys[] = {
    {"tls_verify", CONFIG_BOOLEAN, "true",
     .help = "Whether https and wss clients check the server's certificate and name"},
    {"tls_ca_file", CONFIG_TEXT, .check = check_ca_file,
     .help = "PEM certificates that https and wss clients trust besides the system's"},
    {"certfile", CONFIG_TEXT,
     .help = "PEM certificate chain of wss servers; ./server-cert.pem if unset"},
    {"keyfile", CONFIG_TEXT, .help = "PEM private key of wss servers; ./server-key.pem if unset"},
    {"enablessl", CONFIG_TEXT, .help = "Has no effect: TLS is always available"},
    {0},
};

/* Parsing the system's roots is slow, so all services share one store, made at first use. */
static X509_STORE *shared_roots;
static pthread_once_t shared_roots_once = PTHREAD_ONCE_INIT;

static void load_shared_roots(void)
{
    const char *extra = config_text("tls_ca_file");
    shared_roots = X509_STORE_new();
    if (!shared_roots)
        out_of_memory(0);
    X509_STORE_set_default_paths(shared_roots);
    if (extra)
        X509_STORE_load_file(shared_roots, extra);
    ERR_clear_error();
}

/* Leaves the thread's error queue empty: the next service on this thread would misread it. */
static int raise_openssl(lua_State *L, const char *what)
{
    unsigned long code = ERR_get_error();
    const char *why =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return luaL_error(L, "%s: %s", what, why ? why : "the connection is closed or broken");
}

/* ---- Contexts */

static struct context *check_context(lua_State *L, int index)
{
    struct context *context = luaL_checkudata(L, index, CONTEXT);
    luaL_argcheck(L, context->settings, index, "the context is closed");
    return context;
}

/* OpenSSL would otherwise ask for an encrypted key's password on the terminal. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static int no_password(char *buffer, int size, int writing, void *argument)
{
    return -1;
}

static int new_context(lua_State *L)
{
    struct context *context = lua_newuserdatauv(L, sizeof *context, 0);
    *context = (struct context){SSL_CTX_new(TLS_method()), config_boolean("tls_verify"), false};
    luaL_setmetatable(L, CONTEXT);
    if (!context->settings)
        return raise_openssl(L, "cannot make a TLS context");
    SSL_CTX_set_min_proto_version(context->settings, TLS1_2_VERSION);
    SSL_CTX_set_options(context->settings, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context->settings, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context->settings, no_password);
    return 1;
}

static int free_context(lua_State *L)
{
    struct context *context = luaL_checkudata(L, 1, CONTEXT);
    SSL_CTX_free(context->settings);
    context->settings = NULL;
    return 0;
}

static int set_cert(lua_State *L)
{
    SSL_CTX *settings = check_context(L, 1)->settings;
    const char *chain = luaL_checkstring(L, 2), *key = luaL_checkstring(L, 3);
    if (SSL_CTX_use_certificate_chain_file(settings, chain) != 1)
        return raise_openssl(L, lua_pushfstring(L, "cannot use the certificate %s", chain));
    if (SSL_CTX_use_PrivateKey_file(settings, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(settings) != 1)
        return raise_openssl(L, lua_pushfstring(L, "cannot use the key %s with %s", key, chain));
    return 0;
}

static int set_ciphers(lua_State *L)
{
    if (SSL_CTX_set_cipher_list(check_context(L, 1)->settings, luaL_checkstring(L, 2)) != 1)
        return raise_openssl(L, "cannot use the cipher list");
    return 0;
}

static int set_ca(lua_State *L)
{
    struct context *context = check_context(L, 1);
    const char *path = luaL_checkstring(L, 2);
    if (SSL_CTX_load_verify_file(context->settings, path) != 1)
        return raise_openssl(L, lua_pushfstring(L, "cannot trust %s", path));
    context->has_own_roots = true;
    return 0;
}

static int set_verify(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TBOOLEAN);
    check_context(L, 1)->verifies = lua_toboolean(L, 2);
    return 0;
}

/* ---- Sessions */

static struct session *check_session(lua_State *L)
{
    struct session *session = luaL_checkudata(L, 1, SESSION);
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
        raise_openssl(L, "cannot use the host name");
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

static int new_session(lua_State *L)
{
    bool client = luaL_checkoption(L, 1, NULL, (const char *const[]){"server", "client", NULL});
    struct context *context = check_context(L, 2);
    lua_settop(L, 3);
    struct session *session = lua_newuserdatauv(L, sizeof *session, 0);
    *session = (struct session){SSL_new(context->settings), false};
    luaL_setmetatable(L, SESSION);
    if (!session->ssl)
        return raise_openssl(L, "cannot make a TLS session");
    BIO *incoming = BIO_new(BIO_s_mem()), *outgoing = BIO_new(BIO_s_mem());
    if (!incoming || !outgoing)
        out_of_memory(0);
    SSL_set_bio(session->ssl, incoming, outgoing);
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
    if (!context->has_own_roots) {
        pthread_once(&shared_roots_once, load_shared_roots);
        SSL_set1_verify_cert_store(session->ssl, shared_roots);
    }
    if (!session->has_peer_name)
        expect_dialed_peer(L, session);
    return 1;
}

static int close_session(lua_State *L)
{
    struct session *session = luaL_checkudata(L, 1, SESSION);
    SSL_free(session->ssl);
    session->ssl = NULL;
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

/* Takes what came from the peer, at index 2. */
static void feed(lua_State *L, SSL *ssl)
{
    size_t size, written;
    const char *bytes = luaL_optlstring(L, 2, "", &size);
    if (size > 0 && BIO_write_ex(SSL_get_rbio(ssl), bytes, size, &written) != 1)
        raise_openssl(L, "cannot buffer TLS input");
}

/* Pushes what is due to the peer, and returns its size. */
static size_t push_outgoing(lua_State *L, SSL *ssl)
{
    char *bytes = NULL;
    size_t size = (size_t)BIO_get_mem_data(SSL_get_wbio(ssl), &bytes);
    lua_pushlstring(L, bytes, size);
    /* A reset would keep, and wipe each time, a buffer as large as the largest write. */
    BIO *fresh = BIO_new(BIO_s_mem());
    if (!fresh)
        out_of_memory(0);
    SSL_set0_wbio(ssl, fresh);
    return size;
}

static int handshake(lua_State *L)
{
    struct session *session = check_session(L);
    SSL *ssl = session->ssl;
    bool verifies = SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER;
    if (verifies && !session->has_peer_name)
        return luaL_error(L, "TLS handshake failed: newtls needs the server's name, to check it");
    feed(L, ssl);
    int result = SSL_do_handshake(ssl);
    if (result == 1 || SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ)
        return push_outgoing(L, ssl) > 0;
    if (!verifies || SSL_get_verify_result(ssl) == X509_V_OK)
        return raise_openssl(L, "TLS handshake failed");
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
    SSL *ssl = check_session(L)->ssl;
    feed(L, ssl);
    luaL_Buffer plain;
    luaL_buffinit(L, &plain);
    for (size_t size;; luaL_addsize(&plain, size)) {
        size_t ready = BIO_ctrl_pending(SSL_get_rbio(ssl)) + (size_t)SSL_pending(ssl);
        size_t room = MIN_OF(MAX_OF(ready, 1), SSL3_RT_MAX_PLAIN_LENGTH);
        if (SSL_read_ex(ssl, luaL_prepbuffsize(&plain, room), room, &size) != 1)
            break;
    }
    int why = SSL_get_error(ssl, 0);
    if (why != SSL_ERROR_WANT_READ && why != SSL_ERROR_ZERO_RETURN)
        return raise_openssl(L, "TLS read failed");
    luaL_pushresult(&plain);
    if (why == SSL_ERROR_WANT_READ)
        return 1;
    lua_pushboolean(L, true);
    return 2;
}

static int write_plain(lua_State *L)
{
    SSL *ssl = check_session(L)->ssl;
    size_t size, written;
    const char *bytes = luaL_optlstring(L, 2, "", &size);
    if (size > 0 && SSL_write_ex(ssl, bytes, size, &written) != 1)
        return raise_openssl(L, "TLS write failed");
    push_outgoing(L, ssl);
    return 1;
}

static void define_type(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction gc)
{
    if (luaL_newmetatable(L, name)) {
        lua_newtable(L);
        luaL_setfuncs(L, methods, 0);
        lua_setfield(L, -2, "__index");
        lua_pushcfunction(L, gc);
        lua_setfield(L, -2, "__gc");
    }
    lua_pop(L, 1);
}

int luaopen_ltls_c(lua_State *L)
{
    static const luaL_Reg context_methods[] = {
        {"set_cert", set_cert}, {"set_ciphers", set_ciphers},
        {"set_ca", set_ca},     {"set_verify", set_verify},
        {NULL, NULL},
    };
    static const luaL_Reg session_methods[] = {
        {"handshake", handshake},
        {"finished", finished},
        {"read", read_plain},
        {"write", write_plain},
        {"close", close_session},
        {"set_ext_host_name", set_ext_host_name},
        {NULL, NULL},
    };
    static const luaL_Reg functions[] = {
        {"newctx", new_context}, {"newtls", new_session}, {NULL, NULL}};
    define_type(L, CONTEXT, context_methods, free_context);
    define_type(L, SESSION, session_methods, close_session);
    luaL_newlib(L, functions);
    return 1;
}
