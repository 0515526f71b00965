#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "base/text_input.h"
#include "support.h"

/* The text of a file of these bytes, or "refused". Each piece but the last must end with a whole line. */
static const char *text_of(struct nv_arena *arena, const char *bytes, size_t size, int *pieces)
{
    FILE *file = tmpfile();
    assert_true(fwrite(bytes, 1, size, file) == size && fflush(file) == 0);
    struct nv_text_input input;
    struct nv_error error;
    const char *text = "";
    bool ok = nv_text_open(&input, test_text("/dev/fd/%d", fileno(file)), NV_LARGEST_HELD_BYTES, &error);
    for (*pieces = 0; ok && !input.ended; ++*pieces) {
        char *piece;
        ok = nv_text_next(&input, &piece, &error);
        assert_true(!ok || input.ended || piece[strlen(piece) - 1] == '\n');
        text = ok ? nv_sprintf(arena, "%s%s", text, piece) : "refused";
    }
    nv_text_close(&input);
    fclose(file);
    return text;
}

static void encodings(void **state)
{
    (void)state;
    struct nv_arena arena = {0};
    int pieces;
#define CHECK(bytes, expected)                                                                               \
    assert_string_equal(text_of(&arena, bytes, sizeof(bytes) - 1, &pieces), expected)
    CHECK("", "");
    CHECK("\xef\xbb\xbfz\xc3\xa9", "z\u00e9");
    CHECK("z\xe9\x80", "z\u00e9\u20ac");
    CHECK("eight by\xe9", "eight by\u00e9");
    CHECK("\xff\xfez\0\xe9\0", "z\u00e9");
    CHECK("\0z\0\xe9", "z\u00e9");
    CHECK("```csv\nz\n```\n", "\nz\n");
    CHECK("z\n\x1a", "z\n");
    CHECK("\xff\xfez", "refused");
    CHECK("zz\0z", "refused");
    CHECK("PK\3\4", "refused");
    nv_arena_free(&arena);
}

/* U+0A0D and U+0D0A hold the bytes of a line's end in UTF-16. Each shift puts a piece's limit at another
 * place in a line. */
static void pieces_end_with_their_lines(void **state)
{
    (void)state;
    static const char *const names[] = {"UTF-8", "UTF-16", "UTF-16BE", "UTF-32"};
    static const char line[] = "\u0a0d\u0d0a\U0001f600\r\n";
    enum { LINE_BYTES = sizeof line - 1, LINES = 400000, ROOM = 3 * LINES * LINE_BYTES };
    for (int test = 0; test < NV_LENGTH(names) * 6; test++) {
        struct nv_arena arena = {0};
        char *text = nv_alloc(&arena, ROOM, 1);
        char *end = text + sprintf(text, "%.*s", 2 + test % 6, "shifted");
        for (int i = 0; i < LINES; i++)
            end = mempcpy(end, line, LINE_BYTES);
        char *bytes = nv_alloc(&arena, ROOM, 1);
        char *in = text;
        char *out = bytes;
        iconv_t converter = iconv_open(names[test / 6], "UTF-8");
        assert_int_equal(iconv(converter, &in, &(size_t){(size_t)(end - text)}, &out, &(size_t){ROOM}), 0);
        iconv_close(converter);
        int pieces;
        assert_true(strcmp(text_of(&arena, bytes, (size_t)(out - bytes), &pieces), text) == 0);
        assert_int_equal(pieces, 2);
        nv_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(encodings),
                                       cmocka_unit_test(pieces_end_with_their_lines)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
