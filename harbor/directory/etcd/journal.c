#include "harbor/directory/etcd/journal.h"

#include "node/codec/reader.h"
#include "node/codec/writer.h"

void piece_write(struct buffer *out, const struct piece *piece)
{
    writer_uint64(out, piece->lease);
    writer_uint64(out, piece->number);
    writer_uint64(out, piece->is_last);
    writer_string(out, piece->bytes, piece->size);
}

bool piece_read(struct piece *piece, const void *bytes, size_t size)
{
    struct reader reader = reader_of(bytes, size);
    uint64_t is_last = 0;
    bool is_whole = reader_uint64(&reader, &piece->lease) &&
                    reader_uint64(&reader, &piece->number) && reader_uint64(&reader, &is_last) &&
                    reader_string(&reader, &piece->bytes, &piece->size);
    piece->is_last = is_last;
    return is_whole;
}

static struct author *add_author(struct journal *journal, uint64_t lease)
{
    struct author *author = must_zalloc(sizeof *author);
    map_put(&journal->authors, lease, author);
    return author;
}

static void free_author(struct author *author)
{
    buffer_free(&author->unfinished);
    free(author);
}

bool journal_apply(struct journal *journal, uint64_t revision, const struct piece *piece)
{
    struct store_user *user = journal->user;
    struct author *author = map_get(&journal->authors, piece->lease);
    if (piece->number == PIECE_END_OF_LEASE) {
        if (author) {
            free_author(map_remove(&journal->authors, piece->lease));
            user->expired(user, revision, piece->lease);
        }
        return true;
    }
    uint64_t seen = author ? author->pieces : 0;
    if (piece->number != seen + 1)
        return piece->number <= seen;

    if (!author)
        author = add_author(journal, piece->lease);
    author->pieces++;
    buffer_append(&author->unfinished, piece->bytes, piece->size);
    if (piece->is_last) {
        struct buffer command = author->unfinished;
        author->unfinished = (struct buffer){0};
        user->deliver(user, revision, piece->lease, command.bytes, command.size);
        buffer_free(&command);
    }
    return true;
}

uint64_t journal_save(struct journal *journal, struct buffer *snapshot)
{
    writer_uint64(snapshot, journal->authors.count);
    MAP_EACH (entry, &journal->authors) {
        const struct author *author = entry->value;
        writer_uint64(snapshot, entry->id);
        writer_uint64(snapshot, author->pieces);
        writer_string(snapshot, author->unfinished.bytes, author->unfinished.size);
    }
    return journal->user->save(journal->user, snapshot);
}

static bool read_authors(struct journal *journal, struct reader *reader)
{
    uint64_t count, lease, pieces;
    if (!reader_uint64(reader, &count))
        return false;
    for (; count > 0; count--) {
        const char *bytes;
        size_t size;
        if (!reader_uint64(reader, &lease) || !reader_uint64(reader, &pieces) ||
            !reader_string(reader, &bytes, &size) || map_get(&journal->authors, lease))
            return false;
        struct author *author = add_author(journal, lease);
        author->pieces = pieces;
        buffer_append(&author->unfinished, bytes, size);
    }
    return true;
}

int journal_restore(struct journal *journal, uint64_t revision, const char *bytes, size_t size,
                    struct error *err)
{
    journal_clear(journal);
    if (size == 0)
        return journal->user->restore(journal->user, revision, NULL, 0, err);
    struct reader reader = reader_of(bytes, size);
    if (!read_authors(journal, &reader))
        return fail(err, "the snapshot is damaged");
    size_t left = reader_left(&reader);
    return journal->user->restore(journal->user, revision, bytes + size - left, left, err);
}

void journal_clear(struct journal *journal)
{
    MAP_EACH (entry, &journal->authors)
        free_author(entry->value);
    map_free(&journal->authors);
}
