/* The codec against msgpack-c, against the public vectors, and against itself on seeded values.
 * What programs see of it is in tests/values. */
#include "tests/unit/codec_fixture.h"

#include <jansson.h>
#include <msgpack.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define VECTORS "../shared/vectors/msgpack.json"

static const char generator[] =
    "local random = math.random\n"
    "local function scalar()\n"
    "  local kind = random(6)\n"
    "  if kind == 1 then return random(0) >> random(0, 63) end\n"
    "  if kind == 2 then return -(random(0) >> random(1, 63)) end\n"
    "  if kind == 3 then return (random() - 0.5) * 2.0 ^ random(-80, 80) end\n"
    "  if kind == 4 then return random(2) == 1 end\n"
    "  return string.char(random(0, 255)):rep(random(0, 1 << random(0, 9)))\n"
    "end\n"
    "function generate(depth)\n"
    "  if depth == 0 then return scalar() end\n"
    "  local t, most = {}, random(0, 3) * 20 // (depth * depth)\n"
    "  for i = 1, random(0, most) do t[i] = generate(random(0, depth - 1)) end\n"
    "  for _ = 1, random(-2, 2) do t[random(#t + 1)] = nil end\n"
    "  for _ = 1, random(-12, 12) do\n"
    "    t[random(3) == 1 and random(40) or scalar()] = generate(random(0, depth - 1))\n"
    "  end\n"
    "  return t\n"
    "end";

static void run(lua_State *L, const char *code)
{
    if (luaL_dostring(L, code) != LUA_OK) {
        print_error("%s\n", lua_tostring(L, -1));
        assert_true(false);
    }
}

static int open_state(void **state)
{
    *state = fixture_state();
    run(*state, generator);
    return 0;
}

static int close_state(void **state)
{
    lua_close(*state);
    return snapshot_total_bytes() == 0 ? 0 : -1;
}

static int seeds(void)
{
    const char *count = getenv("SEEDS");
    return count ? (int)strtol(count, NULL, 10) : 300;
}

/* Leaves the seed's value in `value`, and pushes its bytes. */
static void push_seeded(lua_State *L, int seed)
{
    lua_settop(L, 0);
    lua_pushinteger(L, seed);
    lua_setglobal(L, "seed");
    run(L, "math.randomseed(seed); value = generate(3); bytes = pack(value); return bytes");
}

static void seeded_values_come_back_the_same(void **state)
{
    for (int seed = 1; seed <= seeds(); seed++) {
        push_seeded(*state, seed);
        run(*state, "assert(same(value, unpack(bytes)), seed)\n"
                    "assert(#bytes == 1 or not pcall(unpack, bytes:sub(1, math.random(#bytes - "
                    "1))), seed)");
    }
}

static void seeded_values_read_the_same_when_shared(void **state)
{
    for (int seed = 1; seed <= seeds(); seed++) {
        push_seeded(*state, seed);
        run(*state,
            "local shared = index(bytes)\n"
            "for _ = 1, 4 do assert(same(value, shared) and same(shared, value), seed) end\n"
            "assert((#shared == 0 or shared[#shared] ~= nil) and shared[#shared + 1] == nil, "
            "seed)\n"
            "assert(pack(shared) == bytes, seed)");
    }
}

