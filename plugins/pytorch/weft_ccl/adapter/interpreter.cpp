#include "interpreter.hpp"

#include <atomic>
#include <csignal>
#include <pybind11/pybind11.h>
#include <semaphore.h>
#include <thread>
#include <unistd.h>

namespace weft {
namespace {

struct {
    std::atomic<pid_t> process; /* that has the thread */
    std::atomic<void (*)(int)> pythons_handler;
    std::atomic<bool> main_thread_ran;
    sem_t interrupts;
} watch;

} // namespace

Clock::time_point deadline_after(milliseconds timeout) {
    constexpr std::chrono::years lifetime{100};
    return timeout.count() > 0 && timeout < lifetime ? Clock::now() + timeout : never;
}

WithoutGil::WithoutGil()
    : thread_state_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr) {
}

WithoutGil::~WithoutGil() {
    if (thread_state_) PyEval_RestoreThread(static_cast<PyThreadState *>(thread_state_));
}

void handle_signals() {
    /* Only the main thread has any, and another that asked for the GIL during the exit would never return. */
    if (gettid() != getpid() || !Py_IsInitialized()) return;
    pybind11::gil_scoped_acquire gil;
    watch.main_thread_ran = true; /* the check below runs no pending call */
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

bool wait_until(std::mutex &lock, std::condition_variable &changed, Clock::time_point deadline,
                const std::function<bool()> &is_over) {
    WithoutGil released;
    for (;; handle_signals()) {
        std::unique_lock held(lock);
        if (changed.wait_until(held, std::min(deadline, Clock::now() + between_signal_checks), is_over))
            return true;
        if (Clock::now() >= deadline) return false;
    }
}

bool poll_until(milliseconds longest_pause, Clock::time_point deadline,
                const std::function<bool()> &is_over) {
    WithoutGil released;
    Clock::time_point start = Clock::now();
    while (!is_over()) {
        Clock::time_point now = Clock::now();
        if (now >= deadline) return false;
        if (now - start > between_signal_checks) handle_signals();
        std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 8, longest_pause));
    }
    return true;
}

namespace {

void note_interrupt(int signal) {
    watch.pythons_handler.load()(signal);
    sem_post(&watch.interrupts);
}

int note_main_thread(void * /*unused*/) {
    watch.main_thread_ran = true;
    return 0;
}

bool raises_keyboard_interrupt() {
    pybind11::gil_scoped_acquire gil;
    pybind11::module_ signal = pybind11::module_::import("signal");
    return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

void keep_watch(void (*release)()) {
    for (;;) {
        if (sem_wait(&watch.interrupts) != 0 || !Py_IsInitialized() || !raises_keyboard_interrupt()) continue;
        watch.main_thread_ran = false;
        Py_AddPendingCall(note_main_thread, nullptr);
        std::this_thread::sleep_for(std::chrono::seconds(1));
        if (!watch.main_thread_ran) release();
    }
}

} // namespace

void watch_interrupts(void (*release)()) {
    if (watch.process.exchange(getpid()) != getpid()) std::thread(keep_watch, release).detach();
    /* Each signal.signal() takes this handler away again. */
    struct sigaction action {};
    sigaction(SIGINT, nullptr, &action);
    void (*handler)(int) = action.sa_handler;
    if (action.sa_flags & SA_SIGINFO || handler == SIG_DFL || handler == SIG_IGN || handler == note_interrupt)
        return;
    /* Any later one that differs may be another library's, which passes the signal on to ours. */
    void (*first)(int) = nullptr;
    if (!watch.pythons_handler.compare_exchange_strong(first, handler) && first != handler) return;
    action.sa_handler = note_interrupt;
    sigaction(SIGINT, &action, nullptr);
}

} // namespace weft
