/* The program of one pipeline stage, as its parts build it. Private to src/llm. */
#ifndef NV_LLM_STAGE_H
#define NV_LLM_STAGE_H

#include "base/hash.h"
#include "llm/emit.h"

/* A described unit with its passes, made when first needed and shared by all stages. */
struct nv_made_unit {
    struct nv_unit unit;
    struct nv_script scripts[NV_PASS_COUNT];
    bool emitted[NV_PASS_COUNT];
};

struct nv_unit_store {
    struct nv_index index;
    NV_LIST(struct nv_made_unit *) units;
};

struct nv_stage {
    struct nv_workload *workload;
    const struct nv_job *job;
    struct nv_unit_store *store;
    int number;
    struct nv_batch batch;
    double spilled[NV_CATEGORY_COUNT]; /* the share of each category that lives in the pool */
    double
        staging[NV_CATEGORY_COUNT]; /* set by building: the HBM that spilling all of a category would need */
};

/* One pass over one of the stage's chunks. */
struct nv_chunk_pass {
    int chunk; /* among the stage's own */
    enum nv_pass pass;
    enum nv_phase phase;
    bool first, last; /* the step's first forward pass of the chunk; its last weight gradients */
    bool receives, sends;
};

/* One unit's turn in such a pass. */
struct nv_turn {
    const struct nv_chunk_pass *pass;
    int number;
    const struct nv_unit *unit;
    bool offloaded;
};

/* stage.c */
int nv_stage_chunks(const struct nv_stage *stage);
/* The place in the model of one of the stage's chunks. */
int nv_model_chunk(const struct nv_stage *stage, int chunk);
const struct nv_unit *nv_stage_unit(const struct nv_stage *stage, int unit);
/* The numbers of all the stage's units, chunk by chunk, in the workload's arena. */
int *nv_stage_units(const struct nv_stage *stage, int *count);
bool nv_is_offloaded(const struct nv_stage *stage, int chunk, int unit);
bool nv_stage_pairs_passes(const struct nv_stage *stage);
struct nv_script nv_chunk_script(const struct nv_stage *stage, const struct nv_chunk_pass *pass);
/* These make a block. The second's backward pass belongs to the caller's `partner` microbatch. */
int nv_script_block(const struct nv_stage *stage, const struct nv_script *script);
int nv_paired_block(const struct nv_stage *stage, const struct nv_script *forward,
                    const struct nv_script *backward);
/* Runs transfers on a side stream once the compute stream gets here. */
void nv_hand_over(struct nv_workload *workload, int block, enum nv_llm_stream stream);

/* replicas.c: what data parallelism keeps and exchanges. */
/* Bytes of weights, gradients or optimizer state that this GPU keeps for a unit. */
double nv_kept_bytes(const struct nv_job *job, const struct nv_unit *unit, enum nv_category category);
double nv_replica_workspace_bytes(const struct nv_stage *stage);
void nv_replicas_begin_step(const struct nv_stage *stage, int block);
void nv_replicas_before(const struct nv_stage *stage, const struct nv_turn *turn, int block);
void nv_replicas_after(const struct nv_stage *stage, const struct nv_turn *turn, int block);
void nv_replicas_before_update(const struct nv_stage *stage, int block);
void nv_replicas_after_update(const struct nv_stage *stage, int block);

/* tiers.c: allocations, and the traffic of what lives in the pool or on the host. */
void nv_tiers_begin(struct nv_stage *stage, int block);
void nv_tiers_before(const struct nv_stage *stage, const struct nv_turn *turn, int block);
void nv_tiers_after(const struct nv_stage *stage, const struct nv_turn *turn, int block);
/* Around a unit's update; nv_tiers_settle must come before the first. */
void nv_tiers_before_update(const struct nv_stage *stage, const struct nv_unit *unit, int block);
void nv_tiers_after_update(const struct nv_stage *stage, const struct nv_unit *unit, int block);
/* Waits for the writes under way, and lets no read begin early. */
void nv_tiers_settle(const struct nv_stage *stage, int block);
bool nv_stage_spills(const struct nv_stage *stage);

/* train.c and inference.c: each returns the stage's root block. */
int nv_build_training(struct nv_stage *stage);
int nv_build_inference(struct nv_stage *stage);
/* How many groups of a replica's requests decode in turn. */
int nv_decode_groups(const struct nv_job *job);

#endif
