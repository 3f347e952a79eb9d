/* The backend's collectives, sends and receives. */
#include "backend.hpp"

#include "errors.hpp"
#include "monitored_barrier.hpp"

namespace weft {
namespace {

using c10d::OpType;

template <typename Item> Item &only(std::vector<Item> &list) {
    if (list.size() != 1) refuse("a rank gives one tensor or list to this operation, not ", list.size());
    return list.front();
}

Tensors only_or_none(Backend::Lists &lists) {
    return lists.empty() ? Tensors() : only(lists);
}

void check_paired(size_t outputs, size_t inputs) {
    if (outputs != inputs) refuse("an operation has ", inputs, " inputs but ", outputs, " outputs");
}

} // namespace

template <typename CallOptions, typename Translate>
WorkHandle Backend::start(const char *name, OpType kind, const CallOptions &options, Tensors inputs,
                          Tensors results, const Translate &translate) {
    const Tensors &some = inputs.empty() ? results : inputs;
    Call call(name, kind, some.empty() ? at::kCPU : some.front().device());
    call.inputs = std::move(inputs);
    call.results = std::move(results);
    call.is_async = options.asyncOp;
    call.timeout = options.timeout;
    {
        Unrecorded unrecorded;
        translate(Translation{call, rank_, size_});
    }
    return group().start(std::move(call));
}

int Backend::checked_rank(const char *role, int64_t rank) const {
    if (rank < 0 || rank >= size_) refuse("the ", role, " is ", rank, ", not a rank from 0 to ", size_ - 1);
    return static_cast<int>(rank);
}

/* ---- Reductions ---- */

WorkHandle Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) {
    if (only(tensors).is_sparse()) return allreduce_sparse(tensors, options);
    return start("all_reduce", OpType::ALLREDUCE, options, tensors, tensors,
                 [&](Translation to) { to.all_reduce(tensors[0], options.reduceOp); });
}

/* The ranks first tell each other their numbers of entries, which blocks. */
WorkHandle Backend::allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) {
    if (options.reduceOp.op_ != c10d::ReduceOp::SUM && options.reduceOp.op_ != c10d::ReduceOp::AVG)
        refuse("sparse tensors have only sums and averages");
    if (group_.is_batching()) refuse("a sparse all_reduce cannot be part of a batch");
    Tensor merged = only(tensors).detach().coalesce(), own = at::scalar_tensor(merged._nnz(), at::kLong),
           entries = at::empty({size_}, at::kLong);
    c10d::AllgatherOptions at_once{.timeout = options.timeout, .asyncOp = false};
    start("sparse_sizes", OpType::ALLGATHER, at_once, {}, {}, [&](Translation to) {
        to.all_gather(entries, own);
    })->wait();
    return start(
        "sparse_all_reduce", OpType::_ALLREDUCE_SPARSE, options, tensors, tensors, [&](Translation to) {
            to.sum_sparse(tensors[0], merged, {entries.const_data_ptr<int64_t>(), static_cast<size_t>(size_)},
                          options.reduceOp);
        });
}

WorkHandle Backend::allreduce_coalesced(Tensors &tensors, const c10d::AllreduceCoalescedOptions &options) {
    return start("all_reduce", OpType::ALLREDUCE_COALESCED, options, tensors, tensors, [&](Translation to) {
        for (const Tensor &tensor : tensors) to.all_reduce(tensor, options.reduceOp);
    });
}

WorkHandle Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &options) {
    return start("reduce", OpType::REDUCE, options, tensors, tensors, [&](Translation to) {
        to.reduce(only(tensors), options.reduceOp, checked_rank("root", options.rootRank));
    });
}

WorkHandle Backend::reduce_scatter(Tensors &outputs, Lists &inputs,
                                   const c10d::ReduceScatterOptions &options) {
    return start("reduce_scatter", OpType::REDUCE_SCATTER, options, only(inputs), outputs,
                 [&](Translation to) { to.reduce_scatter(only(outputs), inputs[0], options.reduceOp); });
}

WorkHandle Backend::_reduce_scatter_base(Tensor &output, Tensor &input,
                                         const c10d::ReduceScatterOptions &options) {
    return start("reduce_scatter", OpType::_REDUCE_SCATTER_BASE, options, {input}, {output},
                 [&](Translation to) { to.reduce_scatter(output, input, options.reduceOp); });
}

WorkHandle Backend::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                    const c10d::ReduceScatterOptions &options) {
    check_paired(outputs.size(), inputs.size());
    return start("reduce_scatter", OpType::COALESCED, options, inputs, outputs, [&](Translation to) {
        for (size_t i = 0; i < inputs.size(); i++) to.reduce_scatter(outputs[i], inputs[i], options.reduceOp);
    });
}

/* ---- Moves ---- */

WorkHandle Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) {
    return start("broadcast", OpType::BROADCAST, options, tensors, tensors, [&](Translation to) {
        to.broadcast(only(tensors), checked_rank("root", options.rootRank));
    });
}

