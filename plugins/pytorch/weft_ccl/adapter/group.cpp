#include "group.hpp"

#include "errors.hpp"

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace weft {
namespace {

/* Weft's messages count within a communicator, so these say what its ranks are in the world. */
std::string describe_ranks(const std::vector<int64_t> &ranks) {
    constexpr size_t most_shown = 16;
    if (ranks.empty()) return "";
    return c10::str(" among the global ranks ",
                    at::IntArrayRef(ranks.data(), std::min(ranks.size(), most_shown)),
                    ranks.size() > most_shown ? " and more" : "", ", here numbered from 0,");
}

Meeting meeting_of(const Group::Identity &group, std::string key, int device) {
    return {group.store,   "weft/" + std::move(key), group.rank, group.size, device,
            group.timeout, group.deterministic};
}

void await_stream(c10::Stream stream, milliseconds timeout) {
    c10::DeviceGuard on_gpu(stream.device());
    c10::Event reached(stream.device_type());
    reached.record(stream);
    if (!poll_until(milliseconds(1), deadline_after(timeout), [&] { return reached.query(); }))
        std::rethrow_exception(failure("barrier reached its timeout while ", stream.device(), " was busy"));
}

} // namespace

Group::Group(Identity identity)
    : identity_(std::move(identity)), host_(Communicator::open(meeting_of(identity_, "host", WEFT_ON_HOST),
                                                               describe_ranks(identity_.global_ranks))) {
}

Group::Identity Group::identity() {
    std::lock_guard held(lock_);
    return identity_;
}

uint64_t Group::calls() const {
    return calls_;
}

std::shared_ptr<Communicator> Group::open_on(at::Device gpu, int partner) {
    Identity group = identity();
    Meeting meeting = meeting_of(group, "gpu", gpu.index());
    if (partner != everyone) {
        auto [low, high] = std::minmax(group.rank, partner);
        meeting = meeting_of(group, c10::str("pair/", low, "/", high), gpu.index());
        meeting.rank = group.rank == low ? 0 : 1;
        meeting.size = 2;
        group.global_ranks = {group.global_rank(low), group.global_rank(high)};
    }
    /* Only the host's communicator can know that a rank will never come. */
    meeting.throw_if_futile = [this] {
        if (auto failed = host_->fault("the first call on a GPU")) std::rethrow_exception(failed);
    };
    return Communicator::open(meeting, describe_ranks(group.global_ranks));
}

Group::Link Group::link(at::Device gpu, int partner) {
    LinkKey key(partner, gpu.index());
    std::unique_lock held(lock_);
    if (auto found = links_.find(key); found != links_.end()) return found->second;
    std::unique_lock opener(openers_[key], std::defer_lock);
    held.unlock();
    poll_until(milliseconds(10), never, [&] { return opener.try_lock(); });
    held.lock();
    if (auto found = links_.find(key); found != links_.end()) return found->second;
    if (is_over_) std::rethrow_exception(failure("the process group has been aborted or destroyed"));
    held.unlock();
    Link made{open_on(gpu, partner),
              c10::impl::VirtualGuardImpl(gpu.type()).getStreamFromGlobalPool(gpu, true)};
    held.lock();
    if (is_over_) made.communicator->abort();
    made.communicator->set_name(name_);
    return links_.emplace(key, made).first->second;
}

void Group::connect(at::Device gpu) {
    link(gpu, everyone);
}

WorkHandle Group::start(Call call) {
    if (std::lock_guard held(lock_); batches_.contains(std::this_thread::get_id())) {
        batches_.at(std::this_thread::get_id()).absorb(std::move(call));
        return {};
    }
    Label label{identity_.backend, identity_.rank, ++calls_};
    if (call.device.is_cpu()) return start_on_host(label, host_, std::move(call));
    Link chosen = link(call.device, call.partner.value_or(everyone));
    return start_on_gpu(label, chosen.communicator, std::move(call), chosen.side);
}

void Group::start_batch() {
    Call batch("coalesced", c10d::OpType::COALESCED, at::kCPU);
    batch.is_collective = false;
    std::lock_guard held(lock_);
    batches_.insert_or_assign(std::this_thread::get_id(), std::move(batch));
}

bool Group::is_batching() {
    std::lock_guard held(lock_);
    return batches_.contains(std::this_thread::get_id());
}

WorkHandle Group::end_batch() {
    std::unique_lock held(lock_);
    auto batch = batches_.extract(std::this_thread::get_id());
    held.unlock();
    if (!batch) refuse("a batch ends that has not started");
    return start(std::move(batch.mapped()));
}

void Group::await_gpus(milliseconds timeout) {
    std::unique_lock held(lock_);
    auto links = links_;
    held.unlock();
    for (const auto &[key, each] : links) {
        c10::impl::VirtualGuardImpl device(each.side.device_type());
        await_stream(device.getStream(each.side.device()), timeout);
        if (key.first == everyone) await_stream(each.side, timeout); /* a lone receive may stay open */
        if (auto failed = each.communicator->fault("a call before the barrier"))
            std::rethrow_exception(failed);
    }
}

std::shared_ptr<Communicator> Group::communicator_for(at::Device device) {
    return device.is_cpu() ? host_ : link(device, everyone).communicator;
}

void Group::register_tensor(const Tensor &tensor) {
    if (!tensor.is_contiguous()) refuse("only a contiguous tensor can be registered");
    Communicator::Use use(communicator_for(tensor.device()), true);
    weft_registration_t registration = nullptr;
    check(weft_comm_register(use.handle(), tensor.const_data_ptr(), tensor.nbytes(), &registration),
          "registering");
    std::lock_guard held(lock_);
    registered_.insert({tensor.const_data_ptr(), {tensor, registration}});
}

void Group::deregister_tensor(const Tensor &tensor) {
    std::unique_lock held(lock_);
    auto entry = registered_.extract(tensor.const_data_ptr());
    held.unlock();
    if (!entry) refuse("the tensor is not registered with this group");
    Communicator::Use use(communicator_for(tensor.device()), true);
    check(weft_comm_deregister(use.handle(), entry.mapped().second), "deregistering");
}

std::vector<std::shared_ptr<Communicator>> Group::communicators() {
    std::lock_guard held(lock_);
    std::vector<std::shared_ptr<Communicator>> all;
    for (const auto &[key, each] : links_) all.push_back(each.communicator);
    all.push_back(host_);
    return all;
}

weft_status_t Group::status() {
    for (const auto &each : communicators())
        if (weft_status_t found = each->status(); found != WEFT_OK) return found;
    return WEFT_OK;
}

void Group::set_timeout(milliseconds timeout) {
    for (const auto &each : communicators()) each->set_timeout(timeout);
    std::lock_guard held(lock_);
    identity_.timeout = timeout;
}

void Group::set_name(const std::string &name) {
    std::unique_lock held(lock_);
    name_ = name;
    held.unlock();
    for (const auto &each : communicators()) each->set_name(name);
}

void Group::abort() {
    std::unique_lock held(lock_);
    is_over_ = true;
    held.unlock();
    for (const auto &each : communicators()) each->abort();
}

void Group::close() {
    std::unique_lock held(lock_);
    is_over_ = true;
    auto registered = std::move(registered_); /* dropped once no peer reads them */
    held.unlock();
    for (const auto &each : communicators()) each->close(true);
}

} // namespace weft
