#include "node/log/line.h"

#include <stdio.h>
#include <strings.h>

#define CONTINUATION "\n    | "
#define APPEND_LITERAL(out, text) buffer_append(out, text, sizeof(text) - 1)

enum escaping {
    ESCAPE_TEXT,
    ESCAPE_NAME,
    ESCAPE_JSON
};

static const char *const level_names[] = {"debug", "info", "warning", "error"};

int log_level_named(const char *name)
{
    for (size_t level = 0; level < COUNT_OF(level_names); level++) {
        if (strcasecmp(name, level_names[level]) == 0)
            return (int)level;
    }
    return -1;
}

/* The size of the well-formed UTF-8 sequence of several bytes at `at`, or 0. */
static inline size_t decode_utf8(const unsigned char *at, size_t left, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    if (size == 0 || size > left)
        return 0;
    *code = *at & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < lowest[size] || *code > 0x10ffff || surrogate ? 0 : size;
}

/* U+3000 to U+CFFF, which much text is made of, and none of which needs a closer look. */
static inline bool is_cjk(const unsigned char *at, size_t left)
{
    return left >= 3 && at[0] >= 0xe3 && at[0] <= 0xec && (at[1] & 0xc0) == 0x80 &&
           (at[2] & 0xc0) == 0x80;
}

/* C1 controls, line and paragraph separators, and what turns the direction of text. */
static bool moves_cursor(uint32_t code)
{
    return code <= 0x9f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static void append_byte(struct buffer *out, unsigned char byte, enum escaping escaping)
{
    if (escaping == ESCAPE_TEXT && byte == '\n')
        APPEND_LITERAL(out, CONTINUATION);
    else if (escaping == ESCAPE_TEXT && byte == '\t')
        APPEND_LITERAL(out, "\t");
    else if (escaping != ESCAPE_JSON)
        buffer_printf(out, "\\x%02x", byte);
    else if (byte == '\n')
        APPEND_LITERAL(out, "\\n");
    else if (byte == '"' || byte == '\\')
        buffer_printf(out, "\\%c", byte);
    else /* JSON cannot hold a byte that is not UTF-8, so it gets the text form's spelling. */
        buffer_printf(out, byte < 0x80 ? "\\u%04x" : "\\\\x%02x", byte);
}

static inline bool is_plain(unsigned char byte, enum escaping escaping)
{
    return byte >= (escaping == ESCAPE_NAME ? '!' : ' ') && byte <= '~' &&
           (escaping != ESCAPE_JSON || (byte != '"' && byte != '\\'));
}

/* Passes over plain bytes, sixteen at a time. It may stop short of the first that is not. */
static inline const unsigned char *
skip_plain_blocks(const unsigned char *at, const unsigned char *end, enum escaping escaping)
{
    typedef signed char block __attribute__((vector_size(16)));
    for (block bytes; escaping != ESCAPE_NAME && (size_t)(end - at) >= sizeof bytes;
         at += sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        /* Being signed, the bytes of UTF-8 sequences are below a space too. */
        block special = (bytes < ' ') | (bytes > '~');
        if (escaping == ESCAPE_JSON)
            special |= (bytes == '"') | (bytes == '\\');
        uint64_t halves[2];
        memcpy(halves, &special, sizeof halves);
        if (halves[0] | halves[1])
            break;
    }
    return at;
}

static ALWAYS_INLINE void append_escaped(struct buffer *out, const char *text, size_t size,
                                         enum escaping escaping)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + size, *unwritten = at;
    while (at < end) {
        if (is_plain(*at, escaping)) {
            for (at = skip_plain_blocks(at, end, escaping); at < end && is_plain(*at, escaping);)
                at++;
            continue;
        }
        if (is_cjk(at, (size_t)(end - at))) {
            at += 3;
            continue;
        }
        uint32_t code = 0;
        size_t sequence = decode_utf8(at, (size_t)(end - at), &code);
        if (sequence > 0 && !moves_cursor(code)) {
            at += sequence;
            continue;
        }
        buffer_append(out, unwritten, (size_t)(at - unwritten));
        if (sequence > 0)
            buffer_printf(out, "\\u%04x", code);
        else
            append_byte(out, *at, escaping);
        unwritten = at += MAX_OF(sequence, 1);
    }
    buffer_append(out, unwritten, (size_t)(end - unwritten));
}