WorkHandle Backend::allgather(Lists &outputs, Tensors &inputs, const c10d::AllgatherOptions &options) {
    return start("all_gather", OpType::ALLGATHER, options, inputs, only(outputs),
                 [&](Translation to) { to.all_gather(outputs[0], only(inputs)); });
}

WorkHandle Backend::_allgather_base(Tensor &output, Tensor &input, const c10d::AllgatherOptions &options) {
    return start("all_gather", OpType::_ALLGATHER_BASE, options, {input}, {output},
                 [&](Translation to) { to.all_gather(output, input); });
}

/* outputs[r][i] is rank r's inputs[i]. */
WorkHandle Backend::allgather_coalesced(Lists &outputs, Tensors &inputs,
                                        const c10d::AllgatherOptions &options) {
    Tensors results;
    for (const Tensors &of_rank : outputs) {
        check_paired(of_rank.size(), inputs.size());
        results.insert(results.end(), of_rank.begin(), of_rank.end());
    }
    return start("all_gather", OpType::ALLGATHER_COALESCED, options, inputs, results, [&](Translation to) {
        for (size_t i = 0; i < inputs.size(); i++) {
            Tensors column;
            for (const Tensors &of_rank : outputs) column.push_back(of_rank[i]);
            to.all_gather(column, inputs[i]);
        }
    });
}

WorkHandle Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                    const c10d::AllgatherOptions &options) {
    check_paired(outputs.size(), inputs.size());
    return start("all_gather", OpType::COALESCED, options, inputs, outputs, [&](Translation to) {
        for (size_t i = 0; i < inputs.size(); i++) to.all_gather(outputs[i], inputs[i]);
    });
}

WorkHandle Backend::gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) {
    return start("gather", OpType::GATHER, options, inputs, only_or_none(outputs), [&](Translation to) {
        to.gather(to.call.results, only(inputs), checked_rank("root", options.rootRank));
    });
}

#if WEFT_TORCH_GATHERS_INTO_TENSORS
WorkHandle Backend::gather_single(Tensor &output, Tensor &input, const c10d::GatherOptions &options) {
    return start("gather", OpType::GATHER, options, {input}, {output}, [&](Translation to) {
        int root = checked_rank("root", options.rootRank);
        to.gather(rank_ == root ? to.call.write(output).view(-1).tensor_split(size_) : Tensors(), input,
                  root);
    });
}
#endif

WorkHandle Backend::scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &options) {
    return start("scatter", OpType::SCATTER, options, only_or_none(inputs), outputs, [&](Translation to) {
        to.scatter(only(outputs), to.call.inputs, checked_rank("root", options.rootRank));
    });
}

WorkHandle Backend::alltoall_base(Tensor &output, Tensor &input, std::vector<int64_t> &output_splits,
                                  std::vector<int64_t> &input_splits, const c10d::AllToAllOptions &options) {
    return start("all_to_all", OpType::ALLTOALL_BASE, options, {input}, {output},
                 [&](Translation to) { to.all_to_all(output, input, output_splits, input_splits); });
}

WorkHandle Backend::alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &options) {
    return start("all_to_all", OpType::ALLTOALL, options, inputs, outputs,
                 [&](Translation to) { to.all_to_all(outputs, inputs); });
}

/* ---- Sends and receives ---- */

WorkHandle Backend::transfer(const char *name, OpType kind, Tensors &tensors, int peer, int tag) {
    if (tag < 0 || tag >= barrier_tag) refuse("the tag is ", tag, ", not 0 to ", barrier_tag - 1);
    bool is_lone_on_gpu = !only(tensors).is_cpu() && !group_.is_batching();
    if (is_lone_on_gpu && peer == rank_)
        refuse("on a GPU, a rank sends to itself only through batch_isend_irecv");
    return start(name, kind, c10d::BarrierOptions(), tensors, tensors, [&](Translation to) {
        to.call.is_collective = false;
        if (is_lone_on_gpu) to.call.partner = peer;
        if (kind == OpType::SEND)
            to.send(tensors[0], peer, tag);
        else
            to.receive(tensors[0], peer, tag);
    });
}

WorkHandle Backend::send(Tensors &tensors, int peer, int tag) {
    return transfer("send", OpType::SEND, tensors, checked_rank("peer", peer), tag);
}

WorkHandle Backend::recv(Tensors &tensors, int peer, int tag) {
    return transfer("recv", OpType::RECV, tensors, checked_rank("peer", peer), tag);
}

WorkHandle Backend::recvAnysource(Tensors &tensors, int tag) {
    if (!only(tensors).is_cpu()) refuse("on a GPU, a receive must name its source");
    return transfer("recvAnySource", OpType::RECVANYSOURCE, tensors, WEFT_ANY_SOURCE, tag);
}

/* ---- Barriers ---- */

WorkHandle Backend::barrier(const c10d::BarrierOptions &options) {
    group_.await_gpus(options.timeout);
    return start("barrier", OpType::BARRIER, options, {}, {}, [](Translation to) { to.barrier(); });
}

void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool names_all) {
    monitored_barrier(group(), options.timeout.count() < 0 ? group_.identity().timeout : options.timeout,
                      names_all);
}

} // namespace weft