static void assert_reads_as(struct reader *reader, const msgpack_object *expected)
{
    struct item item = {0};
    assert_true(reader_next(reader, &item));
    switch (expected->type) {
    case MSGPACK_OBJECT_NIL:
        assert_int_equal(item.kind, ITEM_NIL);
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        assert_true(item.kind == ITEM_BOOLEAN && item.boolean == expected->via.boolean);
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        assert_int_equal(item.kind, expected->via.u64 > INT64_MAX ? ITEM_UNSIGNED : ITEM_INTEGER);
        assert_true(item.natural == expected->via.u64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        assert_true(item.kind == ITEM_INTEGER && item.integer == expected->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        assert_true(item.kind == ITEM_FLOAT && item.number == expected->via.f64);
        break;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        assert_true(item.kind == ITEM_STRING && item.size == expected->via.str.size);
        assert_true(item.size == 0 || item.bytes == expected->via.str.ptr);
        break;
    case MSGPACK_OBJECT_EXT:
        assert_true(item.kind == ITEM_EXTENSION && item.extension == expected->via.ext.type);
        assert_true(item.size == expected->via.ext.size && item.bytes == expected->via.ext.ptr);
        break;
    case MSGPACK_OBJECT_ARRAY:
        assert_true(item.kind == ITEM_ARRAY && item.size == expected->via.array.size);
        for (uint32_t i = 0; i < item.size; i++)
            assert_reads_as(reader, &expected->via.array.ptr[i]);
        break;
    case MSGPACK_OBJECT_MAP:
        assert_true(item.kind == ITEM_MAP && item.size == expected->via.map.size);
        for (uint32_t i = 0; i < item.size; i++) {
            assert_reads_as(reader, &expected->via.map.ptr[i].key);
            assert_reads_as(reader, &expected->via.map.ptr[i].val);
        }
        break;
    }
}

/* Returns whether msgpack-c writes these very bytes for what it read. */
static bool assert_agrees_with_msgpack_c(const char *bytes, size_t size)
{
    msgpack_unpacked theirs;
    msgpack_unpacked_init(&theirs);
    size_t used = 0;
    assert_int_equal(msgpack_unpack_next(&theirs, bytes, size, &used), MSGPACK_UNPACK_SUCCESS);
    assert_int_equal(used, size);
    struct reader reader = reader_of(bytes, size), skipper = reader,
                  cut = reader_of(bytes, size - 1);
    assert_reads_as(&reader, &theirs.data);
    assert_true(reader_skip(&skipper, 1));
    assert_true(reader_left(&reader) == 0 && reader_left(&skipper) == 0);
    assert_false(reader_skip(&cut, 1));

    msgpack_sbuffer again;
    msgpack_packer packer;
    msgpack_sbuffer_init(&again);
    msgpack_packer_init(&packer, &again, msgpack_sbuffer_write);
    msgpack_pack_object(&packer, theirs.data);
    bool is_same = again.size == size && memcmp(again.data, bytes, size) == 0;
    msgpack_sbuffer_destroy(&again);
    msgpack_unpacked_destroy(&theirs);
    return is_same;
}

static void msgpack_c_reads_and_writes_the_same_bytes(void **state)
{
    lua_State *L = *state;
    for (int seed = 1; seed <= seeds(); seed++) {
        push_seeded(L, seed);
        assert_true(assert_agrees_with_msgpack_c(lua_tostring(L, 1), lua_rawlen(L, 1)));
    }
    run(L, "local t = {}; for i = 1, 70000 do t[i] = i end\n"
           "local list = pack(t); t.mixed = true; return list, pack(t)");
    assert_true(assert_agrees_with_msgpack_c(lua_tostring(L, -2), lua_rawlen(L, -2)));
    assert_true(assert_agrees_with_msgpack_c(lua_tostring(L, -1), lua_rawlen(L, -1)));
}

static void push_json(lua_State *L, json_t *json)
{
    const char *key;
    json_t *value;
    size_t i;
    if (json_is_array(json) || json_is_object(json))
        lua_newtable(L);
    else if (json_is_string(json))
        lua_pushlstring(L, json_string_value(json), json_string_length(json));
    else if (json_is_number(json))
        lua_pushnumber(L, json_number_value(json));
    else if (json_is_boolean(json))
        lua_pushboolean(L, json_is_true(json));
    else
        lua_pushnil(L);
    json_array_foreach(json, i, value)
    {
        push_json(L, value);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    json_object_foreach(json, key, value)
    {
        push_json(L, value);
        lua_setfield(L, -2, key);
    }
}

static int agree(lua_State *L)
{
    assert_agrees_with_msgpack_c(lua_tostring(L, 1), lua_rawlen(L, 1));
    return 0;
}

static void public_vectors_decode_and_encode(void **state)
{
    lua_State *L = *state;
    json_t *vectors = json_load_file(VECTORS, JSON_DECODE_INT_AS_REAL, NULL);
    if (!vectors)
        skip();
    push_json(L, vectors);
    json_decref(vectors);
    lua_setglobal(L, "vectors");
    lua_register(L, "agree", agree);
    run(L,
        "local function unhex(text)\n"
        "  return (text:gsub('(%x%x)%-?', function(x) return string.char(tonumber(x, 16)) end))\n"
        "end\n"
        "local function floats(value)\n"
        "  if type(value) ~= 'table' then return math.type(value) and value + 0.0 or value end\n"
        "  for key, item in pairs(value) do value[key] = floats(item) end\n"
        "  return value\n"
        "end\n"
        "local count = 0\n"
        "for group, cases in pairs(vectors) do for _, case in ipairs(cases) do\n"
        "  local wanted = case.bignum and tonumber(case.bignum) or case.binary and "
        "unhex(case.binary)\n"
        "    or case.number or case.string or case.array or case.map or case.bool\n"
        "  local listed, again = {}, nil\n"
        "  for _, hex in ipairs(case.msgpack) do\n"
        "    local bytes = unhex(hex)\n"
        "    agree(bytes)\n"
        "    listed[bytes], count = true, count + 1\n"
        "    local ok, value = pcall(unpack, bytes)\n"
        "    assert(ok == not (case.ext or case.timestamp), hex)\n"
        "    if ok and not again then again = pack(value) end\n"
        "    assert(not ok or case.bignum and value == wanted or same(floats(value), wanted), "
        "hex)\n"
        "  end\n"
        "  local is_lua_type = again and not case.binary and (again:byte() ~= 0xcb or "
        "case.number)\n"
        "  local as_empty_map = again and again:gsub('\\x90$', '\\x80')\n"
        "  assert(not is_lua_type or listed[again] or listed[as_empty_map], case.msgpack[1])\n"
        "end end\n"
        "assert(count > 200)");
}

static void headers_cannot_claim_more_than_the_input_holds(void **state)
{
    run(*state, "local function refuses(pattern, bytes)\n"
                "  collectgarbage 'collect'; collectgarbage 'stop'\n"
                "  local before = collectgarbage 'count'\n"
                "  local ok, message = pcall(unpack, bytes)\n"
                "  assert(not ok and message:find(pattern), message)\n"
                "  assert((collectgarbage 'count' - before) * 1024 < 32 * #bytes + 16384)\n"
                "  assert(not pcall(index, bytes))\n"
                "end\n"
                "refuses('cut short', '\\xdd\\xff\\xff\\xff\\xff')\n"
                "refuses('cut short', '\\xdb\\x7f\\xff\\xff\\xffabc')\n"
                "refuses('not msgpack', '\\xc1')\n"
                "refuses('claims more', ('\\xdc\\xff\\xff'):rep(150) .. ('\\0'):rep(65535))\n"
                "refuses('too deep', ('\\x91'):rep(100000) .. '\\0')\n"
                "refuses('nil or NaN', '\\x81\\xc0\\x01')\n"
                "refuses('extension 1', '\\xd7\\x01' .. ('\\0'):rep(8))");
}

static void a_pointer_is_good_in_its_own_process_only(void **state)
{
    lua_State *L = *state;
    lua_pushlightuserdata(L, L);
    lua_setglobal(L, "pointer");
    run(L, "bytes = pack { pointer }; assert(unpack(bytes)[1] == pointer)");
    fixture_incarnation++;
    run(L, "assert(select(2, pcall(unpack, bytes)):find 'another process')");
}

static void a_frozen_value_is_a_reference_that_expands_to_its_bytes(void **state)
{
    lua_State *L = *state;
    run(L, "value = { rows = { ('x'):rep(1 << 22) } }; frozen = index(pack(value))\n"
           "return 1, { frozen.rows }, frozen");
    struct message *message = codec_pack_message(L, 1, CODEC_THIS_NODE);
    assert_true(message->size < 32);
    assert_int_equal(codec_unpack_message(L, message), 3);
    assert_true(lua_rawequal(L, 3, 6));

    size_t size;
    char *bytes = message->owner->expand(message, &size);
    message_free(message);
    lua_pushlstring(L, bytes, size);
    free(bytes);
    lua_setglobal(L, "bytes");
    run(L, "assert(bytes == pack(1, { value.rows }, value))");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_state, close_state)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(seeded_values_come_back_the_same),
        CASE(seeded_values_read_the_same_when_shared),
        CASE(msgpack_c_reads_and_writes_the_same_bytes),
        CASE(public_vectors_decode_and_encode),
        CASE(headers_cannot_claim_more_than_the_input_holds),
        CASE(a_pointer_is_good_in_its_own_process_only),
        CASE(a_frozen_value_is_a_reference_that_expands_to_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
