#include "calibrate/quick_play.h"

#include <math.h>

#include "base/units.h"
#include "program/cursor.h"

/* Moments that are given and claimed in order: a signal's, or the arrivals of a send. */
struct moments {
    NV_LIST(double) times_s;
    int claimed;
};

/* A side stream's transfer, which slows the kernels beside it. */
struct theft {
    double start_s, end_s, share;
};

struct stream {
    struct gpu *gpu;
    struct nv_cursor cursor;
    double now_s;
    enum { FREE, POSTED, MOVED } state;
    double transfer_start_s, transfer_end_s;
};

struct gpu {
    const struct nv_rank_class *class;
    struct moments *signals;
    double host_s;
    NV_LIST(struct theft) thefts;
    int thefts_past;
};

struct channel {
    struct stream **seats;
    int posted;
    struct moments arrivals;
};

struct player {
    struct nv_arena arena;
    const struct nv_plan *plan;
    struct channel *channels;
};

static double overlap_s(double start_s, double end_s, double other_start_s, double other_end_s)
{
    return nv_later(0, (end_s < other_end_s ? end_s : other_end_s) - nv_later(start_s, other_start_s));
}

static bool claim(struct moments *moments, struct stream *stream)
{
    if (moments->claimed == moments->times_s.count)
        return false;
    stream->now_s = nv_later(stream->now_s, moments->times_s.items[moments->claimed++]);
    return true;
}

static const struct nv_work *work_of(const struct player *player, const struct stream *stream)
{
    return &player->plan->workload->works.items[stream->cursor.op->index];
}

static void move(struct player *player, int number)
{
    const struct nv_channel_class *class = &player->plan->channels.items[number];
    struct channel *channel = &player->channels[number];
    double start_s = 0;
    double length_s = 0;
    for (int i = 0; i < class->seats; i++) {
        const struct stream *member = channel->seats[i];
        const struct nv_rank_class *rank = member->gpu->class;
        const struct nv_transfer_cost *cost = &rank->costs[rank->cost_of_work[member->cursor.op->index]];
        double stretch = player->plan->paths.items[class->paths[cost->pattern]].stretch;
        start_s = nv_later(start_s, member->now_s);
        length_s = nv_later(length_s, cost->latency_s + cost->flow_s * stretch);
    }
    for (int i = 0; i < class->seats; i++) {
        struct stream *member = channel->seats[i];
        double share = work_of(player, member)->transfer.sm_share;
        member->state = MOVED;
        member->transfer_start_s = start_s;
        member->transfer_end_s = start_s + length_s;
        if (member->cursor.stream != NV_COMPUTE_STREAM && share > 0)
            NV_PUSH(&player->arena, member->gpu->thefts, {start_s, start_s + length_s, share});
    }
    if (class->is_send)
        NV_PUSH(&player->arena, channel->arrivals.times_s, start_s + length_s);
    channel->posted = 0;
}

static double stolen_s(struct gpu *gpu, double start_s, double end_s)
{
    double sum_s = 0;
    while (gpu->thefts_past < gpu->thefts.count && gpu->thefts.items[gpu->thefts_past].end_s <= start_s)
        gpu->thefts_past++;
    for (int i = gpu->thefts_past; i < gpu->thefts.count; i++) {
        const struct theft *theft = &gpu->thefts.items[i];
        sum_s += theft->share * overlap_s(start_s, end_s, theft->start_s, theft->end_s);
    }
    return sum_s;
}

static void launch(const struct player *player, struct stream *stream, const struct nv_work *work,
                   double compute_s)
{
    struct gpu *gpu = stream->gpu;
    double queue_s = NV_LAUNCH_QUEUE_DEPTH * player->plan->fabric->constants->launch_us * NV_MICRO;
    double due_s = stream->now_s + work->delay_s;
    gpu->host_s = nv_later(gpu->host_s, due_s - (work->host_waits ? 0 : queue_s)) + work->launch_s;
    stream->now_s = nv_later(due_s, gpu->host_s - compute_s);
}

