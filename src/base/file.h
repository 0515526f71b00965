/* Paths, and files that appear whole or not at all. */
#ifndef NV_BASE_FILE_H
#define NV_BASE_FILE_H

#include <stdio.h>

#include "base/arena.h"

/* What follows the last slash. */
const char *nv_file_name(const char *path);
bool nv_path_exists(const char *path);
bool nv_is_folder(const char *path);
/* A device, a pipe, or "-" for standard output, which can be written only in place. */
bool nv_is_stream(const char *path);
/* `path` as seen from the folder that holds `file`, or from the working folder when `file` is NULL.
 * The answer is absolute when the path exists. */
const char *nv_path_from(struct nv_arena *arena, const char *file, const char *path);
/* With any missing parents. */
bool nv_make_folder(const char *path, struct nv_error *error);

/* TMPDIR, which tmpfile() ignores, or else the system's. */
const char *nv_temporary_folder(void);
/* The descriptor of a nameless file there; -1 on error, with errno set. */
int nv_open_temporary(void);

struct nv_output {
    FILE *stream;
    const char *path;
    const char *target_path; /* what `path` links to */
    const char *draft_path;  /* NULL for a stream */
};

/* Until it is committed or discarded, what is written goes to a draft, which an interrupt removes. */
bool nv_output_open(struct nv_arena *arena, struct nv_output *output, const char *path,
                    struct nv_error *error);
/* For more files than can be open at once: ends the writing of one, which still waits to be committed. */
bool nv_output_close(struct nv_output *output, struct nv_error *error);
/* Closes all, and puts them in place only if all were written whole. */
bool nv_output_commit(struct nv_output *outputs, int count, struct nv_error *error);
void nv_output_discard(struct nv_output *outputs, int count);

#endif
