#include "base/arena.h"

#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each allocation is its own malloc block, so that it can grow and sanitizers see its bounds. */
struct nv_allocation {
    _Alignas(max_align_t) struct nv_allocation *older;
    struct nv_allocation *newer;
};

static _Noreturn void out_of_memory(void)
{
    fputs("nvlsim: this machine ran out of memory; try a smaller job or trace\n", stderr);
    quick_exit(1); /* which leaves no draft behind: see nv_guard_process */
}

static size_t block_size(size_t count, size_t size)
{
    if (size != 0 && count > (PTRDIFF_MAX - sizeof(struct nv_allocation)) / size)
        out_of_memory();
    return sizeof(struct nv_allocation) + count * size;
}

void *nv_alloc(struct nv_arena *arena, size_t count, size_t size)
{
    struct nv_allocation *block = calloc(1, block_size(count, size));
    if (!block)
        out_of_memory();
    block->older = arena->newest;
    if (arena->newest)
        arena->newest->newer = block;
    arena->newest = block;
    return block + 1;
}

void *nv_resize(struct nv_arena *arena, void *items, size_t count, size_t size)
{
    if (!items)
        return nv_alloc(arena, count, size);
    struct nv_allocation *block = realloc((struct nv_allocation *)items - 1, block_size(count, size));
    if (!block)
        out_of_memory();
    if (block->older)
        block->older->newer = block;
    if (block->newer)
        block->newer->older = block;
    else
        arena->newest = block;
    return block + 1;
}

void *nv_list_reserve(struct nv_arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (items && count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        out_of_memory();
    *capacity = count < 4 ? 4 : 2 * count;
    return nv_resize(arena, items, (size_t)*capacity, size);
}

char *nv_strndup(struct nv_arena *arena, const char *text, size_t length)
{
    char *copy = nv_alloc(arena, length + 1, 1);
    if (length > 0)
        memcpy(copy, text, length);
    return copy;
}

char *nv_strdup(struct nv_arena *arena, const char *text)
{
    return nv_strndup(arena, text, strlen(text));
}

static NV_PRINTF(2, 0) char *format_text(struct nv_arena *arena, const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    char *copy = nv_strdup(arena, text);
    free(text);
    return copy;
}

char *nv_sprintf(struct nv_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(arena, format, arguments);
    va_end(arguments);
    return text;
}

void nv_note(struct nv_arena *arena, struct nv_strings *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(arena, format, arguments);
    va_end(arguments);
    for (int i = 0; i < notes->count; i++)
        if (strcmp(notes->items[i], text) == 0)
            return;
    NV_PUSH(arena, *notes, text);
}

void nv_arena_free(struct nv_arena *arena)
{
    while (arena->newest) {
        struct nv_allocation *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
