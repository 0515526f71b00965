#include "fuzz.h"
#include "job/job_file.h"

enum { MOST_ROWS = 4 };

bool fuzz_job_file(const struct fuzz_input *input)
{
    struct nv_strings results = nv_result_column_names(input->arena);
    struct nv_strings warnings = {0};
    struct nv_job_file file;
    bool ok =
        nv_job_file_open(input->arena, input->path, MOST_ROWS, &results, &file, &warnings, input->error);
    for (int row = 0; ok && row < file.table->rows.count && row < MOST_ROWS; row++) {
        struct nv_settings settings = nv_job_file_row(input->arena, &file, row);
        fuzz_forget_paths(&settings);
        ok = fuzz_resolve(input, test_catalog(), &settings);
    }
    return ok;
}
