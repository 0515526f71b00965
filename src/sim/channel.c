/* A channel starts a transfer when its last member arrives, sleeps the latency, and sends one flow. */
#include <math.h>

#include "sim/actors.h"

static bool steals(const struct nv_stream_actor *member)
{
    return member->cursor.stream != NV_COMPUTE_STREAM && member->transfer->sm_share > 0;
}

static void change_theft(struct nv_stream_actor *member, int change)
{
    struct nv_gpu_state *gpu = member->gpu;
    double now_s = nv_engine_now();
    gpu->stolen_s = nv_stolen_s(gpu, now_s);
    gpu->since_s = now_s;
    gpu->thieves += change;
    gpu->steal_rate = gpu->thieves > 0 ? gpu->steal_rate + change * member->transfer->sm_share : 0;
}

/* Returns when the last byte has arrived. A flow that began in the past, while this actor or a stretch slept
 * on a claim, has had the links to itself until now. */
static double move_bytes(struct nv_world *world, struct nv_bell *bell, int path, double start_s,
                         double alone_s)
{
    double stretch = world->plan->paths.items[path].stretch;
    double undisturbed_end_s = start_s + alone_s * stretch;
    if (!world->options.plain && nv_claim_path(world, path, bell)) {
        bool undisturbed = nv_bell_wait_until(bell, undisturbed_end_s);
        nv_release_path(world, path);
        if (undisturbed)
            return undisturbed_end_s;
    }
    nv_engine_sleep_until(start_s);
    double left_s = alone_s - fmax(0, nv_engine_now() - start_s) / stretch;
    if (left_s <= 0)
        return undisturbed_end_s;
    nv_flow_on_path(world, path, left_s);
    return nv_engine_now();
}

/* Members may bring different sizes; the slowest sets the pace. */
static const struct nv_stream_actor *slowest_member(const struct nv_channel_actor *channel)
{
    const struct nv_stream_actor *slowest = channel->seats[0];
    for (int i = 1; i < channel->class->seats; i++) {
        const struct nv_transfer_cost *cost = channel->seats[i]->cost;
        if (cost->latency_s + cost->flow_s > slowest->cost->latency_s + slowest->cost->flow_s)
            slowest = channel->seats[i];
    }
    return slowest;
}

static double begin_transfer(struct nv_channel_actor *channel)
{
    int seats = channel->class->seats;
    double start_s = 0;
    for (int i = 0; i < seats; i++)
        start_s = fmax(start_s, channel->seats[i]->posted_s);
    for (int i = 0; i < seats; i++) {
        struct nv_stream_actor *member = channel->seats[i];
        member->state = NV_TRANSFER_MOVING;
        member->transfer_start_s = start_s;
        if (steals(member))
            change_theft(member, 1);
    }
    for (int i = 0; i < seats; i++) {
        struct nv_stream_actor *compute = &channel->seats[i]->gpu->streams[NV_COMPUTE_STREAM];
        if (steals(channel->seats[i]) && compute->in_stretch)
            nv_bell_ring(&compute->bell);
    }
    return start_s;
}

/* Ringing lets other actors run, so everything is settled before the first ring. */
static void end_transfer(struct nv_channel_actor *channel, double start_s, double end_s)
{
    int seats = channel->class->seats;
    channel->unclaimed++;
    channel->last_start_s = start_s;
    for (int i = 0; i < seats; i++) {
        struct nv_stream_actor *member = channel->seats[i];
        member->state = NV_TRANSFER_DONE;
        member->transfer_end_s = end_s;
        if (steals(member))
            change_theft(member, -1);
    }
    for (int i = 0; i < seats; i++)
        if (channel->seats[i]->state == NV_TRANSFER_DONE && !channel->seats[i]->in_stretch)
            nv_bell_ring(&channel->seats[i]->bell);
    if (channel->receiver)
        nv_bell_ring(&channel->receiver->bell);
}

void nv_channel_transfer(struct nv_channel_actor *channel, struct nv_bell *bell)
{
    const struct nv_stream_actor *slowest = slowest_member(channel);
    const struct nv_transfer_cost *cost = slowest->cost;
    int path = channel->class->paths[cost->pattern];
    channel->posted = 0;
    double start_s = begin_transfer(channel);
    double end_s = move_bytes(channel->world, bell, path, start_s + cost->latency_s, cost->flow_s);
    nv_account_flow(channel->world, path, slowest->transfer, cost, start_s, end_s);
    end_transfer(channel, start_s, end_s);
}

void nv_channel_main(void *data)
{
    struct nv_channel_actor *channel = data;
    for (;;) {
        while (channel->posted < channel->class->seats)
            nv_bell_wait(&channel->bell);
        nv_channel_transfer(channel, &channel->bell);
    }
}
