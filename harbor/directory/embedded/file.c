#include "harbor/directory/embedded/file.h"

#include "node/sched/loop.h"

#include <fcntl.h>
#include <sodium.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPLICATION_ID 0x536b7948 /* "SkyH" */
#define SCHEMA_VERSION 1
#define ROW_BYTES ((size_t)16 << 20)
/* An empty file that is there unless the last write failed. To remove it takes no room. */
#define COMPLETE_NAME DIRECTORY_FILE_NAME "-complete"

struct file {
    struct disk disk;
    char *path;
    /* The thread's, once it runs. */
    sqlite3 *db;
    sqlite3_stmt *insert;
    int64_t rows;
    bool is_syncing, is_complete;
    int folder;
    /* The semaphore hands these to the thread, and the job hands them back. */
    uv_sem_t has_work;
    struct disk_write *write;
    struct error err;
    int status;
    struct loop_job finished;
};

/* SQLite does not notice damage inside a row. The position is the key, so none can go missing. */
static int64_t checksum(int64_t position, const void *bytes, size_t size)
{
    uint8_t key[crypto_shorthash_siphash24_KEYBYTES] = {0}, sum[crypto_shorthash_siphash24_BYTES];
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof position; i++)
        key[i] = (uint8_t)((uint64_t)position >> 8 * i);
    crypto_shorthash_siphash24(sum, bytes, size, key);
    for (size_t i = 0; i < sizeof sum; i++)
        number |= (uint64_t)sum[i] << 8 * i;
    return (int64_t)number;
}

