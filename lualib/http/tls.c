/* ltls.c: its settings and contexts. */
#include "lualib/http/tls.h"

#include "node/config/config.h"

#include <openssl/err.h>
#include <pthread.h>
#include <string.h>

#define CONTEXT "ltls.context"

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

X509_STORE *tls_shared_roots(void)
{
    pthread_once(&shared_roots_once, load_shared_roots);
    return shared_roots;
}

int tls_raise(lua_State *L, const char *what)
{
    unsigned long code = ERR_get_error();
    const char *why =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return luaL_error(L, "%s: %s", what, why ? why : "the connection is closed or broken");
}

struct context *tls_check_context(lua_State *L, int index)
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
        return tls_raise(L, "cannot make a TLS context");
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
    SSL_CTX *settings = tls_check_context(L, 1)->settings;
    const char *chain = luaL_checkstring(L, 2), *key = luaL_checkstring(L, 3);
    if (SSL_CTX_use_certificate_chain_file(settings, chain) != 1)
        return tls_raise(L, lua_pushfstring(L, "cannot use the certificate %s", chain));
    if (SSL_CTX_use_PrivateKey_file(settings, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(settings) != 1)
        return tls_raise(L, lua_pushfstring(L, "cannot use the key %s with %s", key, chain));
    return 0;
}

static int set_ciphers(lua_State *L)
{
    if (SSL_CTX_set_cipher_list(tls_check_context(L, 1)->settings, luaL_checkstring(L, 2)) != 1)
        return tls_raise(L, "cannot use the cipher list");
    return 0;
}

static int set_ca(lua_State *L)
{
    struct context *context = tls_check_context(L, 1);
    const char *path = luaL_checkstring(L, 2);
    if (SSL_CTX_load_verify_file(context->settings, path) != 1)
        return tls_raise(L, lua_pushfstring(L, "cannot trust %s", path));
    context->has_own_roots = true;
    return 0;
}

static int set_verify(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TBOOLEAN);
    tls_check_context(L, 1)->verifies = lua_toboolean(L, 2);
    return 0;
}

void tls_define_type(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction gc)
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
    static const luaL_Reg functions[] = {
        {"newctx", new_context}, {"newtls", tls_new_session}, {NULL, NULL}};
    tls_define_type(L, CONTEXT, context_methods, free_context);
    tls_define_sessions(L);
    luaL_newlib(L, functions);
    return 1;
}
