#include "node/config/spelling.h"

#include <ctype.h>
#include <string.h>

/* Words this short are one letter from too many others, and long ones can take a second slip. */
#define SHORT_WORD 4
#define LONG_WORD 10

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t spelling_distance(const char *a, const char *b)
{
    size_t a_size = strlen(a), b_size = strlen(b);
    if (a_size > SPELLING_MAX_BYTES || b_size > SPELLING_MAX_BYTES)
        return SIZE_MAX;
    size_t rows[3][SPELLING_MAX_BYTES + 1] = {0};
    for (size_t j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_size; j++) {
            size_t replaced = above[j - 1] + !same(a[i - 1], b[j - 1]);
            size_t shifted = MIN_OF(above[j], row[j - 1]) + 1;
            row[j] = MIN_OF(replaced, shifted);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                row[j] = MIN_OF(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

bool spelling_is_near_miss(const char *word, const char *known)
{
    /* A digit ("address2") or another first letter ("reload", "path") is there on purpose. */
    if (strcmp(word, known) == 0 || strpbrk(word, "0123456789") ||
        !same(word[strspn(word, "_")], known[strspn(known, "_")]))
        return false;
    size_t size = strlen(known);
    size_t slips = size <= SHORT_WORD ? 0 : size < LONG_WORD ? 1 : 2;
    return spelling_distance(word, known) <= slips;
}
