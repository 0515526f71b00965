#include "fabric/route.h"

#include <math.h>
#include <stdlib.h>

#include "base/units.h"

/* The members of a channel that share a domain, or a leaf: a part of the router's `ranks`. */
struct crew {
    const int *ranks;
    int count;
};

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* `domain` counts the channel's own domains, and wraps round. */
static struct crew crew_of(const struct nv_router *router, int domain)
{
    const int *start = &router->domain_starts.items[(domain + router->shape.domains) % router->shape.domains];
    return (struct crew){router->ranks.items + start[0], start[1] - start[0]};
}

void nv_router_visit(struct nv_router *router, const struct nv_channel *channel)
{
    const struct nv_fabric *fabric = router->fabric;
    int count = channel->member_count;
    bool rising = true;
    router->channel = channel;
    router->ranks.count = router->domain_starts.count = 0;
    for (int i = 0; i < count; i++) {
        NV_PUSH(router->arena, router->ranks, channel->members[i].rank);
        rising = rising && (i == 0 || channel->members[i - 1].rank < channel->members[i].rank);
    }
    if (!rising)
        qsort(router->ranks.items, (size_t)count, sizeof(int), compare_ranks);
    for (int i = 0; i < count; i++)
        if (i == 0 ||
            nv_domain_of(fabric, router->ranks.items[i]) != nv_domain_of(fabric, router->ranks.items[i - 1]))
            NV_PUSH(router->arena, router->domain_starts, i);
    NV_PUSH(router->arena, router->domain_starts, count);

    struct nv_group_shape *shape = &router->shape;
    *shape = (struct nv_group_shape){.members = count,
                                     .domains = router->domain_starts.count - 1,
                                     .fewest_in_a_domain = count,
                                     .nvls = fabric->nvls};
    for (int domain = 0; domain < shape->domains; domain++) {
        int size = crew_of(router, domain).count;
        shape->fewest_in_a_domain = size < shape->fewest_in_a_domain ? size : shape->fewest_in_a_domain;
        shape->most_in_a_domain = size > shape->most_in_a_domain ? size : shape->most_in_a_domain;
    }
}

static void load_link(struct nv_router *router, int link, double bytes)
{
    if (bytes <= 0)
        return;
    if (router->load_of_link[link] == 0) {
        NV_PUSH(router->arena, router->loads, {link, 0});
        router->load_of_link[link] = router->loads.count;
    }
    router->loads.items[router->load_of_link[link] - 1].bytes += bytes;
}

/* Loads a rank's own link of a kind, or its leaf's uplink. */
static void load(struct nv_router *router, enum nv_link_kind kind, int rank, double out_bytes,
                 double in_bytes)
{
    if (kind == NV_LINK_SPINE && !nv_fabric_has_uplinks(router->fabric))
        return;
    int owner = kind == NV_LINK_SPINE ? nv_leaf_of(router->fabric, rank) : nv_slot_of(router->fabric, rank);
    load_link(router, nv_link(kind, owner, false), out_bytes);
    load_link(router, nv_link(kind, owner, true), in_bytes);
}

static bool on_other_leaves(const struct nv_router *router, int rank, int other)
{
    return nv_leaf_of(router->fabric, rank) != nv_leaf_of(router->fabric, other);
}

static void lay_edge(struct nv_router *router, int from, int to)
{
    bool near = nv_domain_of(router->fabric, from) == nv_domain_of(router->fabric, to);
    load(router, near ? NV_LINK_NVLINK : NV_LINK_NIC, from, 1, 0);
    load(router, near ? NV_LINK_NVLINK : NV_LINK_NIC, to, 0, 1);
    if (!near && on_other_leaves(router, from, to)) {
        load(router, NV_LINK_SPINE, from, 1, 0);
        load(router, NV_LINK_SPINE, to, 0, 1);
    }
}

/* Every edge of a ring carries `bytes`. NCCL runs many rings at once, which leave a domain by different
 * members: each of g members sends 1/g by its NIC, and the rest on NVLink. A chain is an open ring. */
