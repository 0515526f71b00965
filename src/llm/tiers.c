/* What a stage allocates, and the traffic of whatever lives outside its own HBM: in the pool, or on the host.
 *
 * A tier is read one unit ahead and written one unit behind, through staging buffers in HBM:
 *
 *   read       | n+1 | n+2 |
 *   compute    |  n  | n+1 |
 *   write      | n-1 |  n  |        */
#include <math.h>

#include "llm/stage.h"

static const struct tier {
    enum nv_place place;
    enum nv_llm_stream read_stream, write_stream;
    enum nv_role read_role, write_role;
    enum nv_collective read, write;
} pool = {NV_IN_POOL,         NV_STREAM_POOL_READ, NV_STREAM_POOL_WRITE, NV_ROLE_POOL_READ,
          NV_ROLE_POOL_WRITE, NV_POOL_READ,        NV_POOL_WRITE},
  host = {NV_IN_HOST,         NV_STREAM_HOST_READ, NV_STREAM_HOST_WRITE, NV_ROLE_HOST_READ,
          NV_ROLE_HOST_WRITE, NV_HOST_READ,        NV_HOST_WRITE};

bool nv_stage_spills(const struct nv_stage *stage)
{
    for (int category = 0; category < NV_CATEGORY_COUNT; category++)
        if (stage->spilled[category] > 0)
            return true;
    return false;
}

static bool uses(const struct nv_stage *stage, const struct tier *tier)
{
    return tier == &pool ? nv_stage_spills(stage) : stage->job->offload_layers > 0;
}

static int buffers(const struct nv_stage *stage)
{
    return nv_stage_pairs_passes(stage) ? 4 : 2;
}

static void change(const struct nv_stage *stage, int block, enum nv_category category, double bytes,
                   const struct tier *tier, double share)
{
    double outside = round(bytes * share);
    nv_block_memory(stage->workload, block,
                    (struct nv_memory_change){category, NV_IN_HBM, round(bytes) - outside});
    nv_block_memory(stage->workload, block, (struct nv_memory_change){category, tier->place, outside});
}

static void change_in_hbm(const struct nv_stage *stage, int block, enum nv_category category, double bytes)
{
    nv_block_memory(stage->workload, block, (struct nv_memory_change){category, NV_IN_HBM, bytes});
}

static void change_saved(const struct nv_stage *stage, const struct nv_turn *turn, int block, double sign)
{
    change(stage, block, NV_ACTIVATIONS, sign * turn->unit->saved_bytes, turn->offloaded ? &host : &pool,
           turn->offloaded ? 1 : stage->spilled[NV_ACTIVATIONS]);
}

/* Each signal to the read stream is a free buffer, and so is each signal from the write stream. */
static void open_tier(const struct nv_stage *stage, const struct tier *tier, int block)
{
    if (!uses(stage, tier))
        return;
    for (int i = 0; i < buffers(stage); i++)
        nv_block_signal(stage->workload, block, NV_COMPUTE_STREAM, NV_GO(tier->read_stream));
    nv_block_signal(stage->workload, block, tier->write_stream, NV_DONE(tier->write_stream));
}

static void settle_tier(const struct nv_stage *stage, const struct tier *tier, int block)
{
    if (!uses(stage, tier))
        return;
    for (int i = 0; i < buffers(stage); i++)
        nv_block_wait(stage->workload, block, tier->read_stream, NV_GO(tier->read_stream));
    nv_block_wait(stage->workload, block, NV_COMPUTE_STREAM, NV_DONE(tier->write_stream));
    open_tier(stage, tier, block);
}

void nv_tiers_settle(const struct nv_stage *stage, int block)
{
    settle_tier(stage, &pool, block);
    settle_tier(stage, &host, block);
}

static struct nv_transfer copy(enum nv_collective collective, enum nv_role role, double bytes)
{
    return (struct nv_transfer){
        .collective = collective, .role = role, .traffic = NV_TRAFFIC_MEMORY, .bytes = bytes};
}

/* Every unit takes its turn at the buffers, even with nothing to move: that keeps reads just one unit ahead.
 */
static void read_ahead(const struct nv_stage *stage, const struct tier *tier, int block, enum nv_phase phase,
                       double bytes)
{
    struct nv_workload *workload = stage->workload;
    if (!uses(stage, tier))
        return;
    nv_block_wait(workload, block, tier->read_stream, NV_GO(tier->read_stream));
    if (bytes <= 0)
        return;
    nv_block_transfer(workload, block, tier->read_stream, phase, copy(tier->read, tier->read_role, bytes));
    nv_block_signal(workload, block, tier->read_stream, NV_DONE(tier->read_stream));
    nv_block_wait(workload, block, NV_COMPUTE_STREAM, NV_DONE(tier->read_stream));
}

