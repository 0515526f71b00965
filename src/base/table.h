/* The one CSV reader. It finds the separator and the header, skips titles, blank rows, comments and repeats
 * of the header, trims cells, and rewrites numbers such as 1.234,5 in plain form. docs/files.md has the
 * rules. */
#ifndef NV_BASE_TABLE_H
#define NV_BASE_TABLE_H

#include "base/text_input.h"

struct nv_row {
    const struct nv_table *table;
    const char **cells; /* one for each column, "" where the row is short */
    int line;
};

struct nv_table {
    const char *path;
    struct nv_strings columns;
    NV_LIST(struct nv_row) rows;
};

/* The table lives in the arena. NULL on error. `path` only names the text in messages. */
struct nv_table *nv_table_parse(struct nv_arena *arena, const char *path, const char *text,
                                struct nv_error *error);
/* For a short file, as nv_read_short_text. */
struct nv_table *nv_table_read(struct nv_arena *arena, const char *path, struct nv_error *error);

/* Spares the cost of holding a long file that its reader would refuse. */
struct nv_table_guard {
    bool (*check_header)(const struct nv_table *table, void *data, struct nv_error *error);
    void *data;
    int enough_rows; /* one more than the reader takes; the rest are not read */
};

/* For a file that may be long, from its top. */
struct nv_table *nv_table_load(struct nv_arena *arena, struct nv_text_input *input,
                               const struct nv_table_guard *guard, struct nv_error *error);
/* For a file of up to 16 GiB, in memory that doesn't grow with it. A row lasts only for its call, and its
 * table's `rows` must not be used. It stops when `visit` returns false, and adds nothing to that error. */
bool nv_table_visit(const char *path,
                    bool (*visit)(const struct nv_row *row, void *data, struct nv_error *error), void *data,
                    struct nv_error *error);

bool nv_table_has(const struct nv_table *table, const char *column);
/* NULL when the cell is empty or the table has no such column. */
const char *nv_cell(const struct nv_row *row, const char *column);
/* NAN unless the cell holds a number. */
double nv_cell_number(const struct nv_row *row, const char *column);
/* "FILE:LINE" */
const char *nv_row_place(struct nv_arena *arena, const struct nv_row *row);

#endif
