/* A call on a GPU. PyTorch's own streams and events order it, so this needs no header of CUDA's. */
#include "errors.hpp"
#include "work.hpp"

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace weft {
namespace {

using c10::ivalue::Future;

/* Each use of an event is under a guard, or it would give the process a context on the current GPU too. */
class GpuWork final : public Work {
  public:
    GpuWork(const Label &label, std::shared_ptr<Communicator> communicator, Call call, c10::Stream side)
        : Work(label, std::move(communicator), std::move(call)), origin_(current_stream()),
          stream_(call_.is_async ? side : origin_), done_(std::in_place, side.device_type()) {
    }

    ~GpuWork() override {
        try {
            c10::DeviceGuard on_gpu(call_.device);
            done_.reset();
            tell_allocator(call_.kept()); /* which has any only if nobody has waited */
        } catch (const c10::Error &error) {
            TORCH_WARN("Weft cannot protect the memory of a call that nobody waited for: ", error.msg());
        }
    }

    void start() {
        Communicator::Use use(communicator_, call_.is_collective);
        c10::StreamGuard on_stream(stream_);
        if (stream_ != origin_) {
            c10::Event ready(stream_.device_type());
            ready.record(origin_);
            ready.block(stream_);
        }
        call_.issue(use.handle(), stream_.native_handle());
        if (weft_status_t status = weft_group_end(); status != WEFT_OK)
            std::rethrow_exception(failure_of(status, communicator_->describe(call_.name)));
        call_.finish();
        done_->record(stream_);
        if (call_.is_async) future_ = future_of_stream(); /* now, or it would wait for later calls too */
        if (stream_ == origin_) call_.release(); /* the allocator reuses memory in this stream's order */
        finish();
    }

    bool isCompleted() override {
        c10::DeviceGuard on_gpu(call_.device);
        return done_->query();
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
        c10::DeviceGuard on_gpu(call_.device);
        c10::Stream waiter = current_stream();
        done_->block(waiter);
        std::unique_lock held(mutex_);
        Call released = call_; /* dropped outside the lock */
        call_.release();
        held.unlock();
        if (waiter != origin_) tell_allocator(released.kept()); /* the origin would reuse it at once */
    }

    void synchronize() override {
        blockCurrentStream();
        Work::synchronize();
    }

    c10::intrusive_ptr<Future> getFuture() override {
        std::exception_ptr failed = exception();
        if (!failed) return future_ ? future_ : future_of_stream();
        blockCurrentStream();
        auto future = new_future();
        future->setError(failed);
        return future;
    }

  private:
    c10::Stream current_stream() const {
        return c10::impl::VirtualGuardImpl(call_.device.type()).getStream(call_.device);
    }

    /* Keeps the memory from being reused before this stream is past the call. */
    void tell_allocator(const Tensors &in_use) const {
        c10::impl::VirtualGuardImpl device(stream_.device_type());
        for (const Tensor &tensor : in_use)
            device.recordDataPtrOnStream(tensor.storage().data_ptr(), stream_);
    }

    c10::intrusive_ptr<Future> new_future() const {
        return c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::vector{stream_.device()});
    }

    /* It is complete at once, and makes whoever uses it wait for what the stream has now. A future orders
     * only the GPUs on which it has memory, so one with no results gets some of the input's. */
    c10::intrusive_ptr<Future> future_of_stream() const {
        c10::StreamGuard on_stream(stream_);
        std::optional<std::vector<Future::WeakStorage>> memory;
        if (call_.results.empty() && !call_.kept().empty())
            memory.emplace(1, call_.kept().front().storage().getWeakStorageImpl());
        auto future = new_future();
        future->markCompleted(call_.results, std::move(memory));
        return future;
    }

    bool await(Clock::time_point deadline) override {
        return deadline == never || poll_until(milliseconds(1), deadline, [this] { return isCompleted(); });
    }

    /* A kernel outlives its failure by a moment, and must not write over what the program does next. */
    void report() override {
        std::exception_ptr failed = exception();
        if (!failed) return;
        blockCurrentStream();
        std::rethrow_exception(failed);
    }

    const c10::Stream origin_, stream_; /* the current one at the call, and the one that runs it */
    std::optional<c10::Event> done_;
    c10::intrusive_ptr<Future> future_;
};

} // namespace

WorkHandle start_on_gpu(const Label &label, std::shared_ptr<Communicator> communicator, Call call,
                        c10::Stream side) {
    auto work = c10::make_intrusive<GpuWork>(label, std::move(communicator), std::move(call), side);
    work->start();
    return work;
}

} // namespace weft
