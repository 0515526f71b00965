/* Data parallelism.
 *
 *   zero  gradients                                 weights
 *   0     all-reduce, in the last backward pass
 *   1     reduce-scatter, likewise                  all-gather, in the next step's first forward pass
 *   2     reduce-scatter, in every backward pass    likewise
 *   3     likewise                                  all-gather for every forward and backward pass
 *
 * Without dp_overlap the compute stream waits for each, and those done once a step stand beside the update.
 * Dense weights and experts have replicas, and so groups, of their own. */
#include <math.h>

#include "llm/stage.h"

/* Megatron-LM's buckets: at least this many parameters, and a million for each replica. */
#define SMALLEST_BUCKET 40e6
#define BUCKET_PER_REPLICA 1e6

static double replicas(const struct nv_job *job, bool experts)
{
    return (double)nv_replica_count(job, experts);
}

static double optimizer_bytes(const struct nv_job *job)
{
    static const double moment_bytes[] = {[NV_MOMENTS_FP32] = 4, [NV_MOMENTS_BF16] = 2, [NV_MOMENTS_FP8] = 1};
    double master_bytes = nv_precision_bits(job->wide) < 32 ? 4 : 0;
    return master_bytes + 2 * moment_bytes[job->optimizer_precision];
}

double nv_kept_bytes(const struct nv_job *job, const struct nv_unit *unit, enum nv_category category)
{
    if (job->mode == NV_INFERENCE)
        return category == NV_WEIGHTS ? unit->weights[0].bytes + unit->weights[1].bytes : 0;
    int sharded_from = category == NV_OPTIMIZER_STATE ? 1 : category == NV_GRADIENTS ? 2 : 3;
    double bytes = 0;
    for (int experts = 0; experts < 2; experts++) {
        const struct nv_weights *weights = &unit->weights[experts];
        double whole = category == NV_WEIGHTS
                           ? weights->bytes
                           : weights->params *
                                 (category == NV_GRADIENTS ? nv_gradient_bytes(job) : optimizer_bytes(job));
        bytes += job->zero >= sharded_from ? whole / replicas(job, experts) : whole;
    }
    return bytes;
}

/* How many units' weights are whole at once under ZeRO 3: those in use, and those being fetched. */
static int gathers_ahead(const struct nv_stage *stage)
{
    return (stage->job->dp_overlap ? 2 : 1) * (nv_stage_pairs_passes(stage) ? 2 : 1);
}

double nv_replica_workspace_bytes(const struct nv_stage *stage)
{
    const struct nv_job *job = stage->job;
    int count;
    const int *units = nv_stage_units(stage, &count);
    double largest = 0;
    for (int i = 0; i < count && job->zero >= 2; i++) {
        double bytes = 0;
        for (int experts = 0; experts < 2; experts++) {
            const struct nv_weights *weights = &nv_stage_unit(stage, units[i])->weights[experts];
            if (replicas(job, experts) > 1)
                bytes += weights->params * nv_gradient_bytes(job) * (job->dp_overlap ? 2 : 1) +
                         (job->zero == 3 ? weights->bytes * gathers_ahead(stage) : 0);
        }
        largest = fmax(largest, bytes);
    }
    return largest;
}

static bool has_replicas(const struct nv_job *job)
{
    return job->mode == NV_TRAIN &&
           (replicas(job, false) > 1 || (job->llm.experts > 0 && replicas(job, true) > 1));
}

static void add_weights(struct nv_weights sum[2], const struct nv_unit *unit)
{
    for (int experts = 0; experts < 2; experts++) {
        sum[experts].params += unit->weights[experts].params;
        sum[experts].gathered_bytes += unit->weights[experts].gathered_bytes;
    }
}

static double params_of(const struct nv_weights weights[2])
{
    return weights[0].params + weights[1].params;
}

/* Buckets fill in the order of the backward pass. A bucket is exchanged at its lowest unit: after it going
 * backward, and before it going forward. False for any other unit. */