/* False while the work waits for another stream. */
static bool play_work(struct player *player, struct stream *stream)
{
    const struct nv_work *work = work_of(player, stream);
    double compute_s = work->compute_s / stream->gpu->class->speed;
    if (stream->state == FREE && stream->cursor.stream == NV_COMPUTE_STREAM)
        launch(player, stream, work, compute_s);
    if (work->has_transfer) {
        const struct nv_binding *binding = &stream->gpu->class->bindings[work->transfer.role];
        struct channel *channel = &player->channels[binding->channel];
        if (work->transfer.collective == NV_RECEIVE) {
            stream->state = claim(&channel->arrivals, stream) ? FREE : POSTED;
            return stream->state == FREE;
        }
        if (stream->state == FREE) {
            stream->state = POSTED;
            channel->seats[binding->seat] = stream;
            if (++channel->posted == player->plan->channels.items[binding->channel].seats)
                move(player, binding->channel);
        }
        if (stream->state == POSTED)
            return false;
    }
    double start_s = stream->now_s;
    double end_s = start_s + compute_s;
    stream->now_s = compute_s > 0 ? end_s + stolen_s(stream->gpu, start_s, end_s) : end_s;
    if (work->has_transfer) {
        stream->now_s += work->transfer.sm_share *
                         overlap_s(start_s, end_s, stream->transfer_start_s, stream->transfer_end_s);
        stream->now_s = nv_later(stream->now_s, stream->transfer_end_s);
    }
    stream->state = FREE;
    return true;
}

/* The compute stream gives way after a signal, so that the thefts that it sets off are known in time. */
static bool play_stream(struct player *player, struct stream *stream)
{
    int64_t position = stream->cursor.position;
    bool was_free = stream->state == FREE;
    for (bool going = true; going && stream->cursor.op; nv_cursor_advance(&stream->cursor)) {
        const struct nv_op *op = stream->cursor.op;
        if (op->type == NV_OP_SIGNAL) {
            NV_PUSH(&player->arena, stream->gpu->signals[op->index].times_s, stream->now_s);
            going = stream->cursor.stream != NV_COMPUTE_STREAM;
        } else if (op->type == NV_OP_WAIT ? !claim(&stream->gpu->signals[op->index], stream)
                                          : op->type == NV_OP_WORK && !play_work(player, stream)) {
            break;
        }
    }
    return stream->cursor.position > position || (was_free && stream->state != FREE);
}

double nv_quick_play_s(const struct nv_plan *plan)
{
    const struct nv_workload *workload = plan->workload;
    struct player player = {.plan = plan};
    struct nv_arena *arena = &player.arena;
    struct gpu *gpus = NV_NEW(arena, struct gpu, plan->ranks.count);
    struct stream *streams = NV_NEW(arena, struct stream, plan->ranks.count * workload->streams.count);
    int count = 0;
    player.channels = NV_NEW(arena, struct channel, plan->channels.count);
    for (int i = 0; i < plan->channels.count; i++)
        player.channels[i].seats = NV_NEW(arena, struct stream *, plan->channels.items[i].seats);
    for (int i = 0; i < plan->ranks.count; i++) {
        gpus[i].class = &plan->ranks.items[i];
        gpus[i].signals = NV_NEW(arena, struct moments, workload->signal_count);
        for (int number = workload->streams.count - 1; number >= 0; number--) {
            streams[count].gpu = &gpus[i];
            nv_cursor_start(&streams[count].cursor, workload, gpus[i].class->program, number);
            count += streams[count].cursor.op != NULL;
        }
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < count; i++)
            moved = play_stream(&player, &streams[i]) || moved;
    }
    double end_s = 0;
    for (int i = 0; i < count && !isnan(end_s); i++)
        end_s = streams[i].cursor.op ? NAN : nv_later(end_s, streams[i].now_s);
    nv_arena_free(arena);
    return end_s;
}
