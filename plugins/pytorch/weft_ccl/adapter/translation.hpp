/* Each of PyTorch's operations as a part of a call. They refuse wrong arguments before any peer is involved.
 */
#pragma once

#include "elements.hpp"

namespace weft {

/* Tags from here up are the adapter's own. */
enum ReservedTag : int { barrier_tag = INT_MAX - 1, all_to_all_tag = INT_MAX };

struct Translation {
    void all_reduce(const Tensor &tensor, const c10d::ReduceOp &op);
    void reduce(const Tensor &tensor, const c10d::ReduceOp &op, int root);
    void broadcast(const Tensor &tensor, int root);
    void all_gather(const Tensor &output, const Tensor &input);
    void all_gather(const Tensors &outputs, const Tensor &input);
    void reduce_scatter(const Tensor &output, const Tensor &input, const c10d::ReduceOp &op);
    void reduce_scatter(const Tensor &output, const Tensors &inputs, const c10d::ReduceOp &op);
    void gather(const Tensors &outputs, const Tensor &input, int root);
    void scatter(const Tensor &output, const Tensors &inputs, int root);
    void all_to_all(const Tensor &output, const Tensor &input, at::IntArrayRef output_splits,
                    at::IntArrayRef input_splits);
    void all_to_all(const Tensors &outputs, const Tensors &inputs);
    void barrier();

    /* On a GPU, tags are ignored. On the host a message may be shorter than its receive, as with Gloo. */
    void send(const Tensor &tensor, int peer, int tag);
    void receive(const Tensor &tensor, int peer, int tag);

    /* `tensor` is coalesced, and has as many entries as `entries` says of this rank. */
    void sum_sparse(const Tensor &output, const Tensor &tensor, at::IntArrayRef entries,
                    const c10d::ReduceOp &op);

    Call &call;
    int rank, size;
};

} // namespace weft
