/* Runs each target on its seeds, among which are the inputs that once broke a reader. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

static bool run_seed(const struct fuzz_target *target, const char *path)
{
    static char bytes[1 << 16];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    fuzz_require(file && feof(file) && fclose(file) == 0, "a seed can be read, and is under 64 KiB");
    return fuzz_run(target, bytes, size);
}

int main(int count, char **arguments)
{
    fuzz_require(count == 2, "the folder of seeds is given");
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++) {
        struct nv_arena arena = {0};
        glob_t seeds = {0};
        int accepted = 0;
        glob(nv_sprintf(&arena, "%s/%s/*", arguments[1], target->name), 0, NULL, &seeds);
        for (size_t i = 0; i < seeds.gl_pathc; i++) {
            fprintf(stderr, "%s\n", seeds.gl_pathv[i]);
            accepted += run_seed(target, seeds.gl_pathv[i]);
        }
        fuzz_require(accepted > 0, nv_sprintf(&arena, "%s accepts one of its seeds", target->name));
        globfree(&seeds);
        nv_arena_free(&arena);
    }
    return EXIT_SUCCESS;
}
