// sppark's own MSM, over bases and scalars that are already on the card.
#include "../sppark_host.cuh"

#include "../curve.cuh"

#define SPPARK_DONT_INSTANTIATE_TEMPLATES  // that would need global names for a single curve
#include <msm/pippenger.cuh>

#include <algorithm>
#include <mutex>
#include <new>

namespace sumac {

// An upper bound on what `msm_t` allocates for `points` resident points. It repeats sppark's choice
// of window and of batches; were they to differ, the loan would run out and the MSM would say so.
template <class G>
static size_t stock_scratch_bytes(size_t points, size_t multiprocessors) {
    auto scale = [](size_t n) { return 63 - __builtin_clzll((n + n / 2) | 1); };
    size_t padded = (points + WARP - 1) / WARP * WARP;
    int window_bits = std::clamp(scale(padded) - 8, 10, 18);
    size_t windows = (255 + window_bits - 1) / window_bits;
    size_t buckets = windows << (window_bits - 1);
    size_t batches = size_t{1} << std::max(scale(points) - window_bits - 6, 0);
    size_t batch_points = points / batches + 2 * WARP;

    Carver carver;
    carver.take<typename G::StoredSum>(buckets + multiprocessors * BATCH_ADD_BLOCK_SIZE / WARP);
    carver.take<uint32_t>(buckets);
    carver.take<uint2>(2 * batch_points);
    carver.take<uint32_t>(windows * batch_points);
    return carver.used();
}

template <class G>
static void stock_msm(int device, const void* bases, const fr_t* scalars, size_t points,
                      Region scratch, void* out) {
    using Affine = typename G::Affine;
    using Msm = msm_t<typename G::Sum, typename G::Jacobian, Affine, fr_t>;

    // The object owns nothing but lent memory, so it is never destroyed. Its destructor would
    // throw on a faulted device, which ends the process.
    Loan loan(scratch);
    alignas(Msm) char storage[sizeof(Msm)];
    Msm* msm = new (storage) Msm(nullptr, points, sizeof(Affine), device);

    dev_ptr_t<Affine> resident_bases(static_cast<Affine*>(const_cast<void*>(bases)), points);
    dev_ptr_t<fr_t> resident_scalars(const_cast<fr_t*>(scalars), points);
    RustError error = msm->invoke(*static_cast<typename G::Jacobian*>(out), resident_bases, points,
                                  resident_scalars);
    if (error.code) check(cudaError_t(-error.code), "running sppark's MSM");
}

// sppark's streams and work counters belong to the device, so its MSMs take turns on each.
static std::mutex& turn_on(int device) {
    constexpr int STRIPES = 64;
    static auto* turns = new std::mutex[STRIPES];
    return turns[device % STRIPES];
}

}  // namespace sumac

using namespace sumac;

extern "C" {

Status sumac_stock_scratch_bytes(uint32_t group, size_t points, uint32_t multiprocessors,
                                 size_t* out) {
    with_group(group, [&](auto curve) {
        *out = stock_scratch_bytes<decltype(curve)>(points, multiprocessors);
    });
    return {};
}

// Runs after the work queued on `stream`, and has finished on return. `points` is not zero.
Status sumac_stock_msm(const Stream* stream, uint32_t group, const void* bases, const fr_t* scalars,
                       size_t points, Region scratch, void* jacobian_out) {
    return on_stream(stream, [&] {
        check(cudaStreamSynchronize(*stream), "waiting for the scalars");
        std::lock_guard turn(turn_on(stream->id()));
        with_group(group, [&](auto curve) {
            stock_msm<decltype(curve)>(stream->id(), bases, scalars, points, scratch, jacobian_out);
        });
    });
}

}  // extern "C"
