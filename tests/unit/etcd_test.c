/* The parts of the etcd store that need no etcd. */
#include "harbor/directory/etcd/journal.h"
#include "harbor/directory/etcd/layout.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A copy of the directory that is just the story of what it was told. */
struct reader {
    struct store_user user;
    struct journal journal;
    struct buffer story;
};

static int restore(struct store_user *user, uint64_t revision, const void *bytes, size_t size,
                   struct error *err)
{
    struct buffer *story = &CONTAINER_OF(user, struct reader, user)->story;
    story->size = 0;
    buffer_printf(story, "%.*s", (int)size, size ? (const char *)bytes : "");
    return 0;
}

static uint64_t save(struct store_user *user, struct buffer *snapshot)
{
    const struct buffer *story = &CONTAINER_OF(user, struct reader, user)->story;
    buffer_append(snapshot, story->bytes, story->size);
    return 1;
}

static void deliver(struct store_user *user, uint64_t revision, uint64_t lease, const void *bytes,
                    size_t size)
{
    buffer_printf(&CONTAINER_OF(user, struct reader, user)->story, "%d:%d:%.*s ", (int)revision,
                  (int)lease, (int)size, (const char *)bytes);
}

static void expired(struct store_user *user, uint64_t revision, uint64_t lease)
{
    buffer_printf(&CONTAINER_OF(user, struct reader, user)->story, "%d:%d:end ", (int)revision,
                  (int)lease);
}

static void open_reader(struct reader *reader)
{
    *reader = (struct reader){
        .user = {.restore = restore, .save = save, .deliver = deliver, .expired = expired},
        .journal.user = &reader->user};
}

static void close_reader(struct reader *reader)
{
    journal_clear(&reader->journal);
    buffer_free(&reader->story);
}

static bool feed(struct reader *reader, uint64_t revision, uint64_t lease, uint64_t number,
                 bool is_last, const char *text)
{
    struct piece piece = {lease, number, is_last, text, strlen(text)};
    struct buffer bytes = {0};
    piece_write(&bytes, &piece);
    assert_false(piece_read(&piece, bytes.bytes, bytes.size - 1));
    assert_true(piece_read(&piece, bytes.bytes, bytes.size));
    bool result = journal_apply(&reader->journal, revision, &piece);
    buffer_free(&bytes);
    return result;
}

static void a_command_arrives_once_at_its_last_piece(void **state)
{
    struct reader reader;
    open_reader(&reader);
    assert_true(feed(&reader, 10, 7, 1, false, "ab"));
    assert_true(feed(&reader, 11, 8, 1, true, "other"));
    assert_true(feed(&reader, 12, 7, 1, false, "ab"));
    assert_true(feed(&reader, 13, 7, 2, true, "cd"));
    assert_true(feed(&reader, 14, 7, 2, true, "cd"));
    assert_string_equal(reader.story.bytes, "11:8:other 13:7:abcd ");
    assert_false(feed(&reader, 15, 7, 4, true, "after a gap"));
    close_reader(&reader);
}

static void a_lease_ends_once_and_drops_its_unfinished_command(void **state)
{
    struct reader reader;
    open_reader(&reader);
    assert_true(feed(&reader, 10, 7, 1, false, "half"));
    assert_true(feed(&reader, 11, 7, PIECE_END_OF_LEASE, false, ""));
    assert_true(feed(&reader, 12, 7, PIECE_END_OF_LEASE, false, ""));
    assert_string_equal(reader.story.bytes, "11:7:end ");
    assert_int_equal(reader.journal.authors.count, 0);
    close_reader(&reader);
}

