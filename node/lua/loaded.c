/* What each service has loaded: which version of each file, for reloading, and how much memory its
 * copies take, for the advice to pool. */
#include "node/log/log.h"
#include "node/lua/code.h"
#include "node/lua/code_cache.h"
#include "node/lua/runtime.h"

#include <pthread.h>

enum {
    NOTABLE_BYTES = 16 << 10,
    WASTEFUL_BYTES = 256 << 20
};

struct file {
    struct code *code;
    uint32_t path_hash; /* the code's, here so that a search stays within the list */
    bool is_mixed;
};

struct loaded {
    struct file *files; /* in the order of their hashes */
    size_t count;
    size_t copied_bytes;
    _Atomic size_t *all_copied_bytes; /* of the services with its name; never freed */
};

static void forget(lua_State *L, void *state)
{
    const struct loaded *loaded = state;
    for (size_t i = 0; i < loaded->count; i++)
        code_release(loaded->files[i].code);
    free(loaded->files);
    if (loaded->all_copied_bytes)
        *loaded->all_copied_bytes -= loaded->copied_bytes;
}

static const struct host_part part = {.size = sizeof(struct loaded), .close = forget};

/* Sets `at` to the file's place, or returns false and sets it to where the file belongs. */
static bool find_file(const struct loaded *loaded, const struct code *code, size_t *at)
{
    *at = 0;
    for (size_t end = loaded->count; *at < end;) {
        size_t middle = (*at + end) / 2;
        if (loaded->files[middle].path_hash < code->path_hash)
            *at = middle + 1;
        else
            end = middle;
    }
    for (; *at < loaded->count && loaded->files[*at].path_hash == code->path_hash; ++*at) {
        if (strcmp(loaded->files[*at].code->path, code->path) == 0)
            return true;
    }
    return false;
}

static bool has_same_text(const struct code *a, const struct code *b)
{
    return a == b || (a->text.size == b->text.size &&
                      memcmp(a->text.bytes, b->text.bytes, a->text.size) == 0);
}

void loaded_note(struct host *host, struct code *code, bool replaces)
{
    if (host->has_exited)
        return;
    struct loaded *loaded = host_part(host, &part);
    size_t at;
    code->references++;
    if (find_file(loaded, code, &at)) {
        struct file *file = &loaded->files[at];
        file->is_mixed = !replaces && (file->is_mixed || !has_same_text(file->code, code));
        code_release(file->code);
        file->code = code;
        return;
    }
    loaded->files = must_realloc(loaded->files, (loaded->count + 1) * sizeof *loaded->files);
    struct file *place = &loaded->files[at];
    memmove(place + 1, place, (loaded->count++ - at) * sizeof *place);
    *place = (struct file){code, code->path_hash};
}

bool code_cache_loaded_file(const struct host *host, size_t index, struct loaded_file *file)
{
    const struct loaded *loaded = host_find_part(host, &part);
    if (!loaded || index >= loaded->count)
        return false;
    const struct code *code = loaded->files[index].code;
    *file = (struct loaded_file){code->path, code->text.bytes, code->text.size, code->version,
                                 loaded->files[index].is_mixed};
    return true;
}

void code_cache_adopt(struct host *host, const char *path, lua_Integer version)
{
    struct code *code = code_find(path);
    if (code) {
        loaded_note(host, code, code->version == version);
        code_release(code);
    }
}

static _Atomic size_t *total_for(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct map totals_by_name;
    pthread_mutex_lock(&lock);
    void *total = map_get_text(&totals_by_name, name, strlen(name));
    if (!total)
        map_put_text(&totals_by_name, name, strlen(name),
                     total = must_zalloc(sizeof(_Atomic size_t)));
    pthread_mutex_unlock(&lock);
    return total;
}

void loaded_count_copy(struct host *host, size_t bytes)
{
    static atomic_flag has_advised = ATOMIC_FLAG_INIT;
    if (bytes < NOTABLE_BYTES || host->has_exited)
        return;
    struct loaded *loaded = host_part(host, &part);
    const char *name = host->service->name;
    if (!loaded->all_copied_bytes)
        loaded->all_copied_bytes = total_for(name);
    loaded->copied_bytes += bytes;
    size_t all_bytes = atomic_fetch_add(loaded->all_copied_bytes, bytes) + bytes;
    if (all_bytes - loaded->copied_bytes > WASTEFUL_BYTES &&
        !atomic_flag_test_and_set(&has_advised))
        log_warning(NULL,
                    "the instances of '%s' hold over 256 MB of duplicate code; pooled = \"%s\" in "
                    "the config would save it",
                    name, name);
}
