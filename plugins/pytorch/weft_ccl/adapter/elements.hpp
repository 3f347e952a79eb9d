/* PyTorch's types and reductions as Weft's. */
#pragma once

#include "call.hpp"

#include <torch/csrc/distributed/c10d/Types.hpp>

namespace weft {

/* How to move elements of any type: each as `parts` of Weft's. */
struct Elements {
    explicit Elements(const Tensor &tensor);

    size_t operator()(int64_t count) const {
        return static_cast<size_t>(count) * parts;
    }

    weft_type_t type;
    size_t parts;
};

/* How to reduce the elements of one type. */
class Reduction {
  public:
    /* Refuses what has no meaning. */
    Reduction(Call &call, const c10d::ReduceOp &op, const Tensor &sample);

    /* Contiguous tensors of the call's, or copies of them in a wider type if Weft cannot reduce theirs. */
    Tensor source(Call &call, const Tensor &input) const;
    Tensor target(Call &call, const Tensor &output) const;

    /* Calls issue(op) with an operator of this communicator. */
    template <typename Issue> weft_status_t with_op(weft_comm_t comm, const Issue &issue) const {
        if (!factor_.defined()) return issue(op_);
        weft_op_t made = WEFT_LAST_CREATED_OP; /* which spoils the group, if none can be made */
        bool is_made = create(comm, &made) == WEFT_OK;
        weft_status_t status = issue(made);
        if (is_made) weft_op_destroy(made, comm);
        return status;
    }

  private:
    weft_status_t create(weft_comm_t comm, weft_op_t *made) const;

    at::ScalarType type_; /* of the source and the target */
    weft_op_t op_;
    Tensor factor_; /* of a pre-multiplied sum */
};

} // namespace weft