static void a_snapshot_may_fall_inside_a_command(void **state)
{
    struct reader first, second;
    open_reader(&first);
    open_reader(&second);
    feed(&first, 10, 7, 1, true, "one");
    feed(&first, 11, 7, 2, false, "tw");
    struct buffer snapshot = {0};
    struct error err;
    journal_save(&first.journal, &snapshot);
    assert_int_equal(journal_restore(&second.journal, 1, snapshot.bytes, 4, &err), -1);
    assert_int_equal(journal_restore(&second.journal, 1, snapshot.bytes, snapshot.size, &err), 0);
    assert_true(feed(&second, 13, 7, 2, false, "tw"));
    assert_true(feed(&second, 14, 7, 3, true, "o"));
    assert_string_equal(second.story.bytes, "10:7:one 14:7:two ");
    buffer_free(&snapshot);
    close_reader(&first);
    close_reader(&second);
}

/* These bytes are in users' etcd, so every later version has to read them. */
static void format_1_is_read(void **state)
{
    struct reader reader;
    open_reader(&reader);
    struct error err;
    static const char snapshot[] = "\x01\x07\x02\xa2twSTATE ", bytes[] = "\x07\x03\x01\xa1o";
    assert_int_equal(journal_restore(&reader.journal, 1, snapshot, sizeof snapshot - 1, &err), 0);
    struct piece piece;
    assert_true(piece_read(&piece, bytes, sizeof bytes - 1));
    assert_true(journal_apply(&reader.journal, 5, &piece));
    assert_string_equal(reader.story.bytes, "STATE 5:7:two ");
    close_reader(&reader);
}

static void bytes_of_every_length_survive_the_gateway(void **state)
{
    static const char bytes[] = "\0\xff\0=\0";
    for (size_t size = 0; size < sizeof bytes; size++) {
        json_t *put = etcd_put("key", bytes, size, INT64_MAX);
        const json_t *pair = json_object_get(put, "request_put");
        struct buffer back = {0};
        assert_true(etcd_bytes(pair, "value", &back));
        assert_int_equal(back.size, size);
        assert_memory_equal(back.bytes, bytes, size);
        assert_int_equal(etcd_number(pair, "lease"), INT64_MAX);
        assert_int_equal(etcd_number(pair, "left out"), 0);
        buffer_free(&back);
        json_decref(put);
    }
}

static void a_location_has_defaults(void **state)
{
    struct etcd_location location;
    struct error err;
    assert_int_equal(etcd_location_parse(&location, "etcds://a:1, b,[::1],[::2]:7/x/y/", &err), 0);
    assert_true(location.secure);
    assert_int_equal(location.member_count, 4);
    assert_string_equal(location.members[0], "a:1");
    assert_string_equal(location.members[1], "b:2379");
    assert_string_equal(location.members[2], "[::1]:2379");
    assert_string_equal(location.members[3], "[::2]:7");
    assert_string_equal(location.prefix, "/x/y");
    assert_int_equal(etcd_location_parse(&location, "etcd://a", &err), 0);
    assert_false(location.secure);
    assert_string_equal(location.prefix, "/skyharbor");
}

static void a_bad_location_is_explained_without_its_password(void **state)
{
    static const char *const cases[][2] = {
        {"http://a:2379", "write it as"},
        {"etcd://", "member 1"},
        {"etcd://a,,b/x", "member 2"},
        {"etcd://a?b/x", "member 1"},
        {"etcd://a:99999/x", "port"},
        {"etcd://a:1,etcd://b:2/x", "once"},
        {"etcd://me:hunter2@a/x", "directory_password"},
        {"etcd://a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a", "more than 16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct etcd_location location;
        struct error err;
        assert_int_equal(etcd_location_parse(&location, cases[i][0], &err), -1);
        if (!strstr(err.text, cases[i][1]) || strstr(err.text, "hunter2"))
            fail_msg("%s: %s", cases[i][0], err.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_arrives_once_at_its_last_piece),
        cmocka_unit_test(a_lease_ends_once_and_drops_its_unfinished_command),
        cmocka_unit_test(a_snapshot_may_fall_inside_a_command),
        cmocka_unit_test(format_1_is_read),
        cmocka_unit_test(bytes_of_every_length_survive_the_gateway),
        cmocka_unit_test(a_location_has_defaults),
        cmocka_unit_test(a_bad_location_is_explained_without_its_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
