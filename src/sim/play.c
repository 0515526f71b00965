#include <math.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/units.h"
#include "sim/actors.h"

static double uniform(uint64_t hash)
{
    return ((double)(hash >> 11) + 0.5) * 0x1p-53;
}

/* A work's kernels vary independently, so its time is log-normal about their sum with their joint spread.
 * The draw depends on the place in the program, never on the order of events. */
static double jitter_factor(const struct nv_stream_actor *stream, const struct nv_cursor *cursor,
                            const struct nv_work *work)
{
    const struct nv_plan_options *options = &stream->world->plan->options;
    if (options->jitter == 0 || work->compute_s == 0)
        return 1;
    uint64_t hash =
        nv_hash(nv_hash(options->seed, (uint64_t)stream->gpu->class->rank), (uint64_t)cursor->stream);
    hash = nv_hash(hash, (uint64_t)cursor->position);
    double normal = sqrt(-2 * log(uniform(hash))) * cos(2 * M_PI * uniform(nv_hash(hash, 0)));
    double spread = options->jitter * work->spread_s / work->compute_s;
    double variance = log1p(spread * spread);
    return exp(sqrt(variance) * normal - variance / 2);
}

struct nv_play nv_play_begin(const struct nv_stream_actor *stream, const struct nv_cursor *cursor,
                             double ready_s, double host_s)
{
    const struct nv_plan *plan = stream->world->plan;
    const struct nv_rank_class *class = stream->gpu->class;
    const struct nv_work *work = &plan->workload->works.items[cursor->op->index];
    double due_s = ready_s + work->delay_s;
    struct nv_play play = {.work = work, .ready_s = ready_s, .host_s = host_s, .posted_s = due_s};
    play.compute_s = work->compute_s / class->speed * jitter_factor(stream, cursor, work);
    if (cursor->stream == NV_COMPUTE_STREAM) {
        double lead_s =
            work->host_waits ? 0 : NV_LAUNCH_QUEUE_DEPTH * plan->fabric->constants->launch_us * NV_MICRO;
        play.host_s = nv_later(host_s, due_s - lead_s) + work->launch_s;
        play.posted_s = nv_later(due_s, play.host_s - play.compute_s);
    }
    if (work->has_transfer) {
        play.channel = &stream->world->channels[class->bindings[work->transfer.role].channel];
        play.cost = &class->costs[class->cost_of_work[cursor->op->index]];
    }
    play.times =
        (struct nv_op_times){play.posted_s, play.posted_s + play.compute_s, play.posted_s, play.posted_s};
    return play;
}

double nv_play_own_debt_s(const struct nv_play *play)
{
    double kernels_end_s = play->posted_s + play->compute_s;
    double end_s = play->times.transfer_end_s < kernels_end_s ? play->times.transfer_end_s : kernels_end_s;
    return play->work->transfer.sm_share * nv_later(0, end_s - play->times.transfer_start_s);
}

double nv_play_end_s(const struct nv_play *play)
{
    return nv_later(play->times.end_s, play->times.transfer_end_s);
}

double nv_stolen_s(const struct nv_gpu_state *gpu, double now_s)
{
    return gpu->stolen_s + gpu->steal_rate * (now_s - gpu->since_s);
}

void nv_account(struct nv_breakdown *breakdown, enum nv_part part, double until_s)
{
    if (until_s <= breakdown->until_s)
        return;
    breakdown->parts_s[part] += until_s - breakdown->until_s;
    breakdown->until_s = until_s;
}

/* Transfers that only touch, give or take rounding, are separate bursts. */
static void extend_burst(struct nv_burst *burst, struct nv_burst flow)
{
    double overlap_s = fmin(burst->end_s, flow.end_s) - fmax(burst->start_s, flow.start_s);
    if (overlap_s > 0.01 * (flow.end_s - flow.start_s))
        flow = (struct nv_burst){fmin(burst->start_s, flow.start_s), fmax(burst->end_s, flow.end_s),
                                 burst->bytes + flow.bytes};
    *burst = flow;
}

void nv_account_flow(struct nv_world *world, int path, const struct nv_transfer *transfer,
                     const struct nv_transfer_cost *cost, double start_s, double end_s)
{
    world->outcome->paths[path].volume_bytes[transfer->traffic] += cost->volume_bytes;
    if (!world->options.record || cost->flow_s == 0)
        return;
    const struct nv_path *route = &world->plan->paths.items[path];
    for (const struct nv_link_use *use = route->uses.items; use < route->uses.items + route->uses.count;
         use++) {
        struct nv_burst *burst = &world->links[use->link].bursts[transfer->traffic];
        double *peak_bytes_s = &world->outcome->links[use->link].peak_bytes_s[transfer->traffic];
        extend_burst(burst,
                     (struct nv_burst){start_s + cost->latency_s, end_s, use->bytes * cost->volume_bytes});
        *peak_bytes_s = fmax(*peak_bytes_s, burst->bytes / fmax(burst->end_s - burst->start_s, cost->flow_s));
    }
}

static void move_on(struct nv_stream_actor *stream, struct nv_op_times times)
{
    if (stream->times)
        stream->times[stream->cursor.position] = times;
    nv_cursor_advance(&stream->cursor);
    atomic_store_explicit(&stream->world->verdict->operations_done, ++stream->world->operations_done,
                          memory_order_relaxed);
}

void nv_play_pass(struct nv_stream_actor *stream, double time_s)
{
    move_on(stream, (struct nv_op_times){.start_s = time_s});
}

void nv_play_finish(struct nv_stream_actor *stream, const struct nv_play *play)
{
    const struct nv_work *work = play->work;
    struct nv_breakdown *breakdown = &stream->breakdown;
    if (play->posted_s > play->ready_s)
        nv_account(breakdown, NV_PART_LAUNCH, play->posted_s);
    if (work->kernel_count > 0)
        nv_account(breakdown, work->phase == NV_OPTIMIZER ? NV_PART_OPTIMIZER : NV_PART_COMPUTE,
                   play->times.end_s);
    if (work->has_transfer) {
        nv_account(breakdown, work->transfer.joins_stages ? NV_PART_BUBBLE : NV_PART_PEER_WAIT,
                   play->times.transfer_start_s);
        nv_account(breakdown, NV_PART_EXPOSED + work->transfer.traffic, play->times.transfer_end_s);
    }
    if (stream->cursor.stream == NV_COMPUTE_STREAM)
        stream->gpu->host_s = play->host_s;
    double *phase_end_s = &stream->gpu->outcome->phase_end_s[work->phase];
    *phase_end_s = nv_later(*phase_end_s, nv_play_end_s(play));
    move_on(stream, play->times);
}
