/* Gives each layer its precision: the job's, the user's list, or the lowest that its sensitivity allows. */
#include <math.h>

#include "job/resolve.h"

/* A layer whose sensitivity is under one of these may run in so many bits. */
#define FP4_BELOW (1.0 / 3)
#define FP8_BELOW (2.0 / 3)

/* Published recipes keep the first and last layers wide in FP8, and the last four in FP4. */
static double usual_sensitivity(int64_t layer, int64_t layers)
{
    if (layer == 0 || layer == layers - 1)
        return 1;
    return layer == 1 || layer >= layers - 4 ? 0.5 : 0;
}

struct sensitivity_row {
    int64_t layer;
    double sensitivity;
};

static bool read_sensitivities(const struct nv_resolver *resolver, double *sensitivities)
{
    const struct nv_job *job = resolver->job;
    const struct nv_field fields[] = {
        {NV_WHOLE(struct sensitivity_row, layer, 0, (double)job->layers - 1), .required = true},
        {NV_REAL(struct sensitivity_row, sensitivity, 0, 1), .required = true}};
    const struct nv_table *table = nv_table_read(resolver->arena, job->sensitivity_file, resolver->error);
    if (!table)
        return false;
    for (int64_t layer = 0; layer < job->layers; layer++)
        sensitivities[layer] = NAN;
    for (int i = 0; i < table->rows.count; i++) {
        struct sensitivity_row row;
        if (!nv_fields_read(fields, NV_LENGTH(fields), &table->rows.items[i], &row, resolver->error))
            return false;
        if (!isnan(sensitivities[row.layer]))
            return nv_refuse(resolver->error, "%s: layer %ld is listed twice; keep one",
                             nv_row_place(resolver->arena, &table->rows.items[i]), row.layer);
        sensitivities[row.layer] = row.sensitivity;
    }
    for (int64_t layer = 0; layer < job->layers; layer++)
        if (isnan(sensitivities[layer]))
            return nv_refuse(resolver->error,
                             "%s: layer %ld has no row; give each of layers 0 to %ld a sensitivity",
                             table->path, layer, job->layers - 1);
    return true;
}

static enum nv_precision lowest_allowed(const struct nv_job *job, double sensitivity)
{
    if (sensitivity < FP4_BELOW && nv_gpu_has(&job->device, NV_NVFP4))
        return NV_NVFP4;
    return sensitivity < FP8_BELOW && nv_gpu_has(&job->device, NV_FP8) ? NV_FP8 : nv_gpu_16_bit(&job->device);
}

static bool choose_automatically(const struct nv_resolver *resolver)
{
    struct nv_job *job = resolver->job;
    double *sensitivities = NV_NEW(resolver->arena, double, job->layers);
    const char **names = NV_NEW(resolver->arena, const char *, job->layers);
    if (job->layer_precision)
        return nv_refuse(resolver->error,
                         "precision auto and layer_precision both choose each layer's precision; drop one");
    if (job->sensitivity_file && !read_sensitivities(resolver, sensitivities))
        return false;
    for (int64_t layer = 0; layer < job->layers; layer++) {
        job->precision_of[layer] = lowest_allowed(
            job, job->sensitivity_file ? sensitivities[layer] : usual_sensitivity(layer, job->layers));
        names[layer] = nv_precision_name(job->precision_of[layer]);
    }
    job->layer_precision = nv_format_runs(resolver->arena, names, (int)job->layers, 1);
    return true;
}

static bool read_layer_precision(const struct nv_resolver *resolver)
{
    static const struct nv_field field = {
        .name = "layer_precision", .type = NV_FIELD_CHOICE, .choices = NV_PRECISION_CHOICES};
    struct nv_job *job = resolver->job;
    int count;
    int64_t total;
    const struct nv_run_of *runs = nv_parse_runs(resolver, field.name, job->layer_precision, &count, &total);
    if (!runs)
        return false;
    if (total != job->layers)
        return nv_refuse(resolver->error,
                         "layer_precision covers %ld layers, but the model has %ld; correct the counts",
                         total, job->layers);
    for (int i = 0, layer = 0; i < count; i++) {
        int precision;
        if (!nv_field_parse(&field, runs[i].value, &precision, resolver->error))
            return false;
        for (int64_t k = 0; k < runs[i].count; k++)
            job->precision_of[layer++] = precision;
    }
    return true;
}

static bool check_precision(const struct nv_resolver *resolver, enum nv_precision precision)
{
    const struct nv_job *job = resolver->job;
    if (job->mode == NV_TRAIN && (precision == NV_INT8 || precision == NV_INT4))
        return nv_refuse(resolver->error,
                         "training in %s is not supported: integers lack the range that gradients need; use "
                         "mode inference, or a floating-point precision",
                         nv_precision_name(precision));
    return nv_gpu_check(&job->device, precision, job->sparsity, resolver->error);
}

/* The widest that any layer uses, and at least 16 bits. */
static enum nv_precision wide_precision(const struct nv_job *job)
{
    enum nv_precision wide = NV_PRECISION_COUNT;
    for (int64_t layer = 0; layer < job->layers; layer++)
        if (!nv_precision_is_quantised(job->precision_of[layer]) && job->precision_of[layer] < wide)
            wide = job->precision_of[layer];
    return wide == NV_PRECISION_COUNT ? nv_gpu_16_bit(&job->device) : wide;
}

bool nv_resolve_precision(const struct nv_resolver *resolver)
{
    struct nv_job *job = resolver->job;
    int64_t all_layers = job->layers + job->llm.mtp_layers;
    bool automatic = job->precision == NV_PRECISION_AUTO;
    job->precision_of = NV_NEW(resolver->arena, enum nv_precision, all_layers);
    if (job->sensitivity_file && !automatic)
        return nv_refuse(resolver->error,
                         "sensitivity_file is read only by precision auto; set that, or drop the file");
    if (automatic ? !choose_automatically(resolver) : job->layer_precision && !read_layer_precision(resolver))
        return false;
    for (int64_t layer = 0; layer < all_layers; layer++) {
        if (!job->layer_precision)
            job->precision_of[layer] = job->precision;
        else if (layer >= job->layers)
            job->precision_of[layer] = job->precision_of[job->layers - 1];
        if (!check_precision(resolver, job->precision_of[layer]))
            return false;
    }
    job->wide = wide_precision(job);
    return true;
}