static bool bucket_at(const struct nv_stage *stage, const struct nv_turn *turn, struct nv_weights bucket[2])
{
    const struct nv_job *job = stage->job;
    const int *start = &job->chunk_start[nv_model_chunk(stage, turn->pass->chunk)];
    double wanted = job->zero >= 2 ? 0 : fmax(SMALLEST_BUCKET, BUCKET_PER_REPLICA * replicas(job, false));
    /* A unit that fills a bucket alone always ends one, so counting can begin below the nearest such. */
    int top = turn->number;
    while (top + 1 < start[1] && params_of(nv_stage_unit(stage, top + 1)->weights) < wanted)
        top++;
    bool closed = true;
    for (int unit = top; unit >= turn->number; unit--) {
        if (closed)
            bucket[0] = bucket[1] = (struct nv_weights){0};
        add_weights(bucket, nv_stage_unit(stage, unit));
        closed = params_of(bucket) >= wanted || unit == start[0];
    }
    return closed;
}

static void add_gathers(const struct nv_stage *stage, int block, int stream, enum nv_phase phase,
                        const struct nv_weights bucket[2])
{
    for (int experts = 0; experts < 2; experts++)
        if (bucket[experts].params > 0 && replicas(stage->job, experts) > 1)
            nv_block_transfer(
                stage->workload, block, stream, phase,
                nv_group_transfer(stage->job, experts ? "expert_weights_all_gather" : "weights_all_gather",
                                  NV_ALL_GATHER, experts ? NV_ROLE_EXPERT_GATHER : NV_ROLE_GATHER,
                                  bucket[experts].gathered_bytes));
}

static void add_reductions(const struct nv_stage *stage, int block, int stream,
                           const struct nv_weights bucket[2])
{
    static const char *const names[2][2] = {
        {"gradients_all_reduce", "gradients_reduce_scatter"},
        {"expert_gradients_all_reduce", "expert_gradients_reduce_scatter"}};
    const struct nv_job *job = stage->job;
    for (int experts = 0; experts < 2; experts++)
        if (bucket[experts].params > 0 && replicas(job, experts) > 1)
            nv_block_transfer(stage->workload, block, stream, NV_BACKWARD,
                              nv_group_transfer(job, names[experts][job->zero > 0],
                                                job->zero == 0 ? NV_ALL_REDUCE : NV_REDUCE_SCATTER,
                                                experts ? NV_ROLE_EXPERT_REDUCE : NV_ROLE_REDUCE,
                                                bucket[experts].params * nv_gradient_bytes(job)));
}

/* Under ZeRO 3 each signal to the gather stream is room for one more unit's weights. Under ZeRO 2 and 3 each
 * signal from the reduce stream is room for one more unit's gradients. */
void nv_replicas_begin_step(const struct nv_stage *stage, int block)
{
    const struct nv_job *job = stage->job;
    if (!has_replicas(job) || !job->dp_overlap || job->zero == 0)
        return;
    for (int i = 0; job->zero == 3 && i < gathers_ahead(stage); i++)
        nv_block_signal(stage->workload, block, NV_COMPUTE_STREAM, NV_GO(NV_STREAM_GATHER));
    if (job->zero < 3)
        nv_hand_over(stage->workload, block, NV_STREAM_GATHER);
    if (job->zero >= 2)
        nv_block_signal(stage->workload, block, NV_STREAM_REDUCE, NV_DONE(NV_STREAM_REDUCE));
}

static bool gathers_each_pass(const struct nv_job *job, const struct nv_turn *turn)
{
    return job->zero == 3 && turn->pass->pass != NV_PASS_WEIGHT_GRADIENT;
}

void nv_replicas_before(const struct nv_stage *stage, const struct nv_turn *turn, int block)
{
    const struct nv_job *job = stage->job;
    struct nv_weights bucket[2] = {{0}};
    bool gathers = gathers_each_pass(job, turn) || (job->zero > 0 && job->dp_overlap && turn->pass->first);
    if (!has_replicas(job) || !gathers || !bucket_at(stage, turn, bucket))
        return;
    if (!job->dp_overlap) {
        add_gathers(stage, block, NV_COMPUTE_STREAM, turn->pass->phase, bucket);
        return;
    }
    if (job->zero == 3)
        nv_block_wait(stage->workload, block, NV_STREAM_GATHER, NV_GO(NV_STREAM_GATHER));
    add_gathers(stage, block, NV_STREAM_GATHER, turn->pass->phase, bucket);
    nv_block_signal(stage->workload, block, NV_STREAM_GATHER, NV_DONE(NV_STREAM_GATHER));
    nv_block_wait(stage->workload, block, NV_COMPUTE_STREAM, NV_DONE(NV_STREAM_GATHER));
}

