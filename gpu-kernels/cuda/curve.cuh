// The groups of BLS12-381 in sppark's types, whose memory layouts are blst's.
#pragma once

#include <ff/bls12-381-fp2.hpp>

#include <ec/jacobian_t.hpp>  // first, so that xyzz_t gains its conversion to Jacobian
#include <ec/xyzz_t.hpp>

namespace sumac {

// On the card an element of Fp2 is spread over two adjacent lanes, so a point of G2 takes two
// threads, which must follow the same path. The `Stored` types are whole points in memory.
template <class F>
struct Curve {
    using Field = F;
    using Jacobian = jacobian_t<F>;
    using Sum = xyzz_t<F>;
    using Affine = typename Sum::affine_t;
    using StoredSum = typename Sum::mem_t;
    using StoredAffine = typename Affine::mem_t;
    static constexpr uint32_t LANES = F::degree;

    static_assert(sizeof(StoredAffine) == 2 * 48 * LANES);
    static_assert(sizeof(StoredSum) == 4 * 48 * LANES);
#ifndef __CUDA_ARCH__
    static_assert(sizeof(Jacobian) == 3 * 48 * LANES && alignof(Jacobian) == 8);
    static_assert(sizeof(Sum) == sizeof(StoredSum));
#endif
};

using G1 = Curve<fp_t>;
using G2 = Curve<fp2_t>;
static_assert(sizeof(fr_t) == 32);

// Calls `body` with a value of the curve type that Rust numbers `group`.
template <class Body>
void with_group(uint32_t group, Body body) {
    if (group == 1) body(G1{});
    else body(G2{});
}

}  // namespace sumac
