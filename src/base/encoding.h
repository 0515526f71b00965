/* Text as editors and spreadsheets save it. */
#ifndef NV_BASE_ENCODING_H
#define NV_BASE_ENCODING_H

#include "base/arena.h"

struct nv_encoding {
    const char *name; /* for iconv; NULL for single bytes, which are UTF-8 or else Windows-1252 */
    size_t unit_bytes;
    size_t low_byte; /* where in a unit */
};

/* The bytes of the UTF-8 character that begins at `text`; 0 if none does. */
int nv_utf8_length(const char *text);
/* From the first `size` bytes of a file, which have a NUL after them. Archives are refused. */
bool nv_find_encoding(const char *start, size_t size, struct nv_encoding *encoding, struct nv_error *error);
/* How many of the bytes are lines that have surely ended: a last carriage return may be half of an end. */
size_t nv_whole_lines(const struct nv_encoding *encoding, const char *bytes, size_t size);
/* `*text` has `size` bytes and then a NUL. It becomes UTF-8, in the arena if it was not. */
bool nv_decode(struct nv_arena *arena, const struct nv_encoding *encoding, char **text, size_t size,
               struct nv_error *error);

#endif
