/* Host memory for large outputs that come again in every step. malloc() would get it from the kernel each
 * time, and faulting it in takes several times as long as filling it. */
#pragma once

#include <ATen/core/Tensor.h>

namespace weft {

/* As at::empty(). Once freed, the memory is kept for the next such tensor, unless the kernel needs it. */
at::Tensor empty_recycled(at::IntArrayRef sizes, at::ScalarType type);

} // namespace weft
