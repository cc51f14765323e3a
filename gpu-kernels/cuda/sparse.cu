// The sparse products: each distinct linear form is evaluated once, then gathered into rows.
#include "sppark_host.cuh"

#include <ff/bls12-381.hpp>

namespace sumac {

constexpr uint32_t SPARSE_BLOCK = 128;

struct __align__(8) Term {
    uint32_t variable;
    uint32_t coefficient;  // an index into the coefficient table
};

// Form f is terms[starts[f] .. starts[f + 1]]. Rust has checked every index.
struct Forms {
    const uint32_t* starts;
    const Term* terms;
    const fr_t* coefficients;
    const uint32_t* schedule;  // the forms in an order that gives a warp similar lengths
    size_t count;
};
static_assert(sizeof(Term) == 8 && sizeof(Forms) == 40);

__global__ __launch_bounds__(SPARSE_BLOCK) void evaluate_forms(Forms forms,
                                                               const fr_t* __restrict__ witness,
                                                               fr_t* __restrict__ values) {
    if (thread_index() >= forms.count) return;
    const uint32_t form = forms.schedule[thread_index()], end = forms.starts[form + 1];
    fr_t sum;
    sum.zero();
#pragma unroll 1
    for (uint32_t at = forms.starts[form]; at < end; at++) {
        const Term term = forms.terms[at];
        sum += fr_t{witness[term.variable]} * fr_t{forms.coefficients[term.coefficient]};
    }
    values[form] = sum;
}

__global__ __launch_bounds__(SPARSE_BLOCK) void gather(const fr_t* __restrict__ source,
                                                       const uint32_t* __restrict__ indices,
                                                       size_t count, size_t padded_count,
                                                       fr_t* __restrict__ out) {
    const uint32_t at = thread_index();
    if (at < count) out[at] = source[indices[at]];
    else if (at < padded_count) out[at].zero();
}

}  // namespace sumac

using namespace sumac;

extern "C" {

Status sumac_evaluate_forms(const Stream* stream, Forms forms, const fr_t* witness, fr_t* values) {
    return on_stream(stream, [&] {
        launch<SPARSE_BLOCK>("evaluating linear forms", *stream, forms.count, evaluate_forms, forms,
                             witness, values);
    });
}

// Queues out[i] = source[indices[i]] for i < count, and zeros from there to `padded_count`.
Status sumac_gather(const Stream* stream, const fr_t* source, const uint32_t* indices, size_t count,
                    size_t padded_count, fr_t* out) {
    return on_stream(stream, [&] {
        launch<SPARSE_BLOCK>("gathering scalars", *stream, padded_count, gather, source, indices,
                             count, padded_count, out);
    });
}

}  // extern "C"