static void lay_ring(struct nv_router *router, double bytes, bool closed)
{
    int domains = router->shape.domains;
    for (int domain = 0; domain < domains; domain++) {
        struct crew crew = crew_of(router, domain);
        struct crew next = crew_of(router, domain + 1);
        struct crew previous = crew_of(router, domain - 1);
        double by_nic = domains > 1 ? bytes / crew.count : 0;
        double out = closed || domain + 1 < domains ? by_nic : 0;
        double in = closed || domain > 0 ? by_nic : 0;
        for (int i = 0; i < crew.count; i++) {
            int rank = crew.ranks[i];
            load(router, NV_LINK_NVLINK, rank, bytes - by_nic, bytes - by_nic);
            load(router, NV_LINK_NIC, rank, out, in);
            if (nv_fabric_has_uplinks(router->fabric))
                load(router, NV_LINK_SPINE, rank,
                     on_other_leaves(router, rank, next.ranks[i % next.count]) ? out : 0,
                     on_other_leaves(router, rank, previous.ranks[i % previous.count]) ? in : 0);
        }
    }
}

static void lay_chain(struct nv_router *router)
{
    if (router->shape.domains > 1) {
        lay_ring(router, 1, false);
        return;
    }
    for (int i = 0; i + 1 < router->ranks.count; i++)
        lay_edge(router, router->ranks.items[i], router->ranks.items[i + 1]);
}

/* The members that share a leaf with the one at `first`, which is the lowest of them. */
static struct crew leaf_crew(const struct nv_router *router, const int *first)
{
    const int *end = first;
    while (end < router->ranks.items + router->ranks.count && !on_other_leaves(router, *first, *end))
        end++;
    return (struct crew){first, (int)(end - first)};
}

/* The members of two crews that overlap. */
static int count_together(struct crew a, struct crew b)
{
    const int *first = a.ranks < b.ranks ? a.ranks : b.ranks;
    const int *end = a.ranks + a.count > b.ranks + b.count ? a.ranks + a.count : b.ranks + b.count;
    return (int)(end - first);
}

/* What each member sends and receives in a pattern that treats all of a domain's members alike. */
struct spread {
    double nvlink_out, nvlink_in, nic;
    bool to_everyone; /* the NIC's bytes go to all other domains alike, not along a tree */
};

/* The chance that `draws` different things out of `count` include none of `wanted`. */
static double chance_of_none(double count, double wanted, int draws)
{
    double chance = 1;
    for (int i = 0; i < draws; i++)
        chance *= fmax(0, count - wanted - i) / (count - i);
    return chance;
}

static double log_choose(int count, int chosen)
{
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1);
}

/* The chance that a token's experts include one held by `members` neighbours in the group. They hold parts of
 * as few groups of experts as can be, of which the token has chosen `open`. */
static double chance_of_visit(const struct nv_router *router, int members)
{
    const struct nv_routing *routing = &router->channel->routing;
    double held = routing->experts * (double)members / router->shape.members;
    if (routing->groups == 0)
        return 1 - chance_of_none(routing->experts, held, routing->top_k);
    int ours = (int)nv_ceil_div((int64_t)routing->groups * members, router->shape.members);
    int others = routing->groups - ours;
    int chosen = routing->top_groups;
    double allowed = (double)routing->experts / routing->groups * chosen;
    double chance = 0;
    for (int open = chosen > others ? chosen - others : 1; open <= ours && open <= chosen; open++)
        chance += exp(log_choose(ours, open) + log_choose(others, chosen - open) -
                      log_choose(routing->groups, chosen)) *
                  (1 - chance_of_none(allowed, held * open / ours, routing->top_k));
    return chance;
}

/* A dispatch's volume is top_k copies of each token. A token crosses the network once for each other domain
 * that needs it, and the GPU that it lands on hands it to those of its domain that do. */
