#include "llm/describe.h"

#include <math.h>

struct nv_module *nv_add_module(struct nv_describer *describer, struct nv_module module)
{
    struct nv_unit *unit = describer->unit;
    module.rerun_by = module.freed_by = describer->within;
    module.dynamic = describer->dynamic;
    NV_PUSH(describer->arena, unit->modules, module);
    return &unit->modules.items[unit->modules.count - 1];
}

/* Transformer Engine keeps a quantised weight both ways round, unless the GPU can transpose it. */
static void count_weights(const struct nv_job *job, struct nv_weights *weights,
                          const struct nv_linear *linear, double params)
{
    double wide_bytes = nv_precision_bytes(job->wide);
    double own_bytes = nv_precision_bytes(linear->precision);
    weights->params += params;
    if (job->mode == NV_INFERENCE) {
        weights->bytes += params * (linear->sparse ? nv_sparse_bytes(own_bytes) : own_bytes);
    } else if (nv_precision_is_quantised(linear->precision)) {
        bool only_quantised = job->software.low_precision_weights;
        weights->bytes += params * (nv_training_copies(&job->device, linear->precision) * own_bytes +
                                    (only_quantised ? 0 : wide_bytes));
        weights->gathered_bytes +=
            params * (only_quantised && linear->precision == NV_FP8 ? own_bytes : wide_bytes);
        weights->quantised += params;
    } else {
        weights->bytes += params * wide_bytes;
        weights->gathered_bytes += params * wide_bytes;
    }
}

void nv_add_weights(struct nv_describer *describer, double params)
{
    count_weights(describer->job, &describer->unit->weights[0],
                  &(struct nv_linear){.precision = describer->job->wide}, params);
}

struct nv_module *nv_add_linear(struct nv_describer *describer, const char *name, struct nv_linear linear)
{
    const struct nv_job *job = describer->job;
    struct nv_unit *unit = describer->unit;
    double matrices = linear.experts ? (double)job->llm.experts / (double)job->ep : 1;
    count_weights(job, &unit->weights[linear.experts], &linear, matrices * linear.in * linear.out);
    unit->unread_params[linear.experts] += (matrices - linear.groups) * linear.in * linear.out;
    double rows = linear.groups * linear.rows;
    /* A gathered input is saved as this GPU's piece, and gathered again in the backward pass. */
    double saved_rows = linear.split == NV_BY_COLUMNS && job->sequence_parallel ? rows / describer->tp : rows;
    double saved_bytes =
        saved_rows * linear.in * fmin(describer->width, nv_precision_bytes(linear.precision));
    unit->scratch_bytes = fmax(unit->scratch_bytes, rows * (linear.in + linear.out) * describer->width);
    unit->held_bytes += saved_bytes + rows * linear.out * describer->width;
    if (describer->layer != NV_NONE && describer->layer < job->layers)
        unit->gradient_scratch_bytes += linear.in * linear.out * describer->width;
    return nv_add_module(
        describer,
        (struct nv_module){.name = name, .kind = NV_LINEAR, .linear = linear, .saved_bytes = saved_bytes});
}

struct nv_linear nv_usual_linear(const struct nv_describer *describer, enum nv_split split, double in,
                                 double out)
{
    return (struct nv_linear){.groups = 1,
                              .rows = split == NV_WHOLE_MATRIX ? describer->own_tokens : describer->tokens,
                              .in = in,
                              .out = out,
                              .precision = describer->unit->precision,
                              .split = split,
                              .sparse = describer->job->sparsity};
}

struct nv_module *nv_add_pointwise(struct nv_describer *describer, const char *name, double values,
                                   double forward, double backward, double saved)
{
    double bytes = values * describer->width;
    return nv_add_module(describer, (struct nv_module){.name = name,
                                                       .kind = NV_POINTWISE,
                                                       .pointwise = {forward * bytes, backward * bytes},
                                                       .saved_bytes = saved * bytes});
}

struct nv_module *nv_add_norm(struct nv_describer *describer, const char *name, double rows, double columns)
{
    nv_add_weights(describer, columns);
    return nv_add_pointwise(describer, name, rows * columns, 2, 3, 1);
}

void nv_add_exchange(struct nv_describer *describer, const char *name, int64_t members,
                     struct nv_exchange exchange)
{
    if (members > 1)
        nv_add_module(describer, (struct nv_module){.name = name, .kind = NV_EXCHANGE, .exchange = exchange});
}
