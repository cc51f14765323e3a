// The precomputed multiples of the fixed-base MSM, each row made from the one before.
#include "../sppark_host.cuh"

#include "../curve.cuh"

namespace sumac {

constexpr uint32_t TABLE_BLOCK = 128;

// An affine point with its coordinates in reach. The identity is (0, 0).
template <class G>
struct Coordinates {
    typename G::Field::mem_t x, y;
};

// Doubles (x/z², y/z³) on y² = x³ + b. With m = 3x² and s = 4xy²:
//
//     x' = m² − 2s,    y' = m·(s − x') − 8y⁴,    z' = 2yz.
template <class F>
__device__ __forceinline__ void double_jacobian(F& x, F& y, F& z) {
    z *= y;
    z += z;
    F twice_yy = y ^ 2;
    twice_yy += twice_yy;
    F s = x * twice_yy;
    s += s;
    F m = x ^ 2;
    m += m + m;
    x = m ^ 2;
    x -= s + s;
    F four_yyyy = twice_yy ^ 2;
    y = m * (s - x);
    y -= four_yyyy + four_yyyy;
}

// next[i] = 2^doublings · row[i]. Both curves have odd order, so only the identity reaches z = 0,
// and its x and y stay 0 throughout.
template <class G>
__global__ __launch_bounds__(TABLE_BLOCK) void table_row(uint32_t points, uint32_t doublings,
                                                         const Coordinates<G>* row,
                                                         Coordinates<G>* next) {
#ifdef __CUDA_ARCH__
    using F = typename G::Field;
    static_assert(sizeof(Coordinates<G>) == sizeof(typename G::StoredAffine));

    // Inversion needs the whole warp, so spare threads repeat the last point.
    const uint32_t index = thread_index() / G::LANES;
    const Coordinates<G>& point = row[min(index, points - 1)];
    F x = point.x, y = point.y, z = F::one();
#pragma unroll 1
    for (uint32_t i = 0; i < doublings; i++) double_jacobian(x, y, z);

    z = F::csel(F::one(), z, z.is_zero());
    __syncwarp();
    const F inverse = z.reciprocal();
    __syncwarp();
    const F inverse_squared = inverse ^ 2;
    x *= inverse_squared;
    y *= inverse_squared;
    y *= inverse;
    if (index < points) {
        next[index].x = x;
        next[index].y = y;
    }
#endif
}

}  // namespace sumac

using namespace sumac;

// Queues the filling of `table` with `rows` rows, each 2^doublings times the one before it, the
// first of them 2^doublings times `bases`.
extern "C" Status sumac_build_table(const Stream* stream, uint32_t group, const void* bases,
                                    uint32_t points, uint32_t doublings, uint32_t rows,
                                    void* table) {
    return on_stream(stream, [&] {
        with_group(group, [&](auto curve) {
            using G = decltype(curve);
            auto* row = static_cast<const Coordinates<G>*>(bases);
            auto* next = static_cast<Coordinates<G>*>(table);
            for (uint32_t i = 0; i < rows; i++, row = next, next += points)
                launch<TABLE_BLOCK>("building a table", *stream, size_t{points} * G::LANES,
                                    table_row<G>, points, doublings, row, next);
        });
    });
}