static struct spread dispatch_spread(const struct nv_router *router, int crew_size)
{
    double visits = 0;
    for (int domain = 0; domain < router->shape.domains; domain++)
        visits += chance_of_visit(router, crew_of(router, domain).count);
    double visit = chance_of_visit(router, crew_size);
    double senders = (double)router->shape.members / crew_size; /* whose tokens this GPU hands on */
    double nvlink = senders * (crew_size - 1) * chance_of_visit(router, 1) / router->channel->routing.top_k;
    double nic = router->shape.domains > 1 ? fmax(visits - visit, (senders - 1) * visit) : 0;
    return (struct spread){nvlink, nvlink, nic / router->channel->routing.top_k, true};
}

static struct spread spread_of(const struct nv_router *router, enum nv_pattern pattern, int crew_size)
{
    double members = router->shape.members;
    double g = crew_size;
    /* In a double binary tree a domain sends its sum up and the result down; of two, each does one. */
    double tree_nic = fmin(router->shape.domains - 1, 2) / g;
    switch (pattern) {
    case NV_PATTERN_TREE:
        return (struct spread){fmin(g - 1, 2), fmin(g - 1, 2), tree_nic, false};
    case NV_PATTERN_NVLS_ALL_REDUCE:
        return (struct spread){1 + 1 / g, 1 + 1 / g, tree_nic, false};
    case NV_PATTERN_NVLS_GATHER:
        return (struct spread){1 / g, 1, 0, false};
    case NV_PATTERN_NVLS_SCATTER:
        return (struct spread){1, 1 / g, 0, false};
    case NV_PATTERN_DISPATCH:
        return dispatch_spread(router, crew_size);
    default:
        return (struct spread){(g - 1) / members, (g - 1) / members, (members - g) / members, true};
    }
}

/* Tokens flow into a busy member's experts and out again. One route serves both, so it loads both ways. */
static double member_load(const struct nv_router *router, int rank)
{
    double first = router->channel->first_member_load;
    int members = router->shape.members;
    if (first == 0 || first == 1)
        return 1;
    return rank == router->channel->members[0].rank ? first : (members - first) / (members - 1);
}

/* How much more often a dispatch visits `members` neighbours because they hold the busy expert. A token that
 * doesn't choose that expert misses them as often as ever. */
static double busy_visits(const struct nv_router *router, int members)
{
    const struct nv_routing *routing = &router->channel->routing;
    double first = router->channel->first_member_load;
    if (first <= 1 || routing->top_k == routing->experts || members == router->shape.members)
        return 1;
    double extra_load = (first - 1) * (routing->experts - 1) / (router->shape.members - 1); /* the expert's */
    double won_over = fmin(1, extra_load * routing->top_k / (routing->experts - routing->top_k));
    return 1 + won_over * (1 / chance_of_visit(router, members) - 1);
}

static void lay_spread(struct nv_router *router, enum nv_pattern pattern)
{
    int members = router->shape.members;
    int first = router->channel->members[0].rank;
    bool dispatches = pattern == NV_PATTERN_DISPATCH;
    struct spread spread = {0};
    struct crew leaf = {router->ranks.items, nv_fabric_has_uplinks(router->fabric) ? 0 : members};
    for (int domain = 0; domain < router->shape.domains; domain++) {
        struct crew crew = crew_of(router, domain);
        if (domain == 0 || crew.count != crew_of(router, domain - 1).count)
            spread = spread_of(router, pattern, crew.count);
        bool has_busy = nv_domain_of(router->fabric, crew.ranks[0]) == nv_domain_of(router->fabric, first);
        double visits = dispatches && has_busy ? busy_visits(router, crew.count) : 1;
        for (int i = 0; i < crew.count; i++) {
            int rank = crew.ranks[i];
            double busy = dispatches && rank == first ? busy_visits(router, 1) : member_load(router, rank);
            double nic = (dispatches ? visits : busy) * spread.nic;
            load(router, NV_LINK_NVLINK, rank, busy * spread.nvlink_out, busy * spread.nvlink_in);
            load(router, NV_LINK_NIC, rank, nic, nic);
            if (crew.ranks + i == leaf.ranks + leaf.count)
                leaf = leaf_crew(router, crew.ranks + i);
            int near = count_together(crew, leaf); /* reached without the spine */
            if (near == members)
                continue;
            /* Of a tree's traffic, about one domain's worth leaves each leaf. */
            double leaving = spread.to_everyone ? (double)(members - near) / (members - crew.count)
                                                : (double)crew.count / near;
            load(router, NV_LINK_SPINE, rank, leaving * nic, leaving * nic);
        }
    }
}