static bool run(struct file *file, const char *sql)
{
    return sqlite3_exec(file->db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static const char *trouble(struct file *file)
{
    int code = sqlite3_errcode(file->db) & 0xff, system = sqlite3_system_errno(file->db);
    if (code == SQLITE_BUSY)
        return "another process has it open; give each node a datadir of its own";
    if (code == SQLITE_FULL)
        return "the disk is full";
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return "it is corrupt";
    return (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system ? strerror(system)
                                                                       : sqlite3_errmsg(file->db);
}

/* ---- Writing */

static bool insert_rows(struct file *file, const struct buffer *bytes, int64_t *rows)
{
    for (size_t at = 0; at < bytes->size; at += ROW_BYTES) {
        size_t size = MIN_OF(bytes->size - at, ROW_BYTES);
        sqlite3_bind_int64(file->insert, 1, ++*rows);
        sqlite3_bind_int64(file->insert, 2, checksum(*rows, bytes->bytes + at, size));
        sqlite3_bind_blob64(file->insert, 3, bytes->bytes + at, size, SQLITE_STATIC);
        sqlite3_step(file->insert);
        if (sqlite3_reset(file->insert) != SQLITE_OK)
            return false;
    }
    return true;
}

static void mark_complete(struct file *file, bool is_complete)
{
    if (is_complete == file->is_complete)
        return;
    file->is_complete = is_complete;
    if (is_complete)
        close(openat(file->folder, COMPLETE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    else
        unlinkat(file->folder, COMPLETE_NAME, 0);
    fsync(file->folder);
}

static bool set_syncing(struct file *file, bool syncs)
{
    if (syncs != file->is_syncing &&
        !run(file, syncs ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"))
        return false;
    file->is_syncing = syncs;
    return true;
}

static int store(struct file *file, const struct disk_write *write)
{
    /* The frame of such a snapshot has the wrong size, and could not be read again. */
    if (write->bytes.size > UINT32_MAX)
        return fail(&file->err, "cannot write %s: the directory is over 4 GiB", file->path);
    /* SQLite would go on writing to it, for nobody. */
    int has_moved = 0;
    sqlite3_file_control(file->db, NULL, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return fail(&file->err, "cannot write %s: it has been removed or replaced", file->path);
    int64_t rows = write->replaces ? 0 : file->rows;
    if (set_syncing(file, write->syncs) && run(file, "BEGIN") &&
        (!write->replaces || run(file, "DELETE FROM log")) &&
        insert_rows(file, &write->bytes, &rows) && run(file, "COMMIT")) {
        file->rows = rows;
        return 0;
    }
    fail(&file->err, "cannot write %s: %s", file->path, trouble(file));
    run(file, "ROLLBACK");
    return -1;
}

static void close_database(struct file *file)
{
    sqlite3_finalize(file->insert);
    sqlite3_close(file->db);
    close(file->folder);
}

static void write_until_last(void *argument)
{
    struct file *file = argument;
    pthread_setname_np(pthread_self(), "directory");
    for (bool is_last = false; !is_last;) {
        uv_sem_wait(&file->has_work);
        file->status = store(file, file->write);
        mark_complete(file, file->status == 0);
        if ((is_last = file->write->is_last))
            close_database(file);
        loop_post(&file->finished);
    }
}

static void begin_write(struct disk *disk, struct disk_write *write)
{
    struct file *file = CONTAINER_OF(disk, struct file, disk);
    file->write = write;
    uv_sem_post(&file->has_work);
}

static void finish_write(struct loop_job *job)
{
    struct file *file = CONTAINER_OF(job, struct file, finished);
    struct error err = file->err; /* `done` may begin the next write */
    file->write->done(file->write, file->status == 0 ? NULL : err.text);
}

/* ---- Opening */

static int make_folder(const char *folder, struct error *err)
{
    char *path = must_format("%s/", folder);
    int status = 0;
    for (char *slash = path; status == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            status = fail(err, "cannot make the folder %s for datadir: %s", path, strerror(errno));
    }
    free(path);
    return status;
}

static bool read_number(struct file *file, const char *sql, int *number)
{
    sqlite3_stmt *query;
    if (sqlite3_prepare_v2(file->db, sql, -1, &query, NULL) != SQLITE_OK)
        return false;
    *number = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int(query, 0) : 0;
    return sqlite3_finalize(query) == SQLITE_OK;
}

static int read_rows(struct file *file, struct buffer *saved, struct error *err)
{
    static const char sql[] = "SELECT checksum, bytes FROM log ORDER BY position";
    sqlite3_stmt *query;
    if (sqlite3_prepare_v2(file->db, sql, -1, &query, NULL) != SQLITE_OK)
        return fail(err, "%s", trouble(file));
    bool is_intact = true;
    while (is_intact && sqlite3_step(query) == SQLITE_ROW) {
        const void *bytes = sqlite3_column_blob(query, 1);
        size_t size = (size_t)sqlite3_column_bytes(query, 1);
        is_intact = bytes && sqlite3_column_int64(query, 0) == checksum(++file->rows, bytes, size);
        if (is_intact)
            buffer_append(saved, bytes, size);
    }
    if (sqlite3_finalize(query) != SQLITE_OK)
        return fail(err, "%s", trouble(file));
    return is_intact ? 0 : fail(err, "it is corrupt");
}

static bool make_schema(struct file *file)
{
    char *sql = must_format("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d;"
                            "CREATE TABLE log (position INTEGER PRIMARY KEY, checksum INTEGER, "
                            "bytes BLOB); COMMIT",
                            APPLICATION_ID, SCHEMA_VERSION);
    mark_complete(file, true);
    bool is_made = run(file, sql);
    free(sql);
    return is_made;
}

static int load(struct file *file, struct buffer *saved, struct error *err)
{
    struct stat before;
    bool has_bytes = stat(file->path, &before) == 0 && before.st_size > 0;
    int application, version, pages;
    if (sqlite3_open(file->path, &file->db) != SQLITE_OK ||
        sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL) != SQLITE_OK ||
        !run(file, "PRAGMA locking_mode = EXCLUSIVE") ||
        !read_number(file, "PRAGMA application_id", &application) ||
        !read_number(file, "PRAGMA user_version", &version) ||
        !read_number(file, "PRAGMA page_count", &pages))
        return fail(err, "%s", trouble(file));
    if (pages == 0 && has_bytes && before.st_size < 512)
        return fail(err, "it is corrupt");
    if (pages > 0 && application != APPLICATION_ID)
        return fail(err, "it is not a skyharbor directory");
    if (version > SCHEMA_VERSION)
        return fail(err, "it was written by a newer release (schema %d; this one reads %d)",
                    version, SCHEMA_VERSION);
    if (pages > 0 && read_rows(file, saved, err) != 0)
        return -1;
    if ((pages == 0 && !make_schema(file)) ||
        !run(file, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                   "PRAGMA journal_size_limit = 8388608; BEGIN EXCLUSIVE; COMMIT") ||
        sqlite3_prepare_v2(file->db, "INSERT INTO log VALUES (?, ?, ?)", -1, &file->insert, NULL))
        return fail(err, "%s", trouble(file));
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    file->is_complete = faccessat(file->folder, COMPLETE_NAME, F_OK, 0) == 0;
    file->disk.was_behind = !file->is_complete;
    return 0;
}

struct disk *directory_file_open(const char *folder, struct buffer *saved, struct error *err)
{
    if (make_folder(folder, err) != 0)
        return NULL;
    struct file *file = must_zalloc(sizeof *file);
    file->disk.write = begin_write;
    file->finished.run = finish_write;
    file->path = must_format("%s/" DIRECTORY_FILE_NAME, folder);
    file->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uv_sem_init(&file->has_work, 0);
    struct error cause;
    uv_thread_t thread;
    if (load(file, saved, &cause) == 0) {
        int status = uv_thread_create(&thread, write_until_last, file);
        if (status == 0) {
            pthread_detach(thread);
            return &file->disk;
        }
        fail(&cause, "%s", uv_strerror(status));
    }
    fail(err, "cannot use %s: %s; it is left as it is", file->path, cause.text);
    close_database(file);
    free(file->path);
    free(file);
    return NULL;
}
