/* What the works on the host and on GPUs have in common. */
#pragma once

#include "call.hpp"
#include "communicator.hpp"

namespace weft {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;

/* What a backend tells each of its works. */
struct Label {
    std::string_view backend;
    int rank;
    uint64_t number;
};

class Work : public c10d::Work {
  public:
    bool wait(milliseconds timeout) final;
    void abort() final;
    uint64_t getSequencenumber() const final;

  protected:
    Work(const Label &label, std::shared_ptr<Communicator> communicator, Call call);

    /* Returns false at the deadline. With none, it may leave the waiting to a stream. */
    virtual bool await(Clock::time_point deadline) = 0;

    /* Throws the work's failure, if it has one. */
    virtual void report() = 0;

    /* The call is over, so an earlier wait that timed out no longer counts. */
    void end_abandonment();

    const std::shared_ptr<Communicator> communicator_;
    Call call_;

  private:
    bool await_or_abort(Clock::time_point deadline);
    void fail_as_overdue();

    const uint64_t number_;
    const Clock::time_point due_;
    std::atomic<bool> is_abandoned_ = false;
};

/* Starts a call on host memory. */
WorkHandle start_on_host(const Label &label, std::shared_ptr<Communicator> communicator, Call call);

/* Enqueues a call: on `side` if it is asynchronous, else on the current stream. */
WorkHandle start_on_gpu(const Label &label, std::shared_ptr<Communicator> communicator, Call call,
                        c10::Stream side);

} // namespace weft
