#include "llm/unit.h"

#include <math.h>

#include "base/hash.h"
#include "base/units.h"
#include "llm/describe.h"

int nv_unit_layer(const struct nv_job *job, int unit)
{
    return unit > 0 && unit <= job->layers + job->llm.mtp_layers ? unit - 1 : NV_NONE;
}

uint64_t nv_unit_key(const struct nv_job *job, int unit)
{
    int layer = nv_unit_layer(job, unit);
    if (layer == NV_NONE || layer >= job->layers)
        return (uint64_t)unit;
    uint64_t key = nv_hash(job->precision_of[layer], nv_layer_has_experts(&job->llm, layer));
    return nv_hash(key, (uint64_t)nv_layer_window(&job->llm, layer));
}

/* A tp-th, with or without sequence parallelism: without, the next stage gathers the pieces. */
double nv_boundary_bytes(const struct nv_job *job, struct nv_batch batch)
{
    return batch.sequences * batch.queries / (double)(job->cp * job->tp) * (double)job->llm.hidden *
           nv_precision_bytes(job->wide);
}

static int64_t holder_of_unit(const struct nv_job *job, int unit)
{
    int chunk = 0;
    while (job->chunk_start[chunk + 1] <= unit)
        chunk++;
    return nv_stage_holder(job, chunk % job->pp);
}

/* Several units use the embedding's table, and the head's, which may be the same. A GPU keeps each once. Its
 * owner is the first there of the embedding, the loss and the prediction modules. */
static bool owns_table(const struct nv_job *job, int unit, bool of_head)
{
    int first_module = (int)job->layers + 1;
    int loss = first_module + (int)job->llm.mtp_layers;
    int64_t holder = holder_of_unit(job, unit);
    bool tied = job->llm.tied_embeddings;
    if ((tied || !of_head) && holder_of_unit(job, 0) == holder)
        return false;
    if (unit == loss)
        return true;
    if ((tied || of_head) && holder_of_unit(job, loss) == holder)
        return false;
    for (int module = first_module; module < unit; module++)
        if (holder_of_unit(job, module) == holder)
            return false;
    return !(tied && of_head);
}

static double own_vocab(const struct nv_describer *d)
{
    return (double)nv_ceil_div(d->model->vocab, d->job->tp);
}

/* Each GPU looks tokens up in its part of the vocabulary, and the parts are summed. */
static void describe_lookup(struct nv_describer *d, bool owns_matrix)
{
    bool sharded = d->job->sequence_parallel;
    bool head_reads_it = d->model->tied_embeddings && !nv_embedding_is_shared(d->job);
    if (owns_matrix)
        nv_add_weights(d, (own_vocab(d) + (double)d->model->learned_positions) * d->hidden);
    if (owns_matrix && !head_reads_it)
        d->unit->unread_params[0] += fmax(0, own_vocab(d) - d->tokens / d->tp) * d->hidden;
    nv_add_pointwise(d, "embedding", d->tokens * d->hidden, 2, 3, 0);
    nv_add_exchange(d, "embedding", d->job->tp,
                    (struct nv_exchange){sharded ? NV_REDUCE_SCATTER : NV_ALL_REDUCE,
                                         sharded ? NV_ALL_GATHER : NV_COLLECTIVE_COUNT, NV_ROLE_TP,
                                         d->tokens * d->hidden * d->width});
}

/* The head is never quantised. Training keeps the softmax in FP32; inference needs only each sequence's
 * last token. */
static void describe_head(struct nv_describer *d, bool owns_matrix)
{
    bool trains = d->job->mode == NV_TRAIN;
    if (!trains)
        d->tokens = d->own_tokens = d->batch.sequences;
    nv_add_norm(d, "final_norm", d->own_tokens, d->hidden);
    struct nv_linear head = nv_usual_linear(d, NV_BY_COLUMNS, d->hidden, own_vocab(d));
    struct nv_weights before = d->unit->weights[0];
    head.precision = d->job->wide;
    head.sparse = false;
    nv_add_linear(d, "head", head);
    if (!owns_matrix)
        d->unit->weights[0] = before;
    double fp32 = 4 / d->width;
    if (trains)
        nv_add_pointwise(d, "cross_entropy", d->tokens * own_vocab(d), 2 + 2 * fp32, 1 + fp32, fp32)
            ->pointwise.kernels = 3;
    else
        nv_add_pointwise(d, "sample", d->tokens * own_vocab(d), 1, 0, 0);
    /* A maximum, a sum and the target's logit for each token. */
    nv_add_exchange(d, "softmax", d->job->tp,
                    (struct nv_exchange){NV_ALL_REDUCE, NV_COLLECTIVE_COUNT, NV_ROLE_TP, 3 * 4 * d->tokens});
}

