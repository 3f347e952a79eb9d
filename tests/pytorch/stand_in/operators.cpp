/* Zeroing, and copies of one type on the device, only enqueue. All else waits for the current stream, and
 * runs on the host.
 */
#include "double.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>

namespace stand_in {
namespace {

using at::Tensor;
constexpr c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);

Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
             std::optional<at::Device> device, std::optional<bool> /*pin*/,
             std::optional<at::MemoryFormat> format) {
    c10::OptionalDeviceGuard on_gpu(device);
    return at::detail::empty_generic(sizes, allocator(), keys, c10::dtype_or_default(type), format);
}

Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> type,
                     std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                     std::optional<bool> /*pin*/) {
    c10::OptionalDeviceGuard on_gpu(device);
    return at::detail::empty_strided_generic(sizes, strides, allocator(), keys, c10::dtype_or_default(type));
}

void copy_runs(const Tensor &from, const Tensor &to) {
    if (from.is_contiguous() && to.is_contiguous())
        return allocator()->copy_data(to.data_ptr(), from.const_data_ptr(), to.nbytes());
    for (int64_t row = 0; row < to.size(0); row++) copy_runs(from[row], to[row]);
}

Tensor copy_from(const Tensor &from, const Tensor &to, bool /*non_blocking*/) {
    c10::DeviceGuard on_gpu((to.is_cpu() ? from : to).device());
    Tensor source = from;
    if (from.dtype() != to.dtype()) source = from.cpu().to(to.dtype());
    copy_runs(source.expand(to.sizes()), to);
    return to;
}

/* The fallback's way to fill an `out`, which is empty if the operator was to size it. */
Tensor copy_from_and_resize(const Tensor &from, const Tensor &to) {
    if (to.sizes() != from.sizes()) {
        Tensor sized = at::empty(from.sizes(), to.options());
        to.unsafeGetTensorImpl()->set_storage_keep_dtype(sized.storage());
        to.unsafeGetTensorImpl()->set_sizes_and_strides(sized.sizes(), sized.strides(), 0);
    }
    return copy_from(from, to, false);
}

Tensor &zero(Tensor &tensor) {
    c10::DeviceGuard on_gpu(tensor.device());
    if (!tensor.is_contiguous()) return tensor.fill_(0);
    if (tensor.numel() > 0)
        MUST(cudaMemsetAsync, tensor.data_ptr(), 0, tensor.nbytes(), native(current_stream()));
    return tensor;
}

void run_on_host(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    library.impl("empty.memory_format", empty);
    library.impl("empty_strided", empty_strided);
    library.impl("as_strided", at::native::as_strided_tensorimpl);
    library.impl("view", at::native::view);
    library.impl("_reshape_alias", at::native::_reshape_alias);
    library.impl("zero_", zero);
    library.impl("_copy_from", copy_from);
    library.impl("_copy_from_and_resize", copy_from_and_resize);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
    library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_host>());
}

} // namespace
} // namespace stand_in
