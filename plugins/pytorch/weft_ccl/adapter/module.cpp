/* What Python sees. */
#include "backend.hpp"
#include "errors.hpp"
#include "helpers.hpp"
#include "moe.hpp"

#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <pybind11/chrono.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace weft {
namespace {

namespace py = pybind11;

c10::intrusive_ptr<Backend> create(std::string name, Backend::StoreHandle store, int rank, int size,
                                   std::optional<milliseconds> timeout, std::vector<int64_t> global_ranks,
                                   const GroupOptions *options) {
    return c10::make_intrusive<Backend>(
        Group::Identity{std::move(name), std::move(store), rank, size, timeout.value_or(c10d::kUnsetTimeout),
                        std::move(global_ranks), GroupOptions::deterministic_or(options, -1)});
}

/* No allocator keeps this memory for the kernels that still use it. A deleter must not throw. */
void free_when_idle(void *memory, at::Device device) {
    try {
        if (!device.is_cpu()) {
            WithoutGil released;
            c10::DeviceGuard on_gpu(device);
            c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
        }
        weft_mem_free(memory);
    } catch (const c10::Error &error) {
        TORCH_WARN("Weft keeps a tensor's memory, since it cannot wait for ", device, ": ", error.msg());
    }
}

Tensor allocate(int64_t bytes, at::Device device) {
    void *memory = nullptr;
    weft_status_t status = weft_mem_alloc_on(&memory, bytes, device.is_cpu() ? WEFT_ON_HOST : device.index());
    if (status == WEFT_OUT_OF_MEMORY)
        std::rethrow_exception(failure<c10::OutOfMemoryError>(weft_last_error()));
    check(status, "allocating");
    auto free = [device](void *pointer) { free_when_idle(pointer, device); };
    return at::from_blob(memory, {bytes}, free, at::TensorOptions(device).dtype(at::kByte), device);
}

void close_all() {
    Communicator::close_all();
    drain_helpers();
}

void define(py::module_ &module) {
    using WithoutGilGuard = py::call_guard<py::gil_scoped_release>;
    py::register_local_exception_translator(
        [](std::exception_ptr thrown) { // NOLINT(performance-*): pybind11's choice
            try {
                std::rethrow_exception(thrown);
            } catch (const c10::Error &) {
                torch::translate_exception_to_python(thrown);
            }
        });
    py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
        .def(
            "register_tensor",
            [](Backend &self, const Tensor &tensor) { self.group().register_tensor(tensor); },
            WithoutGilGuard())
        .def(
            "deregister_tensor",
            [](Backend &self, const Tensor &tensor) { self.group().deregister_tensor(tensor); },
            WithoutGilGuard())
        .def("name_after", &Backend::name_after)
        .def("_set_default_timeout", &Backend::setTimeout)
        /* PyTorch calls this on the ranks that a new group leaves out, and which Weft does not need. */
        .def("perform_nocolor_split", [](Backend &, const py::object &) {})
        .def_property_readonly("options", &Backend::getBackendOptions);
    py::class_<GroupOptions, Backend::Options, c10::intrusive_ptr<GroupOptions>>(module, "Options")
        .def(py::init<std::string>())
        .def_readwrite("deterministic", &GroupOptions::deterministic);
    module.def("create", create, WithoutGilGuard());
    module.def("allocate", allocate, WithoutGilGuard());
    module.def("close_all", close_all, WithoutGilGuard());
}

} // namespace
} // namespace weft

PYBIND11_MODULE(weft_adapter, module) {
    weft::define(module);
    weft::define_moe(module);
}
