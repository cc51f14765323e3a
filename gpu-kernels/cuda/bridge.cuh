// The boundary with Rust. Every exported function returns a `Status` and lets no exception out.
// `src/ffi.rs` declares the same structs and asserts the same sizes.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <util/exception.cuh>

namespace sumac {

constexpr uint32_t WARP = 32;
constexpr uint32_t ALL_LANES = 0xffffffff;

struct Status {
    int32_t code;  // a cudaError_t
    int32_t lost;  // nonzero if the device now fails every call, until the process ends
    char message[248];
};
static_assert(sizeof(Status) == 256);

// A stretch of card memory that one call divides among its arrays.
struct Region {
    char* start;
    size_t bytes;
};
static_assert(sizeof(Region) == 16);

// Hands out consecutive, aligned arrays of a region. Over a null region it only measures.
class Carver {
  public:
    explicit Carver(Region region = {nullptr, 0}) : region_(region) {}

    template <class T>
    T* take(size_t count) {
        uintptr_t address = reinterpret_cast<uintptr_t>(region_.start) + used_;
        used_ += (count * sizeof(T) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (region_.start && used_ > region_.bytes)
            throw cuda_error{-cudaErrorInvalidValue, std::string{"the scratch space is too small"}};
        return reinterpret_cast<T*>(address);
    }

    size_t used() const { return used_; }

  private:
    static constexpr size_t ALIGNMENT = 256;
    Region region_;
    size_t used_ = 0;
};

inline void check(cudaError_t code, const char* doing) {
    if (code == cudaSuccess) return;
    throw cuda_error{-code, fmt("%s: %s", doing, cudaGetErrorString(code))};
}

// Describes a failure, after waiting for whatever the failed call had queued, so that the caller
// may free or reuse its buffers. A device that cannot even be waited for has a sticky error.
inline Status failure(int device, int code, const char* message) {
    bool works = cudaSetDevice(device) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
    Status status{code, !works, {}};
    (void)cudaGetLastError();  // or this thread's next launch would report it again
    snprintf(status.message, sizeof status.message, "%s", message);
    return status;
}

// Runs `body` with `device` current, and turns what it throws into a status.
template <class Body>
Status on_device(int device, Body body) noexcept {
    try {
        check(cudaSetDevice(device), "selecting the device");
        body();
        return {};
    } catch (const cuda_error& error) {
        return failure(device, -error.code(), error.what());
    } catch (const std::exception& error) {
        return failure(device, cudaErrorUnknown, error.what());
    }
}

// Queues `kernel` on at least `threads` threads, in whole blocks of BLOCK.
template <uint32_t BLOCK, class... Parameters, class... Arguments>
void launch(const char* name, cudaStream_t stream, size_t threads, void (*kernel)(Parameters...),
            Arguments... arguments) {
    static_assert(BLOCK % WARP == 0, "kernels rely on whole warps");
    if (threads == 0) return;
    kernel<<<uint32_t((threads + BLOCK - 1) / BLOCK), BLOCK, 0, stream>>>(arguments...);
    check(cudaGetLastError(), name);
}

__device__ __forceinline__ uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

}  // namespace sumac
