#include "work.hpp"

#include "errors.hpp"

#include <ATen/record_function.h>

namespace weft {
namespace {

constexpr milliseconds time_for_verdict{2000};

std::string title_of(const Label &label, const Call &call) {
    return std::string(label.backend).append(":").append(call.name);
}

} // namespace

Work::Work(const Label &label, std::shared_ptr<Communicator> communicator, Call call)
    : c10d::Work(label.rank, call.kind, at::hasCallbacks() ? title_of(label, call).c_str() : nullptr,
                 std::move(call.inputs)),
      communicator_(std::move(communicator)), call_(std::move(call)), number_(label.number),
      due_(deadline_after(call_.timeout)) {
}

/* A call cannot be taken back alone, and its tensors are to be the program's again. */
bool Work::await_or_abort(Clock::time_point deadline) {
    try {
        return await(deadline);
    } catch (...) {
        abort();
        await(deadline_after(time_for_verdict));
        throw;
    }
}

/* Given the call's timeout as its own, the communicator says who is late. */
void Work::fail_as_overdue() {
    communicator_->set_timeout(call_.timeout);
    await_or_abort(deadline_after(time_for_verdict));
    if (communicator_->status() == WEFT_TIMED_OUT) std::rethrow_exception(communicator_->fault(call_.name));
    abort();
    await(deadline_after(time_for_verdict));
    std::rethrow_exception(failure(communicator_->describe(call_.name), " reached its timeout of ",
                                   call_.timeout.count(), " ms"));
}

bool Work::wait(milliseconds timeout) {
    Clock::time_point deadline = deadline_after(timeout);
    if (!await_or_abort(std::min(deadline, due_))) {
        if (due_ <= deadline) fail_as_overdue();
        if (!is_abandoned_.exchange(true)) communicator_->count_abandoned(1);
        std::rethrow_exception(failure("the wait for ", communicator_->describe(call_.name),
                                       " timed out after ", timeout.count(), " ms; the call itself goes on"));
    }
    if (is_abandoned_ && isCompleted()) end_abandonment();
    report();
    synchronize(); /* which takes it off PyTorch's list of works that nobody has waited for */
    return true;
}

void Work::end_abandonment() {
    if (is_abandoned_.exchange(false)) communicator_->count_abandoned(-1);
}

void Work::abort() {
    communicator_->abort();
}

uint64_t Work::getSequencenumber() const {
    return number_;
}

} // namespace weft