void nv_replicas_after(const struct nv_stage *stage, const struct nv_turn *turn, int block)
{
    const struct nv_job *job = stage->job;
    struct nv_weights bucket[2] = {{0}};
    if (!has_replicas(job))
        return;
    if (gathers_each_pass(job, turn) && job->dp_overlap)
        nv_block_signal(stage->workload, block, NV_COMPUTE_STREAM, NV_GO(NV_STREAM_GATHER));
    bool has_gradients = turn->pass->pass == NV_PASS_BACKWARD || turn->pass->pass == NV_PASS_WEIGHT_GRADIENT;
    bool reduces = has_gradients && (job->zero >= 2 || (job->dp_overlap && turn->pass->last));
    if (!reduces || !bucket_at(stage, turn, bucket))
        return;
    if (!job->dp_overlap) {
        add_reductions(stage, block, NV_COMPUTE_STREAM, bucket);
        return;
    }
    if (job->zero >= 2)
        nv_block_wait(stage->workload, block, NV_COMPUTE_STREAM, NV_DONE(NV_STREAM_REDUCE));
    nv_hand_over(stage->workload, block, NV_STREAM_REDUCE);
    add_reductions(stage, block, NV_STREAM_REDUCE, bucket);
    if (job->zero >= 2)
        nv_block_signal(stage->workload, block, NV_STREAM_REDUCE, NV_DONE(NV_STREAM_REDUCE));
}

static void add_all_weights(const struct nv_stage *stage, struct nv_weights sum[2])
{
    int count;
    const int *units = nv_stage_units(stage, &count);
    for (int i = 0; i < count; i++)
        add_weights(sum, nv_stage_unit(stage, units[i]));
}

static void finish_reductions(const struct nv_stage *stage, int block)
{
    const struct nv_job *job = stage->job;
    struct nv_weights all[2] = {{0}};
    if (!job->dp_overlap) {
        add_all_weights(stage, all);
        if (job->zero < 2)
            add_reductions(stage, block, NV_COMPUTE_STREAM, all);
        return;
    }
    if (job->zero < 2) {
        nv_hand_over(stage->workload, block, NV_STREAM_REDUCE);
        nv_block_signal(stage->workload, block, NV_STREAM_REDUCE, NV_DONE(NV_STREAM_REDUCE));
    }
    nv_block_wait(stage->workload, block, NV_COMPUTE_STREAM, NV_DONE(NV_STREAM_REDUCE));
    for (int i = 0; job->zero == 3 && i < gathers_ahead(stage); i++)
        nv_block_wait(stage->workload, block, NV_STREAM_GATHER, NV_GO(NV_STREAM_GATHER));
}

/* The gradients' norm is one number over all ranks, so no rank updates before the last has its gradients. */
void nv_replicas_before_update(const struct nv_stage *stage, int block)
{
    const struct nv_job *job = stage->job;
    if (has_replicas(job))
        finish_reductions(stage, block);
    if (nv_embedding_is_shared(job) && (stage->number == 0 || stage->number == job->pp - 1)) {
        double bytes = nv_kept_bytes(job, nv_stage_unit(stage, 0), NV_GRADIENTS);
        struct nv_transfer sum =
            nv_group_transfer(job, "embedding_gradients_all_reduce", NV_ALL_REDUCE, NV_ROLE_EMBEDDING, bytes);
        sum.traffic = NV_TRAFFIC_PP;
        sum.joins_stages = true;
        nv_block_transfer(stage->workload, block, NV_COMPUTE_STREAM, NV_BACKWARD, sum);
    }
    if (job->gpus > 1)
        nv_block_transfer(stage->workload, block, NV_COMPUTE_STREAM, NV_OPTIMIZER,
                          (struct nv_transfer){.name = "gradient_norm_barrier",
                                               .collective = NV_BARRIER,
                                               .role = NV_ROLE_WORLD,
                                               .traffic = NV_TRAFFIC_OTHER,
                                               .joins_stages = job->pp > 1});
}

void nv_replicas_after_update(const struct nv_stage *stage, int block)
{
    const struct nv_job *job = stage->job;
    struct nv_weights all[2] = {{0}};
    if (job->dp_overlap || job->zero == 0 || job->zero == 3)
        return;
    add_all_weights(stage, all);
    add_gathers(stage, block, NV_COMPUTE_STREAM, NV_OPTIMIZER, all);
}
