#include "communicator.hpp"

#include "errors.hpp"
#include "per_process.hpp"

#include <future>
#include <unistd.h>

namespace weft {
namespace {

constexpr milliseconds last_moment{1000};

struct Register {
    std::mutex lock;
    std::vector<std::weak_ptr<Communicator>> communicators;
};

std::vector<std::shared_ptr<Communicator>> living() {
    auto &all = per_process<Register>();
    std::vector<std::shared_ptr<Communicator>> found;
    std::lock_guard held(all.lock);
    for (const auto &each : all.communicators)
        if (auto alive = each.lock()) found.push_back(std::move(alive));
    return found;
}

/* A GPU's calls are only enqueued, so it is destroying that waits for them. */
void destroy_or_abort(weft_comm_t handle, Clock::time_point deadline) {
    int device = WEFT_ON_HOST;
    weft_comm_device(handle, &device);
    if (device == WEFT_ON_HOST) return void(weft_comm_destroy(handle));
    auto destroyed = std::async(std::launch::async, weft_comm_destroy, handle);
    auto is_over = [&] { return destroyed.wait_for(milliseconds(0)) == std::future_status::ready; };
    try {
        if (!poll_until(milliseconds(10), deadline, is_over)) weft_comm_abort(handle);
    } catch (...) {
        weft_comm_abort(handle);
        throw;
    }
}

} // namespace

Communicator::Use::Use(std::shared_ptr<Communicator> communicator, bool is_collective, milliseconds timeout)
    : communicator_(std::move(communicator)), is_collective_(is_collective) {
    std::lock_guard held(communicator_->lock_);
    if (communicator_->is_closing_) std::rethrow_exception(failure("the process group has been destroyed"));
    communicator_->uses_++;
    communicator_->collectives_ += is_collective_;
    if (communicator_->timeout_.count() <= 0 || timeout <= communicator_->timeout_) return;
    communicator_->extensions_.insert(extension_ = timeout);
    communicator_->apply_timeout();
}

Communicator::Use::~Use() {
    std::lock_guard held(communicator_->lock_);
    communicator_->uses_--;
    communicator_->collectives_ -= is_collective_;
    if (communicator_->extensions_.extract(extension_)) communicator_->apply_timeout();
    communicator_->changed_.notify_all();
}

weft_comm_t Communicator::Use::handle() const {
    return communicator_->handle_;
}

std::shared_ptr<Communicator> Communicator::open(const Meeting &meeting, std::string where) {
    auto made = std::make_shared<Communicator>(meeting, std::move(where));
    auto &all = per_process<Register>();
    std::lock_guard held(all.lock);
    std::erase_if(all.communicators, [](const auto &each) { return each.expired(); });
    all.communicators.push_back(made);
    return made;
}

Communicator::Communicator(const Meeting &meeting, std::string where)
    : where_(std::move(where)), process_(getpid()), handle_(meet(meeting)), timeout_(meeting.timeout) {
}

Communicator::~Communicator() {
    if (handle_) weft_comm_destroy(handle_);
}

std::string Communicator::describe(std::string_view call) const {
    return std::string(call) + where_;
}

weft_status_t Communicator::status() {
    std::lock_guard held(lock_);
    return handle_ ? weft_comm_check(handle_) : WEFT_OK;
}

std::exception_ptr Communicator::fault(std::string_view call) {
    weft_status_t found = status();
    return found == WEFT_OK ? nullptr : failure_of(found, describe(call));
}

void Communicator::abort() {
    std::lock_guard held(lock_);
    if (handle_) weft_comm_abort(handle_);
}

weft_status_t Communicator::apply_timeout() {
    bool is_extended = timeout_.count() > 0 && !extensions_.empty();
    milliseconds longest = is_extended ? std::max(timeout_, *extensions_.rbegin()) : timeout_;
    return weft_comm_set_timeout(handle_, std::chrono::duration<double>(longest).count());
}

void Communicator::set_timeout(milliseconds timeout) {
    std::lock_guard held(lock_);
    timeout_ = timeout;
    if (handle_) check(apply_timeout(), "the timeout");
}

void Communicator::set_name(std::string name) {
    auto continues_utf8 = [](char byte) { return (byte & 0xc0) == 0x80; };
    size_t length = std::min<size_t>(name.size(), WEFT_MAX_NAME_BYTES);
    while (length > 0 && continues_utf8(name[length])) length--;
    name.resize(length);
    std::lock_guard held(lock_);
    if (handle_) weft_comm_set_name(handle_, name.c_str()); /* it fails only in a forked child */
}

void Communicator::count_abandoned(int change) {
    std::lock_guard held(lock_);
    abandoned_ += change;
}

void Communicator::close(bool is_patient) {
    if (process_ != getpid()) return;
    WithoutGil released;
    if (is_patient)
        wait_until(lock_, changed_, never, [this] { return collectives_ == 0 || abandoned_ > 0; });
    std::unique_lock held(lock_);
    is_closing_ = true;
    auto is_unused = [this] { return uses_ == 0; };
    if (!changed_.wait_for(held, last_moment, is_unused)) weft_comm_abort(handle_);
    changed_.wait(held, is_unused);
    weft_comm_t handle = std::exchange(handle_, nullptr);
    Clock::time_point deadline = is_patient && abandoned_ == 0 ? never : deadline_after(last_moment);
    held.unlock();
    if (handle) destroy_or_abort(handle, deadline);
}

void Communicator::close_all() {
    for (const auto &each : living()) each->close(false);
}

void Communicator::abort_busy() {
    for (const auto &each : living()) {
        std::lock_guard held(each->lock_);
        if (each->uses_ > 0) weft_comm_abort(each->handle_);
    }
}

} // namespace weft
