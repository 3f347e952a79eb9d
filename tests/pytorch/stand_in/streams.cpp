/* Devices, streams and events. A stream's id is its handle, so 0 is the legacy stream, as in PyTorch. */
#include "double.hpp"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <unistd.h>

namespace stand_in {
namespace {

constexpr c10::DeviceIndex devices = 2;
thread_local std::array<c10::StreamId, devices> current_streams;
std::atomic<int> strays;

class Gpus final : public c10::impl::DeviceGuardImplInterface {
  public:
    c10::DeviceType type() const override {
        return kind;
    }

    c10::DeviceIndex deviceCount() const noexcept override {
        return devices;
    }

    c10::Device getDevice() const override {
        int index = 0;
        MUST(cudaGetDevice, &index);
        return {kind, static_cast<c10::DeviceIndex>(index)};
    }

    void setDevice(c10::Device device) const override {
        MUST(cudaSetDevice, device.index());
    }

    void uncheckedSetDevice(c10::Device device) const noexcept override {
        TRY(cudaSetDevice, device.index());
    }

    c10::Device exchangeDevice(c10::Device device) const override {
        c10::Device before = getDevice();
        setDevice(device);
        return before;
    }

    void synchronizeDevice(c10::DeviceIndex index) const override {
        c10::DeviceGuard on_gpu({kind, index});
        MUST(cudaDeviceSynchronize);
    }

    c10::Stream getStream(c10::Device device) const override {
        if (!device.has_index()) device = getDevice();
        return c10::Stream(c10::Stream::UNSAFE, device, current_streams.at(device.index()));
    }

    c10::Stream exchangeStream(c10::Stream stream) const override {
        c10::Stream before = getStream(stream.device());
        current_streams.at(stream.device_index()) = stream.id();
        return before;
    }

    c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
        c10::DeviceGuard on_gpu(device);
        cudaStream_t made = nullptr;
        MUST(cudaStreamCreateWithFlags, &made, cudaStreamNonBlocking);
        return c10::Stream(c10::Stream::UNSAFE, getDevice(), reinterpret_cast<c10::StreamId>(made));
    }

    c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
        return getNewStream(device, 0);
    }

    void *getStreamNativeHandle(c10::Stream stream) const override {
        return native(stream);
    }

    void synchronizeStream(const c10::Stream &stream) const override {
        c10::DeviceGuard on_gpu(stream.device());
        MUST(cudaStreamSynchronize, native(stream));
    }

    void record(void **event, const c10::Stream &stream, c10::DeviceIndex /*index*/,
                c10::EventFlag /*flag*/) const override {
        count_stray(stream.device_index());
        c10::DeviceGuard on_gpu(stream.device());
        auto *own = reinterpret_cast<cudaEvent_t *>(event);
        if (!*own) MUST(cudaEventCreateWithFlags, own, cudaEventDisableTiming);
        MUST(cudaEventRecord, *own, native(stream));
    }

    void block(void *event, const c10::Stream &stream) const override {
        count_stray(stream.device_index());
        c10::DeviceGuard on_gpu(stream.device());
        MUST(cudaStreamWaitEvent, native(stream), static_cast<cudaEvent_t>(event), 0);
    }

    bool queryEvent(void *event) const override {
        cudaError_t found = TRY(cudaEventQuery, static_cast<cudaEvent_t>(event));
        if (found != cudaErrorNotReady) check(found, "cudaEventQuery");
        return found == cudaSuccess;
    }

    void destroyEvent(void *event, c10::DeviceIndex index) const noexcept override {
        count_stray(index);
        TRY(cudaEventDestroy, static_cast<cudaEvent_t>(event));
    }

    void recordDataPtrOnStream(const c10::DataPtr &memory, const c10::Stream &stream) const override {
        note_use(memory, stream);
    }

  private:
    /* PyTorch's events select their GPU and then the one before, which gives the process a context there. */
    void count_stray(c10::DeviceIndex index) const {
        strays += index != getDevice().index();
    }
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override {
        return true;
    }

    bool isAvailable() const override {
        return true;
    }

    bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override {
        return true;
    }

    c10::Allocator *getPinnedMemoryAllocator() const override {
        return c10::GetAllocator(c10::kCPU);
    }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Gpus);
const bool has_hooks = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

} // namespace

/* For ctypes. Those that give an int give CUDA's status. */
extern "C" {

int stand_in_delay() {
    return TRY(
        cudaLaunchHostFunc, native(current_stream()), [](void *) { usleep(300'000); }, nullptr);
}

int stand_in_begin_capture() {
    return TRY(cudaStreamBeginCapture, native(current_stream()), cudaStreamCaptureModeGlobal);
}

int stand_in_end_capture(cudaGraphExec_t *made) {
    cudaGraph_t graph = nullptr;
    cudaError_t error = TRY(cudaStreamEndCapture, native(current_stream()), &graph);
    return error == cudaSuccess ? TRY(cudaGraphInstantiate, made, graph, 0) : error;
}

int stand_in_replay(cudaGraphExec_t graph) {
    return TRY(cudaGraphLaunch, graph, native(current_stream()));
}

unsigned stand_in_count_strays() {
    return strays;
}
}

} // namespace stand_in
