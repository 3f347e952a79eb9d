/* Waiting inside a Python program: without the GIL, and with an ear for Ctrl-C. */
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace weft {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr Clock::time_point never = Clock::time_point::max();
constexpr milliseconds between_signal_checks{50};

/* A timeout of 0 or less is none. */
Clock::time_point deadline_after(milliseconds timeout);

/* Lets go of the GIL, if this thread has it. */
class WithoutGil {
  public:
    WithoutGil();
    ~WithoutGil();
    WithoutGil(const WithoutGil &) = delete;
    WithoutGil &operator=(const WithoutGil &) = delete;

  private:
    void *thread_state_;
};

/* Runs the handlers of pending signals, and throws what they raise. */
void handle_signals();

/* These two return false at the deadline, and handle signals meanwhile. The first calls `is_over` under
 * `lock`. */
bool wait_until(std::mutex &lock, std::condition_variable &changed, Clock::time_point deadline,
                const std::function<bool()> &is_over);
bool poll_until(milliseconds longest_pause, Clock::time_point deadline, const std::function<bool()> &is_over);

/* A future's waiter, such as DDP's backward pass, handles no signal. So if a KeyboardInterrupt is due, and
 * the main thread has not taken it within a second, another thread calls `release`. */
void watch_interrupts(void (*release)());

} // namespace weft
