// sppark's host layer, on our terms. Include this before any other sppark header.
//
// Left alone, sppark allocates on every MSM, opens every GPU of the host as soon as one is used,
// and tears all that down in static destructors. Two substitutions change this without touching
// its kernels:
//  - its stream-ordered allocations are served from a region that the caller lends;
//  - `runtime.cu` defines its device registry, which opens one device at a time and never closes.
#pragma once

#include "bridge.cuh"

namespace sumac {

// While a loan lives, what sppark allocates on this thread comes out of its region.
class Loan {
  public:
    explicit Loan(Region region) : carver_(region) { current_ = this; }
    ~Loan() { current_ = nullptr; }
    Loan(const Loan&) = delete;

    template <class T>
    static cudaError_t allocate(T** pointer, size_t bytes) {
        if (!current_) return cudaErrorNotPermitted;
        *pointer = reinterpret_cast<T*>(current_->carver_.take<char>(bytes));
        return cudaSuccess;
    }

  private:
    static inline thread_local Loan* current_ = nullptr;
    Carver carver_;
};

}  // namespace sumac

#define cudaMallocAsync(pointer, bytes, stream) sumac::Loan::allocate(pointer, bytes)
#define cudaFreeAsync(pointer, stream) cudaSuccess

#include <util/gpu_t.cuh>

namespace sumac {

// What Rust holds as a stream: sppark's, which its NTT wants and which knows its device.
using Stream = stream_t;

template <class Body>
Status on_stream(const Stream* stream, Body body) noexcept {
    return on_device(stream->id(), body);
}

}  // namespace sumac
