#include "elements.hpp"

#include "errors.hpp"

namespace weft {
namespace {

using c10d::ReduceOp;

std::optional<weft_type_t> own_type(at::ScalarType type) {
    switch (type) {
    case at::kChar: return WEFT_INT8;
    case at::kBool:
    case at::kByte: return WEFT_UINT8;
    case at::kInt: return WEFT_INT32;
    case at::kUInt32: return WEFT_UINT32;
    case at::kLong: return WEFT_INT64;
    case at::kUInt64: return WEFT_UINT64;
    case at::kHalf: return WEFT_FLOAT16;
    case at::kFloat: return WEFT_FLOAT32;
    case at::kDouble: return WEFT_FLOAT64;
    case at::kBFloat16: return WEFT_BFLOAT16;
    case at::kFloat8_e4m3fn: return WEFT_FLOAT8_E4M3;
    case at::kFloat8_e5m2: return WEFT_FLOAT8_E5M2;
    default: return {};
    }
}

weft_op_t own_op(ReduceOp::RedOpType op, at::ScalarType type) {
    bool is_linear = op == ReduceOp::SUM || op == ReduceOp::AVG || op == ReduceOp::PREMUL_SUM;
    if (at::isComplexType(type) && !is_linear) refuse("complex numbers have only sums and averages");
    if (type == at::kBool && is_linear && op != ReduceOp::SUM) refuse("bools have no average or scaled sum");
    switch (op) {
    case ReduceOp::SUM: return type == at::kBool ? WEFT_BOR : WEFT_SUM; /* so that it stays 0 or 1 */
    case ReduceOp::PREMUL_SUM: return WEFT_SUM;
    case ReduceOp::AVG: return WEFT_AVG;
    case ReduceOp::PRODUCT: return WEFT_PROD;
    case ReduceOp::MIN: return WEFT_MIN;
    case ReduceOp::MAX: return WEFT_MAX;
    case ReduceOp::BAND: return WEFT_BAND;
    case ReduceOp::BOR: return WEFT_BOR;
    case ReduceOp::BXOR: return WEFT_BXOR;
    default: refuse("reduction ", static_cast<int>(op), " is unknown");
    }
}

} // namespace

Elements::Elements(const Tensor &tensor) {
    std::optional<weft_type_t> own = own_type(c10::toRealValueType(tensor.scalar_type()));
    type = own.value_or(WEFT_UINT8);
    parts = !own ? tensor.element_size() : tensor.is_complex() ? 2 : 1;
}

Reduction::Reduction(Call &call, const ReduceOp &op, const Tensor &sample)
    : type_(sample.scalar_type()), op_(own_op(op.op_, type_)) {
    if (type_ == at::kShort || type_ == at::kUInt16) type_ = at::kInt;
    at::ScalarType real = c10::toRealValueType(type_);
    if (!own_type(real)) refuse(call.name, " cannot reduce ", type_);
    if (op.op_ != ReduceOp::PREMUL_SUM) return;
    const auto *given = static_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
    if (!given) refuse("a pre-multiplied sum needs its factor");
    Tensor factor = given->tensor_factor.defined() ? given->tensor_factor
                                                   : at::scalar_tensor(given->double_factor, at::kDouble);
    factor_ = factor.to(factor.is_cpu() ? factor.device() : call.device, real);
    if (!factor_.is_cpu()) call.keep(factor_);
}

Tensor Reduction::source(Call &call, const Tensor &input) const {
    return input.scalar_type() == type_ ? input : call.keep(input.to(type_));
}

Tensor Reduction::target(Call &call, const Tensor &output) const {
    if (output.scalar_type() == type_) return output;
    Tensor wide = call.scratch(output.numel(), type_).view(output.sizes());
    call.add_finish([output, wide] { output.copy_(wide); });
    return wide;
}

weft_status_t Reduction::create(weft_comm_t comm, weft_op_t *made) const {
    return weft_op_create_premul_sum(made, factor_.const_data_ptr(), Elements(factor_).type,
                                     factor_.is_cpu() ? WEFT_SCALAR_IMMEDIATE : WEFT_SCALAR_DEFERRED, comm);
}

} // namespace weft
