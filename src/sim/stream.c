/* A GPU's stream, played event by event. */
#include <math.h>

#include "sim/actors.h"

static void post(struct nv_stream_actor *stream, const struct nv_play *play)
{
    struct nv_channel_actor *channel = play->channel;
    stream->transfer = &play->work->transfer;
    stream->cost = play->cost;
    stream->state = NV_TRANSFER_POSTED;
    stream->posted_s = play->posted_s;
    channel->seats[stream->gpu->class->bindings[stream->transfer->role].seat] = stream;
    if (++channel->posted < channel->class->seats)
        return;
    /* With no kernels to run meanwhile, the last to arrive can do the channel's job itself. */
    if (play->compute_s > 0)
        nv_bell_ring(&channel->bell);
    else
        nv_channel_transfer(channel, &stream->bell);
}

static void receive(struct nv_stream_actor *stream, struct nv_play *play)
{
    struct nv_channel_actor *channel = play->channel;
    stream->transfer = &play->work->transfer;
    stream->state = NV_TRANSFER_POSTED;
    if (channel->unclaimed == 0) {
        channel->receiver = stream;
        while (channel->unclaimed == 0)
            nv_bell_wait(&stream->bell);
        channel->receiver = NULL;
        play->times.transfer_start_s = fmax(play->posted_s, channel->last_start_s);
        play->times.transfer_end_s = nv_engine_now();
    }
    channel->unclaimed--;
    stream->state = NV_TRANSFER_DONE;
}

/* As far as they are known by now. */
static void copy_transfer_times(const struct nv_stream_actor *stream, struct nv_play *play)
{
    play->times.transfer_start_s = stream->state == NV_TRANSFER_POSTED ? INFINITY : stream->transfer_start_s;
    play->times.transfer_end_s = stream->state == NV_TRANSFER_DONE ? stream->transfer_end_s : INFINITY;
}

/* Transfers that ran beside the kernels took SMs from them; the kernels make that up at their end. */
static void run_kernels(struct nv_stream_actor *stream, struct nv_play *play, bool beside_transfer,
                        double stolen_before_s)
{
    nv_engine_sleep_until(play->times.end_s);
    play->times.end_s += nv_stolen_s(stream->gpu, nv_engine_now()) - stolen_before_s;
    if (beside_transfer) {
        copy_transfer_times(stream, play);
        play->times.end_s += nv_play_own_debt_s(play);
    }
    nv_engine_sleep_until(play->times.end_s);
}

void nv_stream_work(struct nv_stream_actor *stream, double ready_s)
{
    struct nv_play play = nv_play_begin(stream, &stream->cursor, ready_s, stream->gpu->host_s);
    bool receives =
        play.channel && play.work->transfer.collective == NV_RECEIVE && !play.work->transfer.recorded;
    bool posts = play.channel && !receives;
    nv_engine_sleep_until(play.posted_s);
    double stolen_before_s = nv_stolen_s(stream->gpu, nv_engine_now());
    if (posts)
        post(stream, &play);
    if (play.compute_s > 0)
        run_kernels(stream, &play, posts, stolen_before_s);
    if (receives)
        receive(stream, &play);
    if (posts) {
        while (stream->state != NV_TRANSFER_DONE)
            nv_bell_wait(&stream->bell);
        copy_transfer_times(stream, &play);
    }
    nv_play_finish(stream, &play);
}

static void give_signal(struct nv_stream_actor *stream, struct nv_signal_state *signal)
{
    if (signal->waiter && signal->unclaimed == 0)
        signal->waiter->breakdown = stream->breakdown;
    signal->unclaimed++;
    nv_play_pass(stream, nv_engine_now());
    if (signal->waiter)
        nv_bell_ring(&signal->waiter->bell);
}

/* A wait counts as whatever ended it. When the compute stream stops, every stream goes on with a copy of its
 * breakdown, and a signal that releases a stream hands it the giver's. */
static void await_signal(struct nv_stream_actor *stream, struct nv_signal_state *signal)
{
    if (signal->unclaimed == 0 && stream->cursor.stream == NV_COMPUTE_STREAM)
        for (int i = NV_COMPUTE_STREAM + 1; i < stream->world->plan->workload->streams.count; i++)
            stream->gpu->streams[i].breakdown = stream->breakdown;
    signal->waiter = stream;
    while (signal->unclaimed == 0)
        nv_bell_wait(&stream->bell);
    signal->waiter = NULL;
    signal->unclaimed--;
    nv_play_pass(stream, nv_engine_now());
}

void nv_stream_main(void *data)
{
    struct nv_stream_actor *stream = data;
    while (stream->cursor.op) {
        const struct nv_op *op = stream->cursor.op;
        if (op->type == NV_OP_SIGNAL)
            give_signal(stream, &stream->gpu->signals[op->index]);
        else if (op->type == NV_OP_WAIT)
            await_signal(stream, &stream->gpu->signals[op->index]);
        else if (op->type == NV_OP_MEMORY)
            nv_play_pass(stream, nv_engine_now());
        else if (!nv_pass_stretch(stream))
            nv_stream_work(stream, nv_engine_now());
    }
    nv_world_stream_ended(stream->world);
}
