#include "job/gpu_name.h"

#include <string.h>

#include "base/text.h"

static struct nv_strings words_of(struct nv_arena *arena, const char *name)
{
    struct nv_strings words = {0};
    char *text = nv_strdup(arena, name);
    for (char *rest, *word = strtok_r(text, " \t-_", &rest); word; word = strtok_r(NULL, " \t-_", &rest))
        NV_PUSH(arena, words, word);
    return words;
}

static bool is_memory_size(const char *word)
{
    return nv_same_name(word + strspn(word, "0123456789"), "gb");
}

/* How many of a preset's words the device's name has, or 0 if it is another GPU. */
static int likeness(const struct nv_strings *preset, const struct nv_strings *device)
{
    /* These mark a card, or a slice of one, with a preset's name and another clock or memory. */
    static const char *variants[] = {"pcie", "nvl", "mig"};
    bool states_size = false;
    for (int i = 0; i < device->count; i++) {
        if (nv_find_name(&(struct nv_strings){variants, NV_LENGTH(variants)}, device->items[i]) >= 0 &&
            nv_find_name(preset, device->items[i]) < 0)
            return 0;
        states_size = states_size || is_memory_size(device->items[i]);
    }
    int shared = 0;
    for (int i = 0; i < preset->count; i++) {
        if (nv_find_name(device, preset->items[i]) >= 0)
            shared++;
        else if (states_size || !is_memory_size(preset->items[i]))
            return 0;
    }
    return shared;
}

const char *nv_recognise_gpu(struct nv_arena *arena, const struct nv_catalog *catalog, const char *name)
{
    struct nv_strings presets = nv_catalog_names(arena, catalog, NV_GPUS);
    struct nv_strings device = words_of(arena, name ? name : "");
    const char *best = NULL;
    for (int i = 0, most = 0; i < presets.count; i++) {
        struct nv_strings preset = words_of(arena, presets.items[i]);
        int shared = likeness(&preset, &device);
        if (shared > most) {
            best = presets.items[i];
            most = shared;
        }
    }
    return best;
}
