#include "helpers.hpp"

#include "interpreter.hpp"
#include "per_process.hpp"

#include <deque>
#include <thread>

namespace weft {
namespace {

constexpr size_t most_idle = 2;

struct Helpers {
    std::mutex lock;
    std::condition_variable has_task, is_drained;
    std::deque<std::function<void()>> tasks;
    size_t idle = 0, unfinished = 0;
};

void help(Helpers *helpers) {
    pthread_setname_np(pthread_self(), "weft-torch");
    std::unique_lock held(helpers->lock);
    do {
        helpers->has_task.wait(held, [&] { return !helpers->tasks.empty(); });
        helpers->idle--;
        std::function<void()> task = std::move(helpers->tasks.front());
        helpers->tasks.pop_front();
        held.unlock();
        task();
        task = nullptr; /* dropping a tensor may take the GIL */
        held.lock();
        if (--helpers->unfinished == 0) helpers->is_drained.notify_all();
    } while (++helpers->idle <= most_idle + helpers->tasks.size());
    helpers->idle--;
}

} // namespace

void run_on_helper(std::function<void()> task) {
    auto &helpers = per_process<Helpers>();
    std::lock_guard held(helpers.lock);
    helpers.tasks.push_back(std::move(task));
    helpers.unfinished++;
    helpers.has_task.notify_one();
    if (helpers.idle >= helpers.tasks.size()) return;
    try {
        std::thread(help, &helpers).detach();
        helpers.idle++;
    } catch (const std::system_error &) {
        if (helpers.idle == 0 && helpers.unfinished == helpers.tasks.size())
            throw; /* else another will come to it */
    }
}

void drain_helpers() {
    auto &helpers = per_process<Helpers>();
    wait_until(helpers.lock, helpers.is_drained, deadline_after(milliseconds(5000)),
               [&] { return helpers.unfinished == 0; });
}

} // namespace weft