static void describe_block_start(struct nv_describer *d, const char *name)
{
    nv_add_norm(d, name, d->own_tokens, d->hidden)->rerun_by |= NV_REDO_LAYERNORM;
}

/* Dropout writes a mask of one byte for each value. The backward pass adds the two paths' gradients. */
static void describe_block_end(struct nv_describer *d, bool normed)
{
    double mask = d->job->software.dropout && d->job->mode == NV_TRAIN ? 1 / d->width : 0;
    if (normed)
        nv_add_norm(d, "post_norm", d->own_tokens, d->hidden);
    nv_add_pointwise(d, "residual", d->own_tokens * d->hidden, 3 + mask, mask > 0 ? 5 + mask : 3, mask);
}

/* The results of attention and of every second GEMM are kept. All else is made again from those. */
static void checkpoint_by_operation(struct nv_module *modules, int count)
{
    bool kept = true; /* the result that the next module takes in */
    for (int i = 0, gemms = 0; i < count; i++) {
        struct nv_module *module = &modules[i];
        module->freed_by |= kept ? 0 : NV_REDO_BY_OPERATION;
        kept = module->kind == NV_LINEAR ? gemms++ % 2 == 0 : module->kind != NV_POINTWISE;
        module->rerun_by |= kept ? 0 : NV_REDO_BY_OPERATION;
    }
}

static void describe_layer(struct nv_describer *d)
{
    int first = d->unit->modules.count;
    d->within = NV_REDO_FULL;
    describe_block_start(d, "attention_norm");
    d->unit->modules.items[first].freed_by = 0; /* the layer's input, from which the rest can be made again */
    nv_describe_attention(d);
    describe_block_end(d, d->model->norms_per_layer > 2);
    if (d->model->norms_per_layer > 1)
        describe_block_start(d, "mlp_norm");
    if (nv_layer_has_experts(d->model, d->layer))
        nv_describe_experts(d);
    else
        nv_describe_mlp(d, "mlp", (double)d->model->ffn_hidden, NV_REDO_MLP);
    describe_block_end(d, d->model->norms_per_layer > 3);
    checkpoint_by_operation(d->unit->modules.items + first, d->unit->modules.count - first);
    d->within = 0;
}

/* It joins the next token's embedding to the hidden state, runs a layer, and shares the model's head. */
static void describe_prediction_module(struct nv_describer *d, int unit)
{
    describe_lookup(d, owns_table(d->job, unit, false));
    nv_add_norm(d, "mtp_norm", d->own_tokens, 2 * d->hidden);
    nv_add_linear(d, "mtp_proj", nv_usual_linear(d, NV_WHOLE_MATRIX, 2 * d->hidden, d->hidden));
    describe_layer(d);
    describe_head(d, owns_table(d->job, unit, true));
}

struct nv_unit nv_describe_unit(struct nv_arena *arena, const struct nv_job *job, int unit,
                                struct nv_batch batch)
{
    int layer = nv_unit_layer(job, unit);
    struct nv_unit described = {.precision = layer == NV_NONE ? job->wide : job->precision_of[layer]};
    struct nv_describer d = {.arena = arena,
                             .job = job,
                             .model = &job->llm,
                             .unit = &described,
                             .batch = batch,
                             .layer = layer,
                             .tokens = batch.sequences * batch.queries / (double)job->cp,
                             .hidden = (double)job->llm.hidden,
                             .tp = (double)job->tp,
                             .width = nv_precision_bytes(job->wide)};
    d.own_tokens = job->sequence_parallel ? d.tokens / d.tp : d.tokens;
    if (unit == 0)
        describe_lookup(&d, true);
    else if (layer == NV_NONE)
        describe_head(&d, owns_table(job, unit, true));
    else if (layer < job->layers)
        describe_layer(&d);
    else
        describe_prediction_module(&d, unit);
    for (int i = 0; job->mode == NV_TRAIN && i < described.modules.count; i++) {
        const struct nv_module *module = &described.modules.items[i];
        *(module->freed_by & job->redo ? &described.recomputed_bytes : &described.saved_bytes) +=
            module->saved_bytes;
    }
    return described;
}
