#include "translation.hpp"

#include "errors.hpp"

#include <numeric>

namespace weft {
namespace {

using Counts = std::vector<size_t>;

void check_same_type(const Call &call, const Tensor &a, const Tensor &b) {
    if (a.scalar_type() != b.scalar_type())
        refuse("the tensors of one ", call.name, " hold ", a.scalar_type(), " and ", b.scalar_type());
}

/* `whole` has a block like `block` for each rank. */
void check_blocks(const Translation &job, const Tensor &whole, const Tensor &block) {
    check_same_type(job.call, whole, block);
    if (whole.numel() != block.numel() * job.size)
        refuse(job.call.name, " needs ", job.size, " blocks of ", block.numel(),
               " elements, but that tensor has ", whole.numel());
}

void check_one_each(const Translation &job, size_t count, const char *things) {
    if (count != static_cast<size_t>(job.size))
        refuse(job.call.name, " needs ", things, " for each of ", job.size, " ranks, but has ", count);
}

/* `own` is this rank's block, like the one in the list. */
void check_list(const Translation &job, const Tensors &list, const Tensor &own) {
    check_one_each(job, list.size(), "a tensor");
    for (const Tensor &tensor : list) check_same_type(job.call, tensor, own);
    if (list[job.rank].numel() != own.numel())
        refuse("this rank's block in ", job.call.name, " has ", own.numel(), " elements, but ",
               list[job.rank].numel(), " in the list");
}

bool is_even(const Tensors &list) {
    return std::all_of(list.begin(), list.end(),
                       [&](const Tensor &each) { return each.numel() == list[0].numel(); });
}

void check_even_list(const Translation &job, const Tensors &list, const Tensor &own) {
    check_list(job, list, own);
    if (!is_even(list)) refuse(job.call.name, " needs tensors of one size");
}

Counts counts_of(const Tensors &list, Elements elements) {
    Counts counts;
    for (const Tensor &tensor : list) counts.push_back(elements(tensor.numel()));
    return counts;
}

int64_t elements_before(const Tensors &list, int rank) {
    return std::accumulate(list.begin(), list.begin() + rank, int64_t{0},
                           [](int64_t sum, const Tensor &each) { return sum + each.numel(); });
}

/* Splits count rows, and none means equal ones. */
Counts counts_of(const Translation &job, const Tensor &tensor, at::IntArrayRef splits) {
    if (tensor.dim() == 0) refuse(job.call.name, " cannot split a tensor without dimensions");
    int64_t rows = tensor.size(0), row = rows > 0 ? tensor.numel() / rows : 0, left = rows;
    Elements elements(tensor);
    if (splits.empty() && rows % job.size != 0)
        refuse(job.call.name, " cannot split ", rows, " rows equally among ", job.size, " ranks");
    if (splits.empty()) return Counts(job.size, elements(tensor.numel() / job.size));
    check_one_each(job, splits.size(), "a split");
    Counts counts;
    for (int64_t split : splits) {
        if (split < 0 || split > left) break;
        left -= split;
        counts.push_back(elements(split * row));
    }
    if (left != 0 || counts.size() != splits.size())
        refuse("the splits ", splits, " of ", job.call.name, " do not divide the tensor's ", rows, " rows");
    return counts;
}

void add_all_gather_v(Call &call, const Tensor &output, const Tensor &input, Counts counts) {
    call.add_step([in = input.const_data_ptr(), out = output.data_ptr(), counts = std::move(counts),
                   type = Elements(input).type](weft_comm_t comm, void *stream) {
        return weft_all_gather_v(in, out, counts.data(), type, comm, stream);
    });
}

/* In a pair's own communicator, the peer is whichever rank this one is not. */
int peer_in(weft_comm_t comm, int peer, bool is_in_pair) {
    int rank = 0;
    if (is_in_pair) weft_comm_rank(comm, &rank);
    return is_in_pair ? 1 - rank : peer;
}

void add_receive(Call &call, const Tensor &output, int peer, int tag,
                 std::shared_ptr<weft_envelope_t> envelope) {
    call.add_step([out = output.data_ptr(), bytes = output.nbytes(), peer,
                   is_in_pair = call.partner.has_value(), tag = output.is_cpu() ? tag : 0,
                   envelope = std::move(envelope)](weft_comm_t comm, void *stream) {
        return weft_recv_tagged(out, bytes, WEFT_UINT8, peer_in(comm, peer, is_in_pair), tag, envelope.get(),
                                comm, stream);
    });
}

} // namespace

/* ---- Reductions ---- */

void Translation::all_reduce(const Tensor &tensor, const c10d::ReduceOp &op) {
    Reduction how(call, op, tensor);
    Tensor plain = call.update(tensor), input = how.source(call, plain), output = how.target(call, plain);
    Elements elements(input);
    call.add_step([=, in = input.const_data_ptr(), out = output.data_ptr(),
                   count = elements(input.numel())](weft_comm_t comm, void *stream) {
        return how.with_op(comm, [&](weft_op_t own) {
            return weft_all_reduce(in, out, count, elements.type, own, comm, stream);
        });
    });
}

void Translation::reduce(const Tensor &tensor, const c10d::ReduceOp &op, int root) {
    Reduction how(call, op, tensor);
    Tensor plain = rank == root ? call.update(tensor) : call.read(tensor), input = how.source(call, plain);
    void *out = rank == root ? how.target(call, plain).data_ptr() : nullptr;
    Elements elements(input);
    call.add_step(
        [=, in = input.const_data_ptr(), count = elements(input.numel())](weft_comm_t comm, void *stream) {
            return how.with_op(comm, [&](weft_op_t own) {
                return weft_reduce(in, out, count, elements.type, own, root, comm, stream);
            });
        });
}

void Translation::reduce_scatter(const Tensor &output, const Tensor &input, const c10d::ReduceOp &op) {
    check_blocks(*this, input, output);
    Reduction how(call, op, input);
    Tensor block = how.target(call, call.write(output)),
           whole = how.source(call, call.read_beside(input, block, rank * output.numel()));
    Elements elements(whole);
    call.add_step([=, in = whole.const_data_ptr(), out = block.data_ptr(),
                   count = elements(block.numel())](weft_comm_t comm, void *stream) {
        return how.with_op(comm, [&](weft_op_t own) {
            return weft_reduce_scatter(in, out, count, elements.type, own, comm, stream);
        });
    });
}

void Translation::reduce_scatter(const Tensor &output, const Tensors &inputs, const c10d::ReduceOp &op) {
    check_list(*this, inputs, output);
    if (is_even(inputs)) return reduce_scatter(output, call.read_all(inputs), op);
    Reduction how(call, op, output);
    Tensor block = how.target(call, call.write(output)),
           whole = how.source(call,
                              call.read_beside(call.read_all(inputs), block, elements_before(inputs, rank)));
    Elements elements(whole);
    call.add_step([=, in = whole.const_data_ptr(), out = block.data_ptr(),
                   counts = counts_of(inputs, elements)](weft_comm_t comm, void *stream) {
        return how.with_op(comm, [&](weft_op_t own) {
            return weft_reduce_scatter_v(in, out, counts.data(), elements.type, own, comm, stream);
        });
    });
}

void Translation::sum_sparse(const Tensor &output, const Tensor &tensor, at::IntArrayRef entries,
                             const c10d::ReduceOp &op) {
    int64_t total = std::accumulate(entries.begin(), entries.end(), int64_t{0});
    auto gather_rows = [&](const Tensor &rows) {
        std::vector<int64_t> sizes = rows.sizes().vec();
        int64_t row = c10::multiply_integers(sizes.begin() + 1, sizes.end());
        Counts counts;
        for (int64_t each : entries) counts.push_back(Elements(rows)(each * row));
        sizes[0] = total;
        Tensor all = call.scratch(total * row, rows.scalar_type()).view(sizes);
        add_all_gather_v(call, all, call.read(rows), std::move(counts));
        return all;
    };
    Tensor indices = gather_rows(tensor._indices().t()), values = gather_rows(tensor._values());
    call.add_finish([=, divisor = op.op_ == c10d::ReduceOp::AVG ? size : 1] {
        Tensor sum =
            at::_sparse_coo_tensor_unsafe(indices.t(), values, output.sizes(), output.options()).coalesce();
        output.copy_(divisor > 1 ? sum / divisor : sum);
    });
}

/* ---- Moves ---- */

void Translation::broadcast(const Tensor &tensor, int root) {
    Elements elements(tensor);
    void *data = (rank == root ? call.read(tensor) : call.write(tensor)).data_ptr();
    call.add_step([=, count = elements(tensor.numel())](weft_comm_t comm, void *stream) {
        return weft_broadcast(data, data, count, elements.type, root, comm, stream);
    });
}

void Translation::all_gather(const Tensor &output, const Tensor &input) {
    check_blocks(*this, output, input);
    Tensor whole = call.write(output), block = call.read_beside(input, whole, rank * input.numel());
    Elements elements(input);
    call.add_step([=, in = block.const_data_ptr(), out = whole.data_ptr(),
                   count = elements(block.numel())](weft_comm_t comm, void *stream) {
        return weft_all_gather(in, out, count, elements.type, comm, stream);
    });
}

void Translation::all_gather(const Tensors &outputs, const Tensor &input) {
    check_list(*this, outputs, input);
    Tensor whole = call.write_all(outputs);
    if (is_even(outputs)) return all_gather(whole, input);
    add_all_gather_v(call, whole, call.read_beside(input, whole, elements_before(outputs, rank)),
                     counts_of(outputs, Elements(input)));
}

void Translation::gather(const Tensors &outputs, const Tensor &input, int root) {
    if (rank == root) check_even_list(*this, outputs, input);
    Tensor whole = rank == root ? call.write_all(outputs) : call.scratch(0, input.scalar_type()),
           block = call.read_beside(input, whole, rank * input.numel());
    Elements elements(input);
    call.add_step([=, in = block.const_data_ptr(), out = whole.data_ptr(),
                   count = elements(block.numel())](weft_comm_t comm, void *stream) {
        return weft_gather(in, out, count, elements.type, root, comm, stream);
    });
}

void Translation::scatter(const Tensor &output, const Tensors &inputs, int root) {
    if (rank == root) check_even_list(*this, inputs, output);
    Tensor block = call.write(output);
    const void *in =
        rank == root ? call.read_beside(call.read_all(inputs), block, rank * output.numel()).const_data_ptr()
                     : nullptr;
    Elements elements(output);
    call.add_step(
        [=, out = block.data_ptr(), count = elements(block.numel())](weft_comm_t comm, void *stream) {
            return weft_scatter(in, out, count, elements.type, root, comm, stream);
        });
}

void Translation::all_to_all(const Tensor &output, const Tensor &input, at::IntArrayRef output_splits,
                             at::IntArrayRef input_splits) {
    check_same_type(call, output, input);
    Counts given = counts_of(*this, input, input_splits), wanted = counts_of(*this, output, output_splits);
    /* As the ranks must make the same call, only this can decide: one rank's counts say nothing of another's.
     */
    bool is_uneven = !output_splits.empty() || !input_splits.empty();
    if (!is_uneven && given != wanted)
        refuse(call.name, " has an input of ", input.numel(), " elements and an output of ", output.numel());
    Tensor to = call.write(output),
           from = call.read_beside(input, to, given == wanted ? std::optional<int64_t>(0) : std::nullopt);
    call.add_step([=, in = from.const_data_ptr(), out = to.data_ptr(),
                   type = Elements(input).type](weft_comm_t comm, void *stream) {
        return is_uneven ? weft_all_to_all_v(in, given.data(), nullptr, out, wanted.data(), nullptr, type,
                                             comm, stream)
                         : weft_all_to_all(in, out, given[0], type, comm, stream);
    });
}

/* As sends and receives, which use the tensors where they are. */
void Translation::all_to_all(const Tensors &outputs, const Tensors &inputs) {
    check_one_each(*this, outputs.size(), "an output");
    check_one_each(*this, inputs.size(), "an input");
    std::unordered_set<const void *> written;
    for (const Tensor &output : outputs) written.insert(output.const_data_ptr());
    for (int distance = 0; distance < size; distance++) {
        int to = (rank + distance) % size, from = (rank + size - distance) % size;
        check_same_type(call, outputs[from], inputs[to]);
        add_receive(call, call.write(outputs[from]), from, all_to_all_tag, nullptr);
        send(written.contains(inputs[to].const_data_ptr()) ? inputs[to].clone() : inputs[to], to,
             all_to_all_tag);
    }
}

void Translation::barrier() {
    call.add_step(weft_barrier);
}

void Translation::send(const Tensor &tensor, int peer, int tag) {
    call.add_step([in = call.read(tensor).const_data_ptr(), bytes = tensor.nbytes(), peer,
                   is_in_pair = call.partner.has_value(),
                   tag = tensor.is_cpu() ? tag : 0](weft_comm_t comm, void *stream) {
        return weft_send_tagged(in, bytes, WEFT_UINT8, peer_in(comm, peer, is_in_pair), tag, comm, stream);
    });
}

void Translation::receive(const Tensor &tensor, int peer, int tag) {
    if (tensor.is_cpu())
        call.envelope =
            std::make_shared<weft_envelope_t>(weft_envelope_t{sizeof(weft_envelope_t), peer, tag, 0});
    add_receive(call, call.update(tensor), peer, tag, call.envelope);
}

} // namespace weft
