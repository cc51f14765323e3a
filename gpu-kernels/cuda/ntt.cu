// sppark's NTT kernels, and the Groth16 quotient built from six of them.
//
// Evaluations are always in natural order and coefficients in bit-reversed order, so nothing is
// permuted between transforms. The coset is g·H with g = 7.
#include "sppark_host.cuh"

#include <cassert>
#include <ff/bls12-381.hpp>
#include <memory>
#include <vector>

#include <ntt/parameters.cuh>

#define noop()  // a hook that the kernels need only on other vendors' cards
#include <ntt/kernels.cu>

namespace sumac {

constexpr uint32_t POINTWISE_BLOCK = 256;
using Powers = const fr_t (*)[WINDOW_SIZE];

// The roots of unity and the powers of g and 1/g, for one device. sppark's `NTT` class keeps these
// for all devices at once, which would let one card's fault stop the others.
struct Twiddles {
    NTTParameters forward, inverse;

    explicit Twiddles(int device) : forward(false, device), inverse(true, device) {}
};

// How many butterfly stages each launch covers, as sppark's kernels expect them.
static std::vector<int> passes(int log_size) {
    if (log_size == 0) return {};
    if (log_size <= 10) return {log_size};
    if (log_size <= 18) return {log_size - log_size / 2, log_size / 2};
    return {log_size / 3, log_size / 3, log_size / 3 + log_size % 3};
}

static void evaluate(const Stream& stream, const Twiddles& twiddles, fr_t* values, int log_size) {
    CT_launcher launcher(values, log_size, false, twiddles.forward, stream);
    for (int stages : passes(log_size)) launcher.step(stages);
}

static void interpolate(const Stream& stream, const Twiddles& twiddles, fr_t* values,
                        int log_size) {
    GS_launcher launcher(values, log_size, true, twiddles.inverse, stream);
    const std::vector<int> stages = passes(log_size);
    for (auto last = stages.rbegin(); last != stages.rend(); ++last) launcher.step(*last);
}

__device__ __forceinline__ uint32_t reversed(uint32_t index, uint32_t log_size) {
    return log_size ? __brev(index) >> (32 - log_size) : 0;
}

// a(X), b(X) become a(gX), b(gX).
__global__ __launch_bounds__(POINTWISE_BLOCK) void shift_to_coset(fr_t* a, fr_t* b,
                                                                  uint32_t log_size, Powers g) {
    const uint32_t at = thread_index();
    if (at >> log_size) return;
    const fr_t power = get_intermediate_root(reversed(at, log_size), g);
    a[at] = fr_t{a[at]} * power;
    b[at] = fr_t{b[at]} * power;
}

__global__ __launch_bounds__(POINTWISE_BLOCK) void multiply_pointwise(fr_t* a, const fr_t* b,
                                                                      uint32_t log_size) {
    const uint32_t at = thread_index();
    if (at >> log_size) return;
    a[at] = fr_t{a[at]} * fr_t{b[at]};
}

// h = (ab(X/g) − c(X)) · scale. Its last coefficient, of degree n − 1, is zero and is left out.
__global__ __launch_bounds__(POINTWISE_BLOCK) void divide_by_vanishing(
    const fr_t* ab, const fr_t* c, uint32_t log_size, Powers g_inverse, const fr_t scale, fr_t* h) {
    const uint32_t at = thread_index();
    if ((at + 1) >> log_size) return;
    fr_t coefficient = fr_t{ab[at]} * get_intermediate_root(reversed(at, log_size), g_inverse);
    coefficient -= fr_t{c[at]};
    h[at] = coefficient * scale;
}

}  // namespace sumac

using namespace sumac;

extern "C" {

Status sumac_twiddle_bytes(size_t* out) {
    const size_t each_way = 512 + 512 * 512 + (1 << 18) + 2 * WINDOW_NUM * WINDOW_SIZE;
    *out = 2 * each_way * sizeof(fr_t);
    return {};
}

// Fills `memory`, which must outlive the result.
Status sumac_twiddles_create(int device, Region memory, Twiddles** out) {
    return on_device(device, [&] {
        Loan loan(memory);
        auto twiddles = std::make_unique<Twiddles>(device);
        twiddles->inverse.sync();
        *out = twiddles.release();
    });
}

Status sumac_twiddles_destroy(Twiddles* twiddles) {
    delete twiddles;
    return {};
}

Status sumac_ntt(const Stream* stream, const Twiddles* twiddles, fr_t* values, uint32_t log_size,
                 bool inverse) {
    return on_stream(stream, [&] {
        (inverse ? interpolate : evaluate)(*stream, *twiddles, values, log_size);
    });
}

// Queues h = (a·b − c) / (Xⁿ − 1), given a, b and c on H, one after the other in `abc`, which is
// overwritten. `scale` is 1/(gⁿ − 1), in host memory.
//
// On the coset Xⁿ − 1 is the constant gⁿ − 1. Interpolation is linear and c has degree below n, so
// c is subtracted as coefficients and never visits the coset: that saves the seventh transform.
Status sumac_quotient(const Stream* stream, const Twiddles* twiddles, fr_t* abc, uint32_t log_size,
                      const void* scale, fr_t* h) {
    return on_stream(stream, [&] {
        const size_t size = size_t{1} << log_size;
        fr_t *a = abc, *b = a + size, *c = b + size;
        fr_t factor;
        memcpy(static_cast<void*>(&factor), scale, sizeof factor);

        for (fr_t* values : {a, b, c}) interpolate(*stream, *twiddles, values, log_size);
        launch<POINTWISE_BLOCK>("shifting to the coset", *stream, size, shift_to_coset, a, b,
                                log_size, twiddles->forward.partial_group_gen_powers);
        for (fr_t* values : {a, b}) evaluate(*stream, *twiddles, values, log_size);
        launch<POINTWISE_BLOCK>("multiplying", *stream, size, multiply_pointwise, a, b, log_size);
        interpolate(*stream, *twiddles, a, log_size);
        launch<POINTWISE_BLOCK>("dividing", *stream, size - 1, divide_by_vanishing, a, c, log_size,
                                twiddles->inverse.partial_group_gen_powers, factor, h);
    });
}

}  // extern "C"
