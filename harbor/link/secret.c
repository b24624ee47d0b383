#include "harbor/link/secret.h"

#include "node/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#define HEX_DIGITS (2 * (size_t)LINK_SECRET_BYTES)
#define FILE_MAX_BYTES 4096

static bool ends_word(char c)
{
    return isspace((unsigned char)c) || c == ',' || c == '#';
}

static int add_secret(const char *word, size_t size, struct link_secrets *secrets,
                      struct error *err)
{
    if (secrets->count == LINK_SECRETS_MAX)
        return fail(err, "has more than %d secrets", LINK_SECRETS_MAX);
    if (size != HEX_DIGITS || sodium_hex2bin(secrets->keys[secrets->count], LINK_SECRET_BYTES, word,
                                             size, NULL, NULL, NULL) != 0)
        return fail(err, "must be 64 hex digits; make one with `openssl rand -hex 32`");
    secrets->count++;
    return 0;
}

int secret_parse(const char *text, size_t size, struct link_secrets *secrets, struct error *err)
{
    const char *at = text, *end = text + size;
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        at += 3;
    secrets->count = 0;
    while (at < end) {
        const char *word = at++;
        if (*word == '#') {
            while (at < end && *at != '\n' && *at != '\r')
                at++;
        } else if (!ends_word(*word)) {
            while (at < end && !ends_word(*at))
                at++;
            if (add_secret(word, (size_t)(at - word), secrets, err) != 0)
                return -1;
        }
    }
    return secrets->count > 0 ? 0 : add_secret("", 0, secrets, err);
}

int secret_read_file(const char *path, struct link_secrets *secrets, struct error *err)
{
    char text[FILE_MAX_BYTES + 1];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    int code = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (code != 0)
        return fail(err, "cannot read the secret in %s: %s", path, strerror(code));
    if (size > FILE_MAX_BYTES)
        return fail(err, "the secret in %s is longer than %d bytes", path, FILE_MAX_BYTES);

    struct link_secrets found;
    struct error cause;
    int result = secret_parse(text, size, &found, &cause);
    if (result == 0) {
        snprintf(found.origin, sizeof found.origin, "%s", path);
        *secrets = found;
    } else {
        fail(err, "the secret in %s %s", path, cause.text);
    }
    sodium_memzero(text, sizeof text);
    sodium_memzero(&found, sizeof found);
    return result;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static bool write_new_secret(int fd)
{
    uint8_t key[LINK_SECRET_BYTES];
    char line[HEX_DIGITS + 1];
    randombytes_buf(key, sizeof key);
    sodium_bin2hex(line, sizeof line, key, sizeof key);
    line[HEX_DIGITS] = '\n';
    bool written = write(fd, line, sizeof line) == (ssize_t)sizeof line && fsync(fd) == 0;
    sodium_memzero(key, sizeof key);
    sodium_memzero(line, sizeof line);
    return written;
}

int secret_make_file(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0)
        return 0;
    /* Nodes may start together. A link appears whole, and only for the first of them. */
    char *draft = must_format("%s.XXXXXX", path);
    make_folders(draft);
    int fd = mkstemp(draft), result = 0;
    if (fd < 0 || !write_new_secret(fd) || (link(draft, path) != 0 && errno != EEXIST))
        result = fail(err, "cannot make a secret in %s: %s; set `secret` or `secret_file`", path,
                      strerror(errno));
    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    free(draft);
    return result;
}

static char *default_path(struct error *err)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    if (folder && folder[0] == '/')
        return must_format("%s/skyharbor/secret", folder);
    char home[PATH_MAX];
    if (uv_os_homedir(home, &(size_t){sizeof home}) == 0)
        return must_format("%s/.config/skyharbor/secret", home);
    fail(err, "there is no home folder to keep a secret in; set `secret` or `secret_file`");
    return NULL;
}

int secret_load(struct link_secrets *secrets, char **path, struct error *err)
{
    const char *text = config_text("secret"), *file = config_text("secret_file");
    *path = NULL;
    if (text) {
        snprintf(secrets->origin, sizeof secrets->origin, "this node's `secret`");
        return secret_parse(text, strlen(text), secrets, err);
    }
    *path = file ? must_strdup(file) : default_path(err);
    if (*path && (file || secret_make_file(*path, err) == 0) &&
        secret_read_file(*path, secrets, err) == 0)
        return 0;
    free(*path);
    *path = NULL;
    return -1;
}

static int check_secret(const char *value, struct error *err)
{
    if (config_text("secret_file"))
        return fail(err, "secret and secret_file are both set; keep one");
    struct link_secrets secrets;
    struct error cause;
    int result = secret_parse(value, strlen(value), &secrets, &cause);
    sodium_memzero(&secrets, sizeof secrets);
    return result == 0 ? 0 : fail(err, "secret %s", cause.text);
}

const struct config_key secret_config_keys[] = {
    {.name = "secret",
     .kind = CONFIG_TEXT,
     .secret = true,
     .check = check_secret,
     .is_common_word = true,
     .help = "64 hex digits that all linked nodes share; up to 4, apart by commas, are accepted"},
    {.name = "secret_file",
     .kind = CONFIG_TEXT,
     .help = "A file with the secrets, read again for new connections; by default "
             "~/.config/skyharbor/secret"},
    {0},
};
