#include "base/encoding.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

int nv_utf8_length(const char *text)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned code = (unsigned char)*text;
    if (code < 0x80)
        return 1;
    int length = code < 0xc0 || code >= 0xf8 ? 0 : 2 + (code >= 0xe0) + (code >= 0xf0);
    code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (((unsigned char)text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
}

static bool is_ascii_word(const char *text)
{
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return (word & 0x8080808080808080U) == 0;
}

static bool is_utf8(const char *text, size_t size)
{
    const char *end = text + size;
    for (int length = 1; text < end && length > 0; text += length)
        length = end - text >= 8 && is_ascii_word(text) ? 8 : nv_utf8_length(text);
    return text == end;
}

static bool convert(struct nv_arena *arena, const char *encoding, char **text, size_t *size)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 3 * *size;
    char *converted = nv_alloc(arena, room + 1, 1);
    char *out = converted;
    bool ok = iconv(converter, text, size, &out, &room) != (size_t)-1;
    iconv_close(converter);
    *text = converted;
    *size = (size_t)(out - converted);
    return ok;
}

/* Without a mark, UTF-16 shows in the zeros between the first letters. */
bool nv_find_encoding(const char *start, size_t size, struct nv_encoding *encoding, struct nv_error *error)
{
    if (nv_starts_with(start, "PK\3\4") || nv_starts_with(start, "\xd0\xcf\x11\xe0"))
        return nv_refuse(error, "this is a workbook or a zip archive, not text; save the sheet as CSV");
    if (nv_starts_with(start, "\x1f\x8b"))
        return nv_refuse(error, "this file is compressed; unpack it with gunzip");
    if (size >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0)
        *encoding = (struct nv_encoding){"UTF-32LE", 4, 0};
    else if (nv_starts_with(start, "\xff\xfe") ||
             (size >= 4 && start[0] && !start[1] && start[2] && !start[3]))
        *encoding = (struct nv_encoding){"UTF-16LE", 2, 0};
    else if (nv_starts_with(start, "\xfe\xff") ||
             (size >= 4 && !start[0] && start[1] && !start[2] && start[3]))
        *encoding = (struct nv_encoding){"UTF-16BE", 2, 1};
    else
        *encoding = (struct nv_encoding){NULL, 1, 0};
    return true;
}

static bool unit_is(const struct nv_encoding *encoding, const char *unit, char letter)
{
    for (size_t i = 0; i < encoding->unit_bytes; i++)
        if (unit[i] != (i == encoding->low_byte ? letter : '\0'))
            return false;
    return true;
}

size_t nv_whole_lines(const struct nv_encoding *encoding, const char *bytes, size_t size)
{
    size_t unit = encoding->unit_bytes;
    for (size_t end = size - size % unit; end > 0; end -= unit)
        if (unit_is(encoding, bytes + end - unit, '\n') ||
            (end + unit <= size && unit_is(encoding, bytes + end - unit, '\r')))
            return end;
    return 0;
}

bool nv_decode(struct nv_arena *arena, const struct nv_encoding *encoding, char **text, size_t size,
               struct nv_error *error)
{
    return ((!encoding->name || convert(arena, encoding->name, text, &size)) && strlen(*text) == size &&
            (is_utf8(*text, size) || convert(arena, "WINDOWS-1252", text, &size))) ||
           nv_refuse(error, "this is not a text file; save it as UTF-8 text");
}