static void append_word(struct buffer *out, const char *word)
{
    buffer_append(out, word, strlen(word));
}

static inline void write_digits(char *digits, uint32_t number, uint32_t base, size_t width)
{
    for (size_t i = width; i-- > 0; number /= base)
        digits[i] = "0123456789abcdef"[number % base];
}

static inline void append_digits(struct buffer *out, uint32_t number, uint32_t base, size_t width)
{
    write_digits(buffer_reserve(out, width), number, base, width);
    out->size += width;
}

static void append_node(struct buffer *out, uint8_t node)
{
    append_digits(out, node, 10, node < 10 ? 1 : node < 100 ? 2 : 3);
}

/* Local time, as RFC 3339 has it. */
static void append_time(struct log_formatter *formatter, struct timespec time, struct buffer *out)
{
    if (time.tv_sec != formatter->second || formatter->time_size == 0) {
        struct tm parts;
        localtime_r(&time.tv_sec, &parts);
        unsigned minutes = (unsigned)labs(parts.tm_gmtoff) / 60;
        size_t size = strftime(formatter->time, sizeof formatter->time, "%FT%T.", &parts);
        formatter->fraction_at = size;
        size += (size_t)snprintf(formatter->time + size, sizeof formatter->time - size,
                                 minutes ? "000%c%02u:%02u" : "000%c",
                                 minutes ? "+-"[parts.tm_gmtoff < 0] : 'Z', minutes / 60 % 24,
                                 minutes % 60);
        formatter->time_size = size;
        formatter->second = time.tv_sec;
    }
    char *copy = buffer_reserve(out, sizeof formatter->time);
    memcpy(copy, formatter->time, sizeof formatter->time);
    write_digits(copy + formatter->fraction_at, (uint32_t)time.tv_nsec / 1000000, 10, 3);
    out->size += formatter->time_size;
}

static void format_text(struct log_formatter *formatter, const struct log_line *line,
                        struct buffer *out)
{
    static const char levels[][8] = {" DEBUG ", " INFO  ", " WARN  ", " ERROR "};
    append_time(formatter, line->time, out);
    buffer_append(out, levels[line->level], sizeof levels[0] - 1);
    APPEND_LITERAL(out, "node");
    append_node(out, line->node);
    APPEND_LITERAL(out, " ");
    append_escaped(out, line->name, line->name_size, ESCAPE_NAME);
    APPEND_LITERAL(out, " [:");
    append_digits(out, line->handle, 16, 8);
    APPEND_LITERAL(out, "] ");
    size_t size = line->text_size;
    while (size > 0 && (line->text[size - 1] == '\n' || line->text[size - 1] == '\r'))
        size--;
    append_escaped(out, line->text, size, ESCAPE_TEXT);
    APPEND_LITERAL(out, "\n");
}

static void format_json(struct log_formatter *formatter, const struct log_line *line,
                        struct buffer *out)
{
    APPEND_LITERAL(out, "{\"time\":\"");
    append_time(formatter, line->time, out);
    APPEND_LITERAL(out, "\",\"level\":\"");
    append_word(out, level_names[line->level]);
    APPEND_LITERAL(out, "\",\"node\":");
    append_node(out, line->node);
    APPEND_LITERAL(out, ",\"service\":\"");
    append_escaped(out, line->name, line->name_size, ESCAPE_JSON);
    APPEND_LITERAL(out, "\",\"handle\":\":");
    append_digits(out, line->handle, 16, 8);
    APPEND_LITERAL(out, "\",\"text\":\"");
    append_escaped(out, line->text, line->text_size, ESCAPE_JSON);
    APPEND_LITERAL(out, "\"}\n");
}

void log_format(struct log_formatter *formatter, const struct log_line *line, struct buffer *out)
{
    (formatter->json ? format_json : format_text)(formatter, line, out);
}
