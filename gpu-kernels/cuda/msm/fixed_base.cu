// Our fixed-base MSM: sort the digits, sum the buckets, and weigh the few results on the host.
#include "../sppark_host.cuh"

#include "buckets.cuh"
#include "sort.cuh"

namespace sumac {

template <class G>
struct Workspace {
    Sorted sorted;
    Sums<G> sums;

    Workspace(Carver& carver, Plan plan) {
        sorted.entries = carver.take<Entry>(plan.max_entries());
        sorted.starts = carver.take<uint32_t>(plan.buckets());
        sorted.count = carver.take<uint32_t>(1);
        sums.buckets = carver.take<typename G::StoredSum>(plan.buckets());
        sums.carries = carver.take<typename G::StoredSum>(plan.segments);
        sums.pieces = carver.take<Piece>(plan.segments);
    }
};

// Horner's rule over what `msm_collect` wrote. Bit k of set s weighs 2^(window_bits · s + k), and
// the set's plain sum weighs as its bit 0.
template <class G>
static void weigh(Plan plan, const typename G::Sum* sums, typename G::Jacobian& total) {
    using Jacobian = typename G::Jacobian;
    memset(static_cast<void*>(&total), 0, sizeof total);
    for (uint32_t set = plan.sets; set--;) {
        const typename G::Sum* own = &sums[set * plan.window_bits];
        total.dbl();  // a bucket's index is one bit shorter than a window
        for (uint32_t bit = plan.window_bits - 1; bit--;) {
            total.dbl();
            total.add(Jacobian{own[bit + 1]});
        }
        total.add(Jacobian{own[0]});
    }
}

}  // namespace sumac

using namespace sumac;

extern "C" {

Status sumac_msm_scratch_bytes(uint32_t group, Plan plan, size_t* out) {
    Carver carver;
    with_group(group, [&](auto curve) { Workspace<decltype(curve)>{carver, plan}; });
    *out = carver.used();
    return {};
}

// Queues the MSM. It leaves sets · window_bits points in `sums_out`, which is pinned host memory.
Status sumac_msm_start(const Stream* stream, uint32_t group, Plan plan, const void* bases,
                       const void* table, const fr_t* scalars, Region scratch, void* sums_out) {
    return on_stream(stream, [&] {
        with_group(group, [&](auto curve) {
            using G = decltype(curve);
            using Points = const typename G::StoredAffine*;
            Carver carver(scratch);
            Workspace<G> space(carver, plan);
            sort_digits(*stream, plan, scalars, space.sorted);
            sum_buckets<G>(*stream, plan, space.sorted, static_cast<Points>(bases),
                           static_cast<Points>(table), space.sums,
                           static_cast<typename G::StoredSum*>(sums_out));
        });
    });
}

Status sumac_msm_finish(uint32_t group, Plan plan, const void* sums, void* jacobian_out) {
    with_group(group, [&](auto curve) {
        using G = decltype(curve);
        weigh<G>(plan, static_cast<const typename G::Sum*>(sums),
                 *static_cast<typename G::Jacobian*>(jacobian_out));
    });
    return {};
}

}  // extern "C"