static void write_behind(const struct nv_stage *stage, const struct tier *tier, int block,
                         enum nv_phase phase, double bytes)
{
    struct nv_workload *workload = stage->workload;
    if (!uses(stage, tier))
        return;
    nv_block_wait(workload, block, NV_COMPUTE_STREAM, NV_DONE(tier->write_stream));
    nv_block_signal(workload, block, NV_COMPUTE_STREAM, NV_GO(tier->read_stream));
    nv_hand_over(workload, block, tier->write_stream);
    if (bytes > 0)
        nv_block_transfer(workload, block, tier->write_stream, phase,
                          copy(tier->write, tier->write_role, bytes));
    nv_block_signal(workload, block, tier->write_stream, NV_DONE(tier->write_stream));
}

static double spilled_bytes(const struct nv_stage *stage, const struct nv_unit *unit,
                            enum nv_category category)
{
    return stage->spilled[category] * nv_kept_bytes(stage->job, unit, category);
}

/* The optimizer works through its state in pieces as small as it likes, so that needs no staging. */
static void measure_staging(struct nv_stage *stage, const struct nv_unit *unit)
{
    const double bytes[NV_CATEGORY_COUNT] = {[NV_WEIGHTS] = nv_kept_bytes(stage->job, unit, NV_WEIGHTS),
                                             [NV_GRADIENTS] = nv_kept_bytes(stage->job, unit, NV_GRADIENTS),
                                             [NV_ACTIVATIONS] = unit->saved_bytes,
                                             [NV_KV_CACHE] =
                                                 unit->cache_bytes * (double)stage->job->microbatches};
    for (int category = 0; category < NV_CATEGORY_COUNT; category++)
        stage->staging[category] = fmax(stage->staging[category], buffers(stage) * bytes[category]);
}

static double offload_staging_bytes(const struct nv_stage *stage)
{
    double largest = 0;
    for (int chunk = 0; chunk < nv_stage_chunks(stage); chunk++) {
        const int *start = &stage->job->chunk_start[nv_model_chunk(stage, chunk)];
        for (int unit = start[0]; unit < start[1]; unit++)
            if (nv_is_offloaded(stage, chunk, unit))
                largest = fmax(largest, nv_stage_unit(stage, unit)->saved_bytes);
    }
    return buffers(stage) * largest;
}

void nv_tiers_begin(struct nv_stage *stage, int block)
{
    const struct nv_job *job = stage->job;
    int count;
    const int *units = nv_stage_units(stage, &count);
    double kept[NV_OPTIMIZER_STATE + 1] = {0};
    double gradient_scratch = 0;
    for (int i = 0; i < count; i++) {
        const struct nv_unit *unit = nv_stage_unit(stage, units[i]);
        for (int category = 0; category < NV_LENGTH(kept); category++)
            kept[category] += nv_kept_bytes(job, unit, category);
        measure_staging(stage, unit);
        gradient_scratch = fmax(gradient_scratch, unit->gradient_scratch_bytes);
    }
    double workspace = job->mode == NV_TRAIN ? gradient_scratch + offload_staging_bytes(stage) +
                                                   nv_replica_workspace_bytes(stage)
                                             : 0;
    for (int category = 0; category < NV_CATEGORY_COUNT; category++)
        workspace += stage->spilled[category] * stage->staging[category];
    for (int category = 0; category < NV_LENGTH(kept); category++)
        change(stage, block, category, kept[category], &pool, stage->spilled[category]);
    change_in_hbm(stage, block, NV_WORKSPACE, workspace);
    open_tier(stage, &pool, block);
    open_tier(stage, &host, block);
}

static bool needs_activations(enum nv_pass pass)
{
    return pass == NV_PASS_BACKWARD || pass == NV_PASS_INPUT_GRADIENT;
}

static double spilled_gradient_bytes(const struct nv_stage *stage, const struct nv_turn *turn)
{
    enum nv_pass pass = turn->pass->pass;
    return pass == NV_PASS_BACKWARD || pass == NV_PASS_WEIGHT_GRADIENT
               ? spilled_bytes(stage, turn->unit, NV_GRADIENTS)
               : 0;
}

