/* One operation of PyTorch's, in Weft's terms: what to issue, what to keep alive, and what to do afterwards.
 */
#pragma once

#include "interpreter.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <weft/weft.h>

namespace weft {

using at::Tensor;
using Tensors = std::vector<Tensor>;

class Call {
  public:
    using Step = std::function<weft_status_t(weft_comm_t comm, void *stream)>;

    /* `name` is static. */
    Call(const char *name, c10d::OpType kind, at::Device device);

    /* These give contiguous memory, which lasts until the call is done: the tensor's own where that will do.
     * What write() and update() give reaches the tensor at the end. */
    Tensor read(const Tensor &tensor);
    Tensor write(const Tensor &tensor);
    Tensor update(const Tensor &tensor);

    /* The same for tensors end to end. */
    Tensor read_all(at::TensorList tensors);
    Tensor write_all(at::TensorList tensors);

    /* As read(), but apart from `output`, unless the smaller of the two is `in_place_at` elements into the
     * larger. */
    Tensor read_beside(const Tensor &tensor, const Tensor &output, std::optional<int64_t> in_place_at);

    Tensor keep(Tensor tensor);

    /* Memory on its device for the call alone. */
    Tensor scratch(int64_t count, at::ScalarType type);

    void add_step(Step step);

    /* The last to be added runs first, so that a staged copy is complete before it is copied on. */
    void add_finish(std::function<void()> finish);

    void absorb(Call other);

    /* Opens a group and issues the steps. The caller ends the group, which reports a refusal. */
    void issue(weft_comm_t comm, void *stream) const;
    void finish() const;

    /* Lets go of all but the results. */
    void release();

    const Tensors &kept() const {
        return kept_;
    }

    const char *name;
    c10d::OpType kind;
    at::Device device;
    Tensors inputs, results; /* as PyTorch's profiler and futures show them */
    bool is_async = true, is_collective = true;
    milliseconds timeout{0};                   /* 0 or less for the group's */
    std::optional<int> partner;                /* of a lone send or receive on a GPU */
    std::shared_ptr<weft_envelope_t> envelope; /* of a receive on the host */

  private:
    void check_usable(const Tensor &tensor) const;

    Tensors kept_;
    std::vector<Step> steps_;
    std::vector<std::function<void()>> finishes_;
};

/* Hides copies from autograd, as Weft's own writes are. */
using Unrecorded = at::AutoDispatchBelowADInplaceOrView;

} // namespace weft
