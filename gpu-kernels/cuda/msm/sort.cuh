// From scalars to entries grouped by bucket: a counting sort in three kernels.
//
// Digits are computed twice rather than stored. Zero digits make no entry, so a bit costs at most
// one addition. Lanes of a warp that hit the same counter share one atomic, which keeps a run of
// equal scalars from queueing on one address.
#pragma once

#include "../bridge.cuh"
#include "../curve.cuh"
#include "plan.cuh"

namespace sumac {

constexpr uint32_t SORT_BLOCK = 256;
constexpr uint32_t NO_BUCKET = 0xffffffff;

#ifdef __CUDA_ARCH__
// Calls `visit(entry, peers)` once for each window of this thread's scalar, in step across the
// warp. `peers` are the lanes with the same bucket, which is NO_BUCKET for a zero digit.
template <class Visit>
__device__ __forceinline__ void for_each_digit(Plan plan, const fr_t* scalars, Visit visit) {
    const uint32_t base = thread_index();
    fr_t rest;
    if (base < plan.points) rest = scalars[base];
    else rest.zero();
    rest.from();

    // Of s and −s this keeps one below 2^254. The windows cover 255 bits, so the top digit is at
    // most half the radix, carry included, and carries nothing out.
    const bool negated = rest.abs();
    const uint32_t radix = 1u << plan.window_bits;
    uint32_t carry = 0, set = 0, point = base;

#pragma unroll 1
    for (uint32_t window = 0; window < plan.windows; window++) {
        uint32_t digit = (rest[0] & (radix - 1)) + carry;
        carry = digit > radix / 2;
        if (carry) digit = radix - digit;
#pragma unroll
        for (int limb = 0; limb < 7; limb++)
            rest[limb] = __funnelshift_r(rest[limb], rest[limb + 1], plan.window_bits);
        rest[7] >>= plan.window_bits;

        Entry entry{digit ? set * plan.set_buckets() + digit - 1 : NO_BUCKET,
                    negated != bool(carry) ? point | Entry::NEGATE : point};
        visit(entry, __match_any_sync(ALL_LANES, entry.bucket));
        if (++set == plan.sets) set = 0, point += plan.points;
    }
}
#endif

// Leaves the size of each bucket in `starts`, which was zero.
__global__ __launch_bounds__(SORT_BLOCK) void msm_count(Plan plan, const fr_t* scalars,
                                                        Sorted sorted) {
#ifdef __CUDA_ARCH__
    const uint32_t lane = threadIdx.x % WARP;
    for_each_digit(plan, scalars, [&](Entry entry, uint32_t peers) {
        if (entry.bucket != NO_BUCKET && lane == __ffs(peers) - 1)
            atomicAdd(&sorted.starts[entry.bucket], __popc(peers));
    });
#endif
}

// Gives each bucket a range of entries, and leaves the range's end in `starts`. Ranges need not be
// in order, so each warp claims room for its buckets from `count` and no global scan is needed.
__global__ __launch_bounds__(SORT_BLOCK) void msm_reserve(uint32_t buckets, Sorted sorted) {
    const uint32_t bucket = thread_index(), lane = threadIdx.x % WARP;
    uint32_t end = bucket < buckets ? sorted.starts[bucket] : 0;
    for (uint32_t distance = 1; distance < WARP; distance *= 2) {
        uint32_t before = __shfl_up_sync(ALL_LANES, end, distance);
        if (lane >= distance) end += before;
    }
    uint32_t claimed = lane == WARP - 1 ? atomicAdd(sorted.count, end) : 0;
    end += __shfl_sync(ALL_LANES, claimed, WARP - 1);
    if (bucket < buckets) sorted.starts[bucket] = end;
}

// Fills each range from its end down, which leaves its start in `starts`.
__global__ __launch_bounds__(SORT_BLOCK) void msm_scatter(Plan plan, const fr_t* scalars,
                                                          Sorted sorted) {
#ifdef __CUDA_ARCH__
    const uint32_t lane = threadIdx.x % WARP;
    for_each_digit(plan, scalars, [&](Entry entry, uint32_t peers) {
        const uint32_t leader = __ffs(peers) - 1;
        uint32_t end = 0;
        if (entry.bucket != NO_BUCKET && lane == leader)
            end = atomicSub(&sorted.starts[entry.bucket], __popc(peers));
        end = __shfl_sync(ALL_LANES, end, leader);
        if (entry.bucket != NO_BUCKET)
            sorted.entries[end - 1 - __popc(peers & ((1u << lane) - 1))] = entry;
    });
#endif
}

inline void sort_digits(cudaStream_t stream, Plan plan, const fr_t* scalars, Sorted sorted) {
    check(cudaMemsetAsync(sorted.starts, 0, plan.buckets() * sizeof(uint32_t), stream), "clearing");
    check(cudaMemsetAsync(sorted.count, 0, sizeof(uint32_t), stream), "clearing");
    launch<SORT_BLOCK>("counting digits", stream, plan.points, msm_count, plan, scalars, sorted);
    launch<SORT_BLOCK>("placing buckets", stream, plan.buckets(), msm_reserve, plan.buckets(),
                       sorted);
    launch<SORT_BLOCK>("sorting digits", stream, plan.points, msm_scatter, plan, scalars, sorted);
}

}  // namespace sumac
