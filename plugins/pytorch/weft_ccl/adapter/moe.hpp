/* The calls of moe.h, on tensors that _moe.py has checked and allocated. */
#pragma once

#include <torch/csrc/utils/pybind.h>

namespace weft {

void define_moe(pybind11::module_ &module);

} // namespace weft
