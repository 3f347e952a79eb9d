/* Weft as a c10d::Backend. Where a later PyTorch has renamed a method, the new name calls the old one. */
#pragma once

#include "group.hpp"
#include "translation.hpp"

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace weft {

struct GroupOptions final : c10d::Backend::Options {
    using Options::Options;

    /* What `options` say of the mode, if they are of this class and say anything. */
    static int deterministic_or(const Options *options, int otherwise);

    int deterministic = -1; /* as for weft_options_t */
};

class Backend final : public c10d::Backend {
  public:
    using Lists = std::vector<Tensors>;
    using Handle = c10::intrusive_ptr<c10d::Backend>;
    using OptionsHandle = c10::intrusive_ptr<Options>;
    using StoreHandle = c10::intrusive_ptr<c10d::Store>;

    /* Collective. */
    explicit Backend(const Group::Identity &identity);

    /* For a call. The first one names the group, since PyTorch sets its names without a word to a backend. */
    Group &group();

    /* As in "mesh_tp (3)". Without a `uid` it does nothing. */
    void name_after(const std::string &uid, const std::string &description);

    WorkHandle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkHandle allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkHandle allreduce_coalesced(Tensors &tensors, const c10d::AllreduceCoalescedOptions &options) override;
    WorkHandle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
    WorkHandle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
    WorkHandle allgather(Lists &outputs, Tensors &inputs, const c10d::AllgatherOptions &options) override;
    WorkHandle _allgather_base(Tensor &output, Tensor &input, const c10d::AllgatherOptions &options) override;
    WorkHandle allgather_coalesced(Lists &outputs, Tensors &inputs,
                                   const c10d::AllgatherOptions &options) override;
    WorkHandle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                               const c10d::AllgatherOptions &options) override;
    WorkHandle reduce_scatter(Tensors &outputs, Lists &inputs,
                              const c10d::ReduceScatterOptions &options) override;
    WorkHandle _reduce_scatter_base(Tensor &output, Tensor &input,
                                    const c10d::ReduceScatterOptions &options) override;
    WorkHandle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                               const c10d::ReduceScatterOptions &options) override;
    WorkHandle gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override;
#if WEFT_TORCH_GATHERS_INTO_TENSORS
    WorkHandle gather_single(Tensor &output, Tensor &input, const c10d::GatherOptions &options) override;
#endif
    WorkHandle scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &options) override;
    WorkHandle alltoall_base(Tensor &output, Tensor &input, std::vector<int64_t> &output_splits,
                             std::vector<int64_t> &input_splits,
                             const c10d::AllToAllOptions &options) override;
    WorkHandle alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &options) override;
    WorkHandle send(Tensors &tensors, int peer, int tag) override;
    WorkHandle recv(Tensors &tensors, int peer, int tag) override;
    WorkHandle recvAnysource(Tensors &tensors, int tag) override;
    WorkHandle barrier(const c10d::BarrierOptions &options) override;
    void monitoredBarrier(const c10d::BarrierOptions &options, bool names_all) override;

    bool supportsCoalescing() const override;
    void startCoalescing() override;
    WorkHandle endCoalescing() override;

    bool supportsSplitting() const override;
    bool supportsShrinking() const override;
    Handle split(const StoreHandle &store, const std::vector<int> &ranks,
                 const OptionsHandle &options) override;
    Handle merge(const StoreHandle &store, const OptionsHandle &options, const int &rank,
                 const int &size) override;
    Handle shrink(const std::vector<int64_t> &excluded, int flags, const OptionsHandle &options) override;
    void eagerConnectSingleDevice(at::Device device) override;

    const std::string getBackendName() const override; // NOLINT(readability-const-return-type): c10d's choice
    OptionsHandle getBackendOptions() override;
    void setSequenceNumberForGroup() override;
    uint64_t getSequenceNumberForGroup() override;
    void setTimeout(milliseconds timeout) override;
    c10d::ErrorType getError() override;
    void abort() override;
    void shutdown() override;

  private:
    /* Starts the call that translate(translation) makes. */
    template <typename CallOptions, typename Translate>
    WorkHandle start(const char *name, c10d::OpType kind, const CallOptions &options, Tensors inputs,
                     Tensors results, const Translate &translate);
    WorkHandle transfer(const char *name, c10d::OpType kind, Tensors &tensors, int peer, int tag);
    int checked_rank(const char *role, int64_t rank) const;
    Handle subgroup(StoreHandle store, const std::vector<int> &ranks, const OptionsHandle &options);

    const std::string name_;
    Group group_;
    std::atomic<bool> has_had_call_ = false;
};

} // namespace weft
