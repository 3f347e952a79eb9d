/* A call on a GPU. PyTorch's own streams and events order it, so this needs no header of CUDA's. */
#include "errors.hpp"
#include "work.hpp"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace weft {
namespace {

using c10::ivalue::Future;

class GpuWork final : public Work {
  public:
    GpuWork(const Label &label, std::shared_ptr<Communicator> communicator, Call call, c10::Stream side)
        : Work(label, std::move(communicator), std::move(call)),
          stream_(call_.is_async ? side : current_stream()), done_(side.device_type()) {
    }

    /* Nobody has waited, so the allocator must learn that the memory is still in use. */
    ~GpuWork() override {
        c10::impl::VirtualGuardImpl device(stream_.device_type());
        for (const Tensor &tensor : call_.kept())
            device.recordDataPtrOnStream(tensor.storage().data_ptr(), stream_);
    }

    void start() {
        Communicator::Use use(communicator_, call_.is_collective);
        if (c10::Stream current = current_stream(); current != stream_) {
            c10::Event ready(stream_.device_type());
            ready.record(current);
            ready.block(stream_);
        }
        c10::StreamGuard on_stream(stream_);
        call_.issue(use.handle(), stream_.native_handle());
        if (weft_status_t status = weft_group_end(); status != WEFT_OK)
            std::rethrow_exception(failure_of(status, communicator_->describe(call_.name)));
        call_.finish();
        done_.record(stream_);
        if (!call_.is_async)
            call_.release(); /* the allocator reuses memory in the order of this very stream */
        finish();
    }

    bool isCompleted() override {
        return done_.query();
    }

    bool isSuccess() const override {
        return !exception();
    }

    std::exception_ptr exception() const override {
        return communicator_->fault(call_.name);
    }

    Tensors result() override {
        return call_.results;
    }

    void blockCurrentStream() override {
        done_.block(current_stream());
        std::unique_lock held(mutex_);
        Call released = call_; /* dropped outside the lock */
        call_.release();
        held.unlock();
    }

    void synchronize() override {
        blockCurrentStream();
        Work::synchronize();
    }

    /* It is complete at once, and makes whoever uses it wait for this stream. */
    c10::intrusive_ptr<Future> getFuture() override {
        c10::StreamGuard on_stream(stream_);
        auto future = c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::vector{stream_.device()});
        if (auto failed = exception())
            future->setError(failed);
        else
            future->markCompleted(call_.results);
        return future;
    }

  private:
    c10::Stream current_stream() const {
        return c10::impl::VirtualGuardImpl(call_.device.type()).getStream(call_.device);
    }

    bool await(Clock::time_point deadline) override {
        return deadline == never || poll_until(milliseconds(1), deadline, [this] { return done_.query(); });
    }

    void report() override {
        if (auto failed = exception()) std::rethrow_exception(failed);
    }

    const c10::Stream stream_;
    c10::Event done_;
};

} // namespace

WorkHandle start_on_gpu(const Label &label, std::shared_ptr<Communicator> communicator, Call call,
                        c10::Stream side) {
    auto work = c10::make_intrusive<GpuWork>(label, std::move(communicator), std::move(call), side);
    work->start();
    return work;
}

} // namespace weft
