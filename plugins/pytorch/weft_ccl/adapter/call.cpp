#include "call.hpp"

#include "errors.hpp"

namespace weft {
namespace {

bool is_plain(const Tensor &tensor) {
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

const char *start_of(const Tensor &tensor) {
    return static_cast<const char *>(tensor.const_data_ptr());
}

int64_t total_count(at::TensorList tensors) {
    int64_t count = 0;
    for (const Tensor &tensor : tensors) count += tensor.numel();
    return count;
}

/* One view of them all, if they are consecutive pieces of one tensor, as chunk() makes them. */
std::optional<Tensor> as_one(at::TensorList tensors) {
    const Tensor &first = tensors.front();
    int64_t offset = first.storage_offset();
    for (const Tensor &tensor : tensors) {
        if (!is_plain(tensor) || !tensor.is_alias_of(first) || tensor.storage_offset() != offset) return {};
        offset += tensor.numel();
    }
    return first.as_strided({offset - first.storage_offset()}, {1});
}

} // namespace

Call::Call(const char *name, c10d::OpType kind, at::Device device) : name(name), kind(kind), device(device) {
}

void Call::check_usable(const Tensor &tensor) const {
    if (tensor.layout() != at::kStrided) refuse(name, " takes dense tensors, not ", tensor.layout());
    if (tensor.device() != device)
        refuse("the tensors of one ", name, " are on ", device, " and on ", tensor.device());
}

Tensor Call::keep(Tensor tensor) {
    return kept_.emplace_back(std::move(tensor));
}

Tensor Call::scratch(int64_t count, at::ScalarType type) {
    return keep(at::empty({count}, at::TensorOptions(device).dtype(type)));
}

Tensor Call::read(const Tensor &tensor) {
    check_usable(tensor);
    if (is_plain(tensor)) return keep(tensor);
    return scratch(tensor.numel(), tensor.scalar_type()).view(tensor.sizes()).copy_(tensor);
}

Tensor Call::write(const Tensor &tensor) {
    check_usable(tensor);
    keep(tensor);
    if (is_plain(tensor)) return tensor;
    for (int64_t dimension = 0; dimension < tensor.dim(); dimension++)
        if (tensor.stride(dimension) == 0 && tensor.size(dimension) > 1)
            refuse(name, " cannot write to an expanded tensor, whose elements share memory");
    Tensor staged = scratch(tensor.numel(), tensor.scalar_type()).view(tensor.sizes());
    add_finish([tensor, staged] { tensor.copy_(staged); });
    return staged;
}

Tensor Call::update(const Tensor &tensor) {
    Tensor staged = write(tensor);
    return staged.is_same(tensor) ? staged : staged.copy_(tensor);
}

Tensor Call::read_all(at::TensorList tensors) {
    for (const Tensor &tensor : tensors) check_usable(tensor);
    if (auto whole = as_one(tensors)) return keep(*whole);
    Tensor whole = scratch(total_count(tensors), tensors.front().scalar_type());
    int64_t offset = 0;
    for (const Tensor &tensor : tensors) {
        whole.narrow(0, offset, tensor.numel()).view(tensor.sizes()).copy_(tensor);
        offset += tensor.numel();
    }
    return whole;
}

Tensor Call::write_all(at::TensorList tensors) {
    for (const Tensor &tensor : tensors) check_usable(keep(tensor));
    if (auto whole = as_one(tensors)) return *whole;
    Tensor whole = scratch(total_count(tensors), tensors.front().scalar_type());
    add_finish([pieces = tensors.vec(), whole] {
        int64_t offset = 0;
        for (const Tensor &piece : pieces) {
            piece.copy_(whole.narrow(0, offset, piece.numel()).view(piece.sizes()));
            offset += piece.numel();
        }
    });
    return whole;
}

Tensor Call::read_beside(const Tensor &tensor, const Tensor &output, std::optional<int64_t> in_place_at) {
    Tensor input = read(tensor);
    if (input.numel() == 0 || output.numel() == 0) return input;
    const char *in = start_of(input), *out = start_of(output);
    if (in + input.nbytes() <= out || out + output.nbytes() <= in) return input;
    ptrdiff_t bytes_into_larger = input.nbytes() < output.nbytes() ? in - out : out - in;
    return in_place_at && bytes_into_larger == *in_place_at * input.element_size() ? input
                                                                                   : keep(input.clone());
}

void Call::add_step(Step step) {
    steps_.push_back(std::move(step));
}

void Call::add_finish(std::function<void()> finish) {
    finishes_.push_back(std::move(finish));
}

void Call::absorb(Call other) {
    if (steps_.empty()) device = other.device;
    if (other.device != device) refuse("the tensors of one batch are on ", device, " and on ", other.device);
    auto append = [](auto &own, auto &more) { std::move(more.begin(), more.end(), std::back_inserter(own)); };
    append(inputs, other.inputs);
    append(results, other.results);
    append(kept_, other.kept_);
    append(steps_, other.steps_);
    finishes_.insert(finishes_.begin(), other.finishes_.begin(), other.finishes_.end());
    is_collective = is_collective || other.is_collective;
}

void Call::issue(weft_comm_t comm, void *stream) const {
    weft_group_start();
    for (const Step &step : steps_)
        if (step(comm, stream) != WEFT_OK) break;
}

void Call::finish() const {
    if (finishes_.empty()) return;
    Unrecorded unrecorded;
    std::for_each(finishes_.rbegin(), finishes_.rend(), [](const auto &each) { each(); });
}

void Call::release() {
    inputs.clear();
    kept_.clear();
    steps_.clear();
    finishes_.clear();
}

} // namespace weft
