#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "support.h"

/* The header and the rows, as "a|b/1|2"; or the error. */
static void check_table(const char *text, const char *expected)
{
    struct nv_arena arena = {0};
    struct nv_error error;
    const struct nv_table *table = nv_table_parse(&arena, "t.csv", text, &error);
    const char *shown = table ? nv_join(&arena, &table->columns, "|") : error.message;
    for (int i = 0; table && i < table->rows.count; i++) {
        struct nv_strings cells = {table->rows.items[i].cells, table->columns.count};
        shown = nv_sprintf(&arena, "%s/%s", shown, nv_join(&arena, &cells, "|"));
    }
    if (table ? strcmp(shown, expected) != 0 : !nv_starts_with(shown, expected))
        fail_msg("'%s' reads as '%s', not '%s'", text, shown, expected);
    nv_arena_free(&arena);
}

static void forms_of_one_table(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "model,tp,jitter\na,4096,0.5",
        "model,tp,jitter\r\na,4096,0.5\r\n",
        "model,tp,jitter\ra,4096,0.5\r",
        "model;tp;jitter\na;4.096;0,5\n",
        "model;tp;jitter\na;4,096;0.5\n",
        "sep=;\nmodel;tp;jitter\na;4096;0,5\n",
        "model\ttp\tjitter\t\na\t4096\t0,5\t\n",
        "model|tp|jitter\na|4096|0.5\n",
        "\"model\", \"tp\",jitter\n a\u00a0,\"4,096\",\"0.5\"\n",
        "model,tp,jitter\na,4096,\"0,5\"\n",
        "Our jobs,,\nMade by,me,\n,,\nmodel,tp,jitter\n,,\na,4096,0.5\n\n",
        "Jobs, March 2026\n\nmodel;tp;jitter\na;4096;0,5\n",
        "# it's a \"comment\nmodel,tp,jitter\n  # another\n\"# and, saved again\",,\na,4096,0.5\n",
        "model,tp,jitter\n\xef\xbb\xbfmodel,tp,jitter\na,4096,0.5\n"};
    for (int i = 0; i < NV_LENGTH(forms); i++)
        check_table(forms[i], "model|tp|jitter/a|4096|0.5");
}

static void cells_that_stay_as_they_are(void **state)
{
    (void)state;
    check_table("model\na\nb\n", "model/a/b");
    check_table("model,notes\na,w; x; y; z\n", "model|notes/a|w; x; y; z");
    check_table("model,notes\na,\"one\nw,x,y,z\n# two\"\n", "model|notes/a|one\nw,x,y,z\n# two");
    check_table("id;x_a;after;v\n1,2;1.000;12 345;0.1.0\n", "id|x_a|after|v/1,2|1.000|12 345|0.1.0");
    check_table("a,b\n1.000,NA\n2\n", "a|b/1.000|/2|");
    check_table("a,b\n#N/A,1\n#DIV/0!,2\n#NAME?\n#TODO,4\n", "a|b/#N/A|1/#DIV/0!|2/#NAME?|");
    check_table(",a\n0,1\n", "|a/0|1");
}

static void numbers(void **state)
{
    (void)state;
    check_table("a;b;c;d\n1.234.567,5;1,4 TB;1,5E+13;1,250\n", "a|b|c|d/1234567.5|1.4 TB|1.5E+13|1.250");
    check_table("a\tb\n1.250\t7\n", "a|b/1.250|7");
    check_table("a;b\n1;2\n1.000;2\n", "t.csv:3: a '1.000' is ambiguous");
    check_table("a;b\n1.4TB;1.800\n", "t.csv:2: b '1.800' is ambiguous");
    check_table("a;b;c\n1.4TB;1.800;0,5\n", "a|b|c/1.4TB|1800|0.5");
    check_table("a;b\n1.125TB;0,5\n", "t.csv:2: a '1.125TB' is ambiguous");
    check_table("a\tb\n1\t4,096\n", "t.csv:2: b '4,096' is ambiguous");
    check_table("a,b,c\n0.5,\"0,5\",1.000\n", "t.csv:2: c '1.000' is ambiguous");
    double value;
    assert_true(nv_parse_real("1 048\u202f576.5", &value) && value == 1048576.5);
    assert_true(nv_parse_size("1_400 GB", &value) && value == 1.4e12);
    static const char *const bad[] = {"", "nan", "inf", "1e999", "0x10", "1 2", "1234 567", "1,5", "8 GPUs"};
    for (int i = 0; i < NV_LENGTH(bad); i++)
        assert_false(nv_parse_real(bad[i], &value));
}

static void faults_have_their_line(void **state)
{
    (void)state;
    check_table("\n# nothing\n", "t.csv: the file is empty");
    check_table("Title\r\n\r\na,b\r\n1,2,3\r\n", "t.csv:4: this row has 3 cells");
    check_table("a,b\n1,\"2\n3,4\n", "t.csv:2: a quote is never closed");
    check_table("a,b\n1,2\"\n", "t.csv:2: a stray quote");
    check_table("micro_batch,Micro  Batch\n", "t.csv:1: the column Micro Batch appears twice");
}

static bool add_up(const struct nv_row *row, void *data, struct nv_error *error)
{
    double *sum = data;
    double value;
    *sum += nv_parse_real(nv_cell(row, "time"), &value) ? value : 0;
    return strcmp(nv_cell(row, "notes"), "a\r\nb") == 0 || nv_refuse(error, "line %d", row->line);
}

static void a_long_file_is_visited_in_pieces(void **state)
{
    (void)state;
    enum { ROWS = 300000 };
    FILE *file = tmpfile();
    fputs("\xef\xbb\xbfTitle\r\ntime;notes\r\n", file);
    for (int i = 0; i < ROWS; i++)
        fprintf(file, "%d,5;\"a\r\nb\"\r\n", i);
    fputs("0;stop", file);
    fflush(file);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    double sum = 0;
    struct nv_error error;
    assert_false(nv_table_visit(path, add_up, &sum, &error));
    assert_string_equal(error.message, "line 600003");
    assert_true(sum == (double)ROWS * ROWS / 2);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(forms_of_one_table),
                                       cmocka_unit_test(cells_that_stay_as_they_are),
                                       cmocka_unit_test(numbers), cmocka_unit_test(faults_have_their_line),
                                       cmocka_unit_test(a_long_file_is_visited_in_pieces)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
