#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 64 };

static int fold_letter(char letter)
{
    return letter == '-' || letter == ' '   ? '_'
           : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a'
                                            : letter;
}

bool nv_same_name(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (*a != *b && fold_letter(*a) != fold_letter(*b))
            return false;
    return *a == *b;
}

bool nv_name_starts_with(const char *name, const char *prefix)
{
    for (; *prefix; name++, prefix++)
        if (fold_letter(*name) != fold_letter(*prefix))
            return false;
    return true;
}

bool nv_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *nv_trim(struct nv_arena *arena, const char *text, size_t length)
{
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    for (; length > 0 && isspace((unsigned char)*text); length--)
        text++;
    return nv_strndup(arena, text, length);
}

char *nv_single_spaced(struct nv_arena *arena, const char *text)
{
    char *copy = nv_alloc(arena, strlen(text) + 1, 1);
    for (char *out = copy; *text; text++) {
        bool no_break = nv_starts_with(text, "\xc2\xa0");
        text += no_break;
        if (!no_break && !isspace((unsigned char)*text))
            *out++ = *text;
        else if (out > copy && out[-1] != ' ')
            *out++ = ' ';
    }
    return copy;
}

bool nv_looks_like_formula(const char *text)
{
    while (*text == '\'' || isspace((unsigned char)*text))
        text++;
    return *text == '=' || *text == '+' || *text == '-' || *text == '@';
}

const char *nv_unguarded(const char *cell)
{
    return cell + (cell[0] == '\'' && nv_looks_like_formula(cell));
}

struct nv_strings nv_split(struct nv_arena *arena, const char *text, char separator)
{
    struct nv_strings parts = {0};
    for (;;) {
        const char *end = strchrnul(text, separator);
        NV_PUSH(arena, parts, nv_trim(arena, text, (size_t)(end - text)));
        if (*end == '\0')
            return parts;
        text = end + 1;
    }
}

const char *nv_join(struct nv_arena *arena, const struct nv_strings *parts, const char *separator)
{
    size_t size = 1;
    for (int i = 0; i < parts->count; i++)
        size += strlen(parts->items[i]) + strlen(separator);
    char *text = nv_alloc(arena, size, 1);
    char *end = text;
    for (int i = 0; i < parts->count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), parts->items[i]);
    return text;
}

int nv_find_name(const struct nv_strings *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (nv_same_name(names->items[i], name))
            return i;
    return -1;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours that turn one name into the other. */
static int edit_distance(const char *a, const char *b)
{
    int rows = (int)strnlen(a, LONGEST_NAME);
    int columns = (int)strnlen(b, LONGEST_NAME);
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int change = cost[i - 1][j - 1] + (fold_letter(a[i - 1]) != fold_letter(b[j - 1]));
            cost[i][j] = least(change, 1 + least(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *nv_closest_name(const struct nv_strings *names, const char *name)
{
    int closest = -1;
    int length = (int)strnlen(name, LONGEST_NAME);
    int best = length < 6 ? 2 : 3;
    for (int i = 0; i < names->count; i++) {
        int distance = edit_distance(names->items[i], name);
        if (distance < best) {
            best = distance;
            closest = i;
        }
    }
    /* A name cut short, or with words added: "gb200", "micro_batch_size". */
    for (int i = 0; closest < 0 && i < names->count; i++) {
        const char *known = names->items[i];
        bool added = strlen(name) > strlen(known);
        const char *longer = added ? name : known;
        const char *shorter = added ? known : name;
        if (strlen(shorter) >= 2 && nv_name_starts_with(longer, shorter) &&
            fold_letter(longer[strlen(shorter)]) == '_')
            closest = i;
    }
    return closest < 0 ? NULL : names->items[closest];
}

const char *nv_suggestion(struct nv_arena *arena, const struct nv_strings *names, const char *name)
{
    const char *closest = nv_closest_name(names, name);
    return closest ? nv_sprintf(arena, "did you mean %s? ", closest) : "";
}
