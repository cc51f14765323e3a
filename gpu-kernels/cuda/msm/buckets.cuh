// From sorted entries to a few points whose weighted sum is the MSM.
//
// No kernel here has a thread read what another writes, so the order of launches on the stream is
// the only synchronisation. Accumulation, which is nearly all the work, uses sppark's unrolled
// mixed addition; the trees after it use the compact `uadd`, which compiles far faster.
#pragma once

#include "../bridge.cuh"
#include "../curve.cuh"
#include "plan.cuh"

namespace sumac {

// Three such blocks fill a multiprocessor's registers without spilling. `src/msm/plan.rs` sizes
// the grid by their product.
constexpr uint32_t ADD_BLOCK = 128;
constexpr uint32_t ADD_BLOCKS_PER_SM = 3;
// A shorter segment would cost more to merge than it gains in parallelism.
constexpr uint32_t MIN_SEGMENT = 8;

// A bucket that spans several segments is summed in pieces, ranked from 0. Piece 0 goes to the
// bucket itself; any other is the first thing its segment sums, and goes to that segment's carry.
struct __align__(8) Piece {
    uint32_t bucket;
    uint32_t rank;  // 0 if the segment has no carry
};

template <class G>
struct Sums {
    typename G::StoredSum* buckets;  // all at infinity to begin with
    typename G::StoredSum* carries;  // one for each segment
    Piece* pieces;                   // one for each segment
};

// Each worker adds up one segment of the entries. Segments are equal in length and take no notice
// of bucket boundaries, so every lane makes the same number of additions whatever the scalars are.
template <class G>
__global__ __launch_bounds__(ADD_BLOCK, ADD_BLOCKS_PER_SM) void msm_accumulate(
    Plan plan, Sorted sorted, const typename G::StoredAffine* __restrict__ bases,
    const typename G::StoredAffine* __restrict__ table, Sums<G> sums) {
    const uint32_t segment = thread_index() / G::LANES;
    const uint32_t count = *sorted.count;
    const uint32_t length = max((count + plan.segments - 1) / plan.segments, MIN_SEGMENT);
    const uint32_t begin = min(segment * length, count), end = min(begin + length, count);

    uint32_t bucket = 0, rank = 0;
    if (begin < end) {
        bucket = sorted.entries[begin].bucket;
        rank = segment - sorted.starts[bucket] / length;
    }
    if (segment < plan.segments && threadIdx.x % G::LANES == 0)
        sums.pieces[segment] = {bucket, rank};

    typename G::StoredSum* target = rank ? &sums.carries[segment] : &sums.buckets[bucket];
    typename G::Sum sum;
    sum.inf();

    // The vote also brings the warp back together before each addition.
#pragma unroll 1
    for (uint32_t at = begin; __any_sync(ALL_LANES, at < end); at++) {
        if (at >= end) continue;
        const Entry entry = sorted.entries[at];
        if (entry.bucket != bucket) {
            *target = sum;
            sum.inf();
            bucket = entry.bucket;
            target = &sums.buckets[bucket];
        }
        const uint32_t index = entry.point & ~Entry::NEGATE;
        const typename G::Affine point =
            *(index < plan.points ? &bases[index] : &table[index - plan.points]);
        sum.add(point, entry.point & Entry::NEGATE);
    }
    if (begin < end) *target = sum;
}

template <class G>
__device__ __forceinline__ void add_into(typename G::StoredSum& target,
                                         const typename G::StoredSum& source) {
    typename G::Sum sum = target;
    const typename G::Sum term = source;
    sum.uadd(term);
    target = sum;
}

// One level of a binary tree over each bucket's pieces: the piece whose rank has `stride` as its
// lowest set bit joins the one `stride` before it. A bucket of any size takes logarithmic time.
template <class G>
__global__ __launch_bounds__(ADD_BLOCK) void msm_merge(uint32_t segments, uint32_t stride,
                                                       Sums<G> sums) {
    const uint32_t segment = thread_index() / G::LANES;
    if (segment >= segments) return;
    const Piece piece = sums.pieces[segment];
    if ((piece.rank & (2 * stride - 1)) != stride) return;
    add_into<G>(piece.rank == stride ? sums.buckets[piece.bucket] : sums.carries[segment - stride],
                sums.carries[segment]);
}

// One level of the reduction of a set x, which rests on
//
//     Σ (b + 1)·x[b]  =  Σ x[b]  +  Σ_k 2^k · (Σ x[b] over the b with bit k set).
//
// Adding the upper half of x to its lower half drops the top bit from the indices, and the upper
// half, left in place, is what that bit's inner sum ranges over. So level l halves l + 1 arrays: x
// and the upper halves left by earlier levels. At the end x[0] is the plain sum and x[2^k] is bit
// k's. That is two additions a bucket, like running sums, but at logarithmic depth.
template <class G>
__global__ __launch_bounds__(ADD_BLOCK) void msm_fold(Plan plan, uint32_t level,
                                                      typename G::StoredSum* buckets) {
    const uint32_t worker = thread_index() / G::LANES;
    const uint32_t half = plan.set_buckets() >> (level + 1);
    const uint32_t set = worker / half / (level + 1), array = worker / half % (level + 1);
    if (set >= plan.sets) return;
    typename G::StoredSum* x =
        &buckets[set * plan.set_buckets() + (array ? plan.set_buckets() >> array : 0)];
    add_into<G>(x[worker % half], x[worker % half + half]);
}

// Writes `window_bits` points for each set: its plain sum, then the sum for each bit.
template <class G>
__global__ __launch_bounds__(ADD_BLOCK) void msm_collect(Plan plan,
                                                         const typename G::StoredSum* buckets,
                                                         typename G::StoredSum* out) {
    const uint32_t worker = thread_index() / G::LANES;
    const uint32_t set = worker / plan.window_bits, place = worker % plan.window_bits;
    if (set >= plan.sets) return;
    const typename G::Sum sum = buckets[set * plan.set_buckets() + ((1u << place) >> 1)];
    out[worker] = sum;
}

template <class G>
void sum_buckets(cudaStream_t stream, Plan plan, Sorted sorted,
                 const typename G::StoredAffine* bases, const typename G::StoredAffine* table,
                 Sums<G> sums, typename G::StoredSum* out) {
    const size_t segment_threads = size_t{plan.segments} * G::LANES;
    check(cudaMemsetAsync(sums.buckets, 0, plan.buckets() * sizeof *sums.buckets, stream),
          "clearing");
    launch<ADD_BLOCK>("accumulating buckets", stream, segment_threads, msm_accumulate<G>, plan,
                      sorted, bases, table, sums);
    for (uint32_t stride = 1; stride < plan.segments; stride *= 2)
        launch<ADD_BLOCK>("merging buckets", stream, segment_threads, msm_merge<G>, plan.segments,
                          stride, sums);
    for (uint32_t level = 0; level < plan.window_bits - 1; level++) {
        size_t workers = size_t{plan.buckets() >> (level + 1)} * (level + 1);
        launch<ADD_BLOCK>("reducing buckets", stream, workers * G::LANES, msm_fold<G>, plan, level,
                          sums.buckets);
    }
    launch<ADD_BLOCK>("collecting sums", stream, plan.sets * plan.window_bits * G::LANES,
                      msm_collect<G>, plan, sums.buckets, out);
}

}  // namespace sumac
