#include "moe.hpp"

#include "backend.hpp"
#include "elements.hpp"
#include "errors.hpp"
#include "recycling.hpp"

#include <weft/moe.h>

namespace weft {
namespace {

using Sizes = std::tuple<int, int, size_t, size_t>; /* experts, top_k, most_tokens and tokens */
using MaybeTensor = std::optional<Tensor>;

weft_moe_t handle_of(const Sizes &sizes, void *table, size_t table_bytes) {
    auto [experts, top_k, most_tokens, tokens] = sizes;
    return {sizeof(weft_moe_t), experts, top_k, most_tokens, tokens, table, table_bytes};
}

/* A blocking call. Its tensors last until it is done, and so do the addresses that it gives. */
class RoutedCall {
  public:
    RoutedCall(Backend &backend, const char *name, const Tensor &sample)
        : group_(backend.group()), call_(name, c10d::OpType::ALLTOALL_BASE, sample.device()) {
        if (group_.is_batching()) refuse(name, " cannot be part of a batch");
        call_.is_async = false;
    }

    const void *read(const MaybeTensor &tensor) {
        return tensor ? call_.read(*tensor).const_data_ptr() : nullptr;
    }

    void *write(const MaybeTensor &tensor) {
        return tensor ? call_.write(*tensor).data_ptr() : nullptr;
    }

    weft_moe_t use(const Sizes &sizes, const Tensor &table) {
        return handle_of(sizes, call_.write(table).data_ptr(), table.nbytes());
    }

    WorkHandle start(Call::Step step) {
        call_.add_step(std::move(step));
        return group_.start(std::move(call_));
    }

  private:
    Group &group_;
    Call call_;
};

size_t count_lines(const Tensor &tensor) {
    return tensor.size(0);
}

/* In Weft's elements. */
size_t width_of(const Tensor &tensor) {
    return Elements(tensor)(c10::multiply_integers(tensor.sizes().slice(1)));
}

size_t moe_table_bytes(Backend &backend, const Sizes &sizes, at::Device device) {
    Communicator::Use use(backend.group().communicator_for(device), false);
    weft_moe_t moe = handle_of(sizes, nullptr, 0);
    size_t bytes = 0;
    check(weft_moe_table_bytes(&moe, use.handle(), &bytes), "dispatch");
    return bytes;
}

WorkHandle moe_route(Backend &backend, const Sizes &sizes, const Tensor &table, const Tensor &choices,
                     const Tensor &counts) {
    RoutedCall call(backend, "dispatch", table);
    return call.start([from = call.read(choices), type = Elements(choices).type,
                       to = static_cast<int64_t *>(call.write(counts)),
                       moe = call.use(sizes, table)](weft_comm_t comm, void *stream) {
        return weft_moe_route(from, type, to, &moe, comm, stream);
    });
}

WorkHandle moe_dispatch(Backend &backend, const Sizes &sizes, const Tensor &table, const Tensor &tokens,
                        const Tensor &rows, const MaybeTensor &token_scales, const MaybeTensor &row_scales,
                        const MaybeTensor &origins) {
    RoutedCall call(backend, "dispatch", table);
    size_t scale_bytes =
        token_scales ? c10::multiply_integers(token_scales->sizes().slice(1)) * token_scales->element_size()
                     : 0;
    weft_moe_extras_t extras{sizeof extras, scale_bytes, call.read(token_scales), call.write(row_scales),
                             static_cast<int32_t *>(call.write(origins))};
    return call.start([from = call.read(tokens), to = call.write(rows), capacity = count_lines(rows),
                       hidden = width_of(rows), type = Elements(rows).type, extras,
                       moe = call.use(sizes, table)](weft_comm_t comm, void *stream) {
        return weft_moe_dispatch(from, to, capacity, hidden, type, &extras, &moe, comm, stream);
    });
}

WorkHandle moe_combine(Backend &backend, const Sizes &sizes, const Tensor &table, const Tensor &rows,
                       const MaybeTensor &weights, const Tensor &sums) {
    RoutedCall call(backend, "combine", table);
    return call.start([from = call.read(rows), capacity = count_lines(rows), by = call.read(weights),
                       to = call.write(sums), hidden = width_of(rows), type = Elements(rows).type,
                       moe = call.use(sizes, table)](weft_comm_t comm, void *stream) {
        return weft_moe_combine(from, capacity, by, to, hidden, type, &moe, comm, stream);
    });
}

WorkHandle all_to_all_deferred(Backend &backend, const Tensor &input, const Tensor &input_counts,
                               const Tensor &output, const Tensor &output_counts) {
    RoutedCall call(backend, "all_to_all_v", input);
    return call.start([from = call.read(input), lines = count_lines(input),
                       sent = static_cast<const int64_t *>(call.read(input_counts)), to = call.write(output),
                       capacity = count_lines(output),
                       received = static_cast<int64_t *>(call.write(output_counts)), width = width_of(input),
                       type = Elements(input).type](weft_comm_t comm, void *stream) {
        return weft_all_to_all_v_deferred(from, lines, sent, to, capacity, received, width, type, comm,
                                          stream);
    });
}

size_t network_bytes(Backend &backend) {
    size_t total = 0;
    for (const auto &communicator : backend.group().communicators()) {
        size_t sent = 0;
        weft_comm_network_bytes(Communicator::Use(communicator, false).handle(), &sent);
        total += sent;
    }
    return total;
}

} // namespace

void define_moe(pybind11::module_ &module) {
    pybind11::call_guard<pybind11::gil_scoped_release> without_gil;
    module.def("moe_table_bytes", moe_table_bytes, without_gil);
    module.def("moe_route", moe_route, without_gil);
    module.def("moe_dispatch", moe_dispatch, without_gil);
    module.def("moe_combine", moe_combine, without_gil);
    module.def("all_to_all_deferred", all_to_all_deferred, without_gil);
    module.def("empty_recycled", empty_recycled, without_gil);
    module.def("network_bytes", network_bytes, without_gil);
}

} // namespace weft
