#include "node/config/value.h"

#include "node/socket/endpoint.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* These keep a value exact in a double, and its nanoseconds within 63 bits. */
#define LARGEST_NUMBER (INT64_C(1) << 53)
#define LARGEST_SECONDS INT64_C(1000000000)

/* Returns what follows the number, or NULL when there is none. */
static const char *read_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end == text || !isfinite(*number) ? NULL : end + strspn(end, " ");
}

/* 0 when it is no unit. */
static double unit_bytes(const char *unit)
{
    static const char *const spellings[][3] = {
        {"", "B", "bytes"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    for (size_t power = 0; power < COUNT_OF(spellings); power++) {
        for (size_t i = 0; i < COUNT_OF(spellings[power]); i++) {
            if (strcasecmp(unit, spellings[power][i]) == 0)
                return (double)(UINT64_C(1) << (10 * power));
        }
    }
    return 0;
}

static int parse_number(const struct config_key *key, const char *text, double *number,
                        struct error *err)
{
    const char *rest = read_number(text, number);
    const char *wanted = "a whole number";
    int64_t largest = LARGEST_NUMBER;
    bool good;
    if (key->kind == CONFIG_BYTES) {
        wanted = "a size in bytes, as a number or as in \"64MiB\",";
        good = rest && unit_bytes(rest) > 0;
        *number = good ? floor(*number * unit_bytes(rest)) : 0;
    } else if (key->kind == CONFIG_SECONDS) {
        wanted = "a number of seconds";
        largest = LARGEST_SECONDS;
        good = rest && !*rest;
    } else {
        good = rest && !*rest && *number == floor(*number);
    }
    int64_t highest = key->highest ? MIN_OF(key->highest, largest) : largest;
    if (good && *number >= (double)key->lowest && *number <= (double)highest)
        return 0;
    if (!key->highest && *number <= (double)highest)
        return fail(err, "it must be %s from %" PRId64 " up", wanted, key->lowest);
    return fail(err, "it must be %s from %" PRId64 " to %" PRId64, wanted, key->lowest, highest);
}

static int parse_boolean(const char *text, double *number, struct error *err)
{
    *number = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (*number > 0 || strcmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return 0;
    return fail(err, "it must be true or false");
}

int config_parse_address(const char *text, double *port, struct error *err)
{
    struct endpoint endpoint;
    bool blank = !*text || strpbrk(text, " \t\r\n");
    if (!blank && endpoint_parse(&endpoint, text, err) == 0) {
        *port = endpoint.port;
        return 0;
    }
    if (!blank && !text[strspn(text, "0123456789")])
        return fail(err, "it has no host; write it as \"127.0.0.1:%s\"", text);
    if (!blank && !strchr(text, ':'))
        return fail(err, "it has no port; write it as \"%s:7400\"", text);
    return fail(err, "write it as \"host:port\" or \"[v6]:port\", with a port up to 65535");
}

int config_parse_value(const struct config_key *key, const char *text, double *number,
                       struct error *err)
{
    *number = 0;
    switch (key->kind) {
    case CONFIG_TEXT:
        return 0;
    case CONFIG_BOOLEAN:
        return parse_boolean(text, number, err);
    case CONFIG_ADDRESS:
        return config_parse_address(text, number, err);
    default:
        return parse_number(key, text, number, err);
    }
}