/* Serving fetches only the experts and the table's rows that its tokens use. */
static double spilled_weights_read_bytes(const struct nv_stage *stage, const struct nv_unit *unit)
{
    if (stage->job->mode == NV_TRAIN)
        return spilled_bytes(stage, unit, NV_WEIGHTS);
    double bytes = 0;
    for (int experts = 0; experts < 2; experts++)
        if (unit->weights[experts].params > 0)
            bytes += unit->weights[experts].bytes *
                     (1 - unit->unread_params[experts] / unit->weights[experts].params);
    return stage->spilled[NV_WEIGHTS] * bytes;
}

void nv_tiers_before(const struct nv_stage *stage, const struct nv_turn *turn, int block)
{
    const struct nv_unit *unit = turn->unit;
    enum nv_pass pass = turn->pass->pass;
    double activations = needs_activations(pass) ? unit->saved_bytes : 0;
    double from_pool = (turn->offloaded ? 0 : stage->spilled[NV_ACTIVATIONS] * activations) +
                       spilled_gradient_bytes(stage, turn) +
                       stage->spilled[NV_KV_CACHE] * unit->cache_read_bytes;
    if (pass != NV_PASS_WEIGHT_GRADIENT)
        from_pool += spilled_weights_read_bytes(stage, unit);
    read_ahead(stage, &pool, block, turn->pass->phase, from_pool);
    read_ahead(stage, &host, block, turn->pass->phase, turn->offloaded ? activations : 0);

    if (pass == NV_PASS_FORWARD)
        change_saved(stage, turn, block, 1);
    if (turn->pass->phase == NV_PREFILL)
        change(stage, block, NV_KV_CACHE, unit->cache_bytes, &pool, stage->spilled[NV_KV_CACHE]);
    if (needs_activations(pass))
        change_in_hbm(stage, block, NV_ACTIVATIONS, unit->recomputed_bytes);
    if (pass != NV_PASS_WEIGHT_GRADIENT)
        change_in_hbm(stage, block, NV_WORKSPACE, unit->scratch_bytes);
}

/* The cache is reserved for whole sequences, and each pass writes its own tokens' part. */
static double cache_written_bytes(const struct nv_stage *stage, const struct nv_unit *unit)
{
    const struct nv_job *job = stage->job;
    return unit->cache_bytes * stage->batch.queries / (double)(job->seq_len + job->output_len - 1);
}

void nv_tiers_after(const struct nv_stage *stage, const struct nv_turn *turn, int block)
{
    const struct nv_unit *unit = turn->unit;
    enum nv_pass pass = turn->pass->pass;
    if (pass != NV_PASS_WEIGHT_GRADIENT)
        change_in_hbm(stage, block, NV_WORKSPACE, -unit->scratch_bytes);
    if (needs_activations(pass)) {
        change_in_hbm(stage, block, NV_ACTIVATIONS, -unit->recomputed_bytes);
        change_saved(stage, turn, block, -1);
    }
    if (pass == NV_PASS_INPUT_GRADIENT || pass == NV_PASS_WEIGHT_GRADIENT)
        change_in_hbm(stage, block, NV_ACTIVATIONS,
                      pass == NV_PASS_INPUT_GRADIENT ? unit->held_bytes : -unit->held_bytes);

    double activations = pass == NV_PASS_FORWARD ? unit->saved_bytes : 0;
    double to_pool = (turn->offloaded ? 0 : stage->spilled[NV_ACTIVATIONS] * activations) +
                     spilled_gradient_bytes(stage, turn) +
                     stage->spilled[NV_KV_CACHE] * cache_written_bytes(stage, unit);
    write_behind(stage, &pool, block, turn->pass->phase, to_pool);
    write_behind(stage, &host, block, turn->pass->phase, turn->offloaded ? activations : 0);
}

void nv_tiers_before_update(const struct nv_stage *stage, const struct nv_unit *unit, int block)
{
    read_ahead(stage, &pool, block, NV_OPTIMIZER,
               spilled_bytes(stage, unit, NV_OPTIMIZER_STATE) + spilled_bytes(stage, unit, NV_GRADIENTS));
}

void nv_tiers_after_update(const struct nv_stage *stage, const struct nv_unit *unit, int block)
{
    write_behind(stage, &pool, block, NV_OPTIMIZER,
                 spilled_bytes(stage, unit, NV_OPTIMIZER_STATE) + spilled_bytes(stage, unit, NV_WEIGHTS));
}
