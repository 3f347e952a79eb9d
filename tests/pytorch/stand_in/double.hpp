/* What the stand-in's files share. */
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

namespace stand_in {

constexpr c10::DeviceType kind = c10::kPrivateUse1;

/* The linker would find the runtime that PyTorch brings. By this name it is the double, which came first. */
inline void *in_double(const char *name) {
    static void *library = dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD);
    return dlsym(library, name);
}

inline void check(cudaError_t error, const char *name) {
    TORCH_CHECK(error == cudaSuccess, name, " gave CUDA's error ", static_cast<int>(error));
}

#define TRY(name, ...) reinterpret_cast<decltype(&name)>(in_double(#name))(__VA_ARGS__)
#define MUST(name, ...) check(TRY(name, __VA_ARGS__), #name)

inline cudaStream_t native(c10::Stream stream) {
    return reinterpret_cast<cudaStream_t>(stream.id());
}

inline c10::Stream current_stream() {
    c10::impl::VirtualGuardImpl gpus(kind);
    return gpus.getStream(gpus.getDevice());
}

c10::Allocator *allocator();
void note_use(const c10::DataPtr &memory, c10::Stream stream);

} // namespace stand_in
