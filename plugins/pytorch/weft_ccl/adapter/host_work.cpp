/* A call on host memory. It runs in the caller's thread where that is quicker, and else in Weft's. */
#include "errors.hpp"
#include "helpers.hpp"
#include "work.hpp"

namespace weft {
namespace {

using c10::ivalue::Future;

/* In seconds. A small asynchronous call is often done in less time than another thread needs to wake. */
double patience_for(const Call &call) {
    constexpr size_t small_bytes = 64 << 10;
    constexpr double time_to_wake = 10e-6;
    if (!call.is_async) return std::chrono::duration<double>(between_signal_checks).count();
    size_t bytes = 0;
    for (const Tensor &tensor : call.kept()) bytes += tensor.nbytes();
    return bytes <= small_bytes ? time_to_wake : 0;
}

class HostWork final : public Work {
  public:
    HostWork(const Label &label, std::shared_ptr<Communicator> communicator, Call call)
        : Work(label, std::move(communicator), std::move(call)) {
        use_.emplace(communicator_, call_.is_collective, call_.timeout);
    }

    void start() {
        call_.issue(use_->handle(), nullptr);
        weft_status_t status = weft_group_end_within(patience_for(call_), &request_);
        if (request_) {
            weft_on_done(request_, hand_to_helper, self().release());
            return;
        }
        conclude(status);
        if (status == WEFT_INVALID_ARGUMENT) report();
    }

    bool isCompleted() override {
        std::lock_guard held(mutex_);
        return is_complete();
    }

    int sourceRank() const override {
        return call_.envelope ? call_.envelope->source : Work::sourceRank();
    }

    Tensors result() override {
        if (!isCompleted()) refuse("the result of ", call_.name, " is asked for before it is done");
        return call_.results;
    }

    c10::intrusive_ptr<Future> getFuture() override {
        std::unique_lock held(mutex_);
        if (future_) return future_;
        auto made = future_ = c10::make_intrusive<Future>(c10::ListType::ofTensors());
        if (!has_outcome_) {
            /* As the first callback, it lets waiters go without waiting for the program's own. */
            made->addCallback([this](Future &) { finish(exception()); });
            watch_interrupts(Communicator::abort_busy);
            return made;
        }
        held.unlock();
        fulfil(*made);
        return made;
    }

  private:
    c10::intrusive_ptr<HostWork> self() {
        return c10::intrusive_ptr<HostWork>::unsafe_reclaim_from_nonowning(this);
    }

    static void hand_to_helper(void *reference) noexcept {
        run_on_helper([reference] {
            auto work = c10::intrusive_ptr<HostWork>::reclaim(static_cast<HostWork *>(reference));
            work->conclude(weft_wait(work->request_));
        });
    }

    bool is_complete() const {
        return completed_ || (future_ && future_->completed());
    }

    bool await(Clock::time_point deadline) override {
        return isCompleted() || wait_until(mutex_, cv_, deadline, [this] { return completed_; });
    }

    void report() override {
        if (auto failed = exception()) std::rethrow_exception(failed);
    }

    std::exception_ptr outcome_of(weft_status_t status) {
        if (status != WEFT_OK) return failure_of(status, communicator_->describe(call_.name));
        try {
            call_.finish();
            return nullptr;
        } catch (...) {
            return std::current_exception();
        }
    }

    void fulfil(Future &future) {
        if (auto failed = exception())
            future.setError(failed);
        else
            future.markCompleted(call_.results);
    }

    void conclude(weft_status_t status) {
        std::exception_ptr failed = outcome_of(status);
        use_.reset();
        end_abandonment();
        std::unique_lock held(mutex_);
        exception_ = failed;
        has_outcome_ = true;
        auto future = future_;
        held.unlock();
        if (future)
            fulfil(*future);
        else
            finish(failed);
        call_.release(); /* last, since dropping a tensor may wait for the GIL */
    }

    std::optional<Communicator::Use> use_;
    weft_request_t request_ = nullptr;
    bool has_outcome_ = false;
    c10::intrusive_ptr<Future> future_;
};

} // namespace

WorkHandle start_on_host(const Label &label, std::shared_ptr<Communicator> communicator, Call call) {
    auto work = c10::make_intrusive<HostWork>(label, std::move(communicator), std::move(call));
    work->start();
    return work;
}

} // namespace weft