static void lay_pool(struct nv_router *router, bool writing)
{
    const struct nv_channel *channel = router->channel;
    int first_slot = nv_domain_of(router->fabric, router->ranks.items[0]) * router->fabric->domain_size;
    for (int i = 0; i < router->ranks.count; i++)
        load(router, NV_LINK_NVLINK, router->ranks.items[i], writing, !writing);
    for (int i = 0; i < channel->lender_count; i++)
        load_link(router, nv_link(NV_LINK_NVLINK, first_slot + channel->lenders[i].place_in_domain, writing),
                  channel->lenders[i].share * channel->member_count);
}

static void lay_pattern(struct nv_router *router, enum nv_pattern pattern)
{
    const struct nv_member *members = router->channel->members;
    int count = router->shape.members;
    switch (pattern) {
    case NV_PATTERN_RING:
        lay_ring(router, (count - 1.0) / count, true);
        break;
    case NV_PATTERN_CHAIN:
        lay_chain(router);
        break;
    case NV_PATTERN_SHIFT:
    case NV_PATTERN_SEND:
        for (int i = 0; i < (pattern == NV_PATTERN_SEND ? 1 : count) && count > 1; i++)
            lay_edge(router, members[i].rank, members[(i + 1) % count].rank);
        break;
    case NV_PATTERN_HOST_WRITE:
    case NV_PATTERN_HOST_READ:
        for (int i = 0; i < count; i++)
            load(router, NV_LINK_HOST, members[i].rank, pattern == NV_PATTERN_HOST_WRITE,
                 pattern == NV_PATTERN_HOST_READ);
        break;
    case NV_PATTERN_POOL_WRITE:
    case NV_PATTERN_POOL_READ:
        lay_pool(router, pattern == NV_PATTERN_POOL_WRITE);
        break;
    case NV_PATTERN_NONE:
        break;
    default:
        lay_spread(router, pattern);
    }
}

void nv_router_lay(struct nv_router *router, enum nv_pattern pattern)
{
    const struct nv_fabric *fabric = router->fabric;
    if (!router->load_of_link)
        router->load_of_link = NV_NEW(router->arena, int, nv_link_count(fabric));
    for (int i = 0; i < router->loads.count; i++)
        router->load_of_link[router->loads.items[i].link] = 0;
    router->loads.count = 0;
    lay_pattern(router, pattern);

    /* The switch reduces at its own pace, which is under what the links could carry. */
    double s_per_byte = 0;
    if (pattern == NV_PATTERN_NVLS_ALL_REDUCE)
        s_per_byte = 1 / (fabric->nvlink_bytes_s * fabric->constants->nvls_efficiency *
                          (router->shape.domains > 1 ? fabric->constants->nvls_tree_efficiency : 1));
    for (int i = 0; i < router->loads.count; i++)
        s_per_byte = fmax(s_per_byte, router->loads.items[i].bytes /
                                          nv_link_payload_bytes_s(fabric, router->loads.items[i].link));
    router->shape.s_per_byte[pattern] = s_per_byte;
}

double nv_router_sent(const struct nv_router *router, int rank)
{
    int slot = nv_slot_of(router->fabric, rank);
    double bytes = 0;
    for (int kind = 0; kind < NV_LINK_SPINE; kind++) {
        int place = router->load_of_link[nv_link(kind, slot, false)];
        bytes += place > 0 ? router->loads.items[place - 1].bytes : 0;
    }
    return bytes;
}
