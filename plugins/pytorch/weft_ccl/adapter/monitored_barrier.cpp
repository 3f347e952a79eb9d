#include "monitored_barrier.hpp"

#include "errors.hpp"
#include "translation.hpp"

namespace weft {
namespace {

WorkHandle start_signal(Group &group, const Group::Identity &identity, int peer, bool sends) {
    Call call("monitored_barrier", sends ? c10d::OpType::SEND : c10d::OpType::RECV, at::kCPU);
    call.is_collective = false;
    Translation translation{call, identity.rank, identity.size};
    if (sends)
        translation.send(call.scratch(1, at::kByte).zero_(), peer, barrier_tag);
    else
        translation.receive(call.scratch(1, at::kByte), peer, barrier_tag);
    return group.start(std::move(call));
}

/* Why it has not succeeded by the deadline, which is "" if it merely goes on. */
std::optional<std::string> shortfall(const WorkHandle &work, Clock::time_point deadline) {
    auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    if (left.count() <= 0 && !work->isCompleted()) return "";
    try {
        work->wait(std::max(left, milliseconds(1)));
        return {};
    } catch (const c10::DistBackendError &error) {
        return work->isCompleted() ? c10::str(". ", error.what_without_backtrace()) : "";
    }
}

void hear_all(Group &group, const Group::Identity &identity, milliseconds timeout, bool names_all) {
    Clock::time_point deadline = timeout.count() == 0 ? Clock::now() : deadline_after(timeout);
    std::vector<WorkHandle> arrivals;
    for (int peer = 1; peer < identity.size; peer++)
        arrivals.push_back(start_signal(group, identity, peer, false));
    std::vector<int> missing;
    std::string cause;
    for (int peer = 1; peer < identity.size && (names_all || missing.empty()); peer++)
        if (auto why = shortfall(arrivals[peer - 1], deadline)) {
            missing.push_back(peer);
            if (cause.empty()) cause = *why;
        }
    if (missing.empty()) return;
    group.abort();
    std::rethrow_exception(
        failure(timeout.count() == 0 ? "Rank 0 timed out in monitoredBarrier at once. " : "",
                names_all ? "Ranks " : "Rank ", c10::Join(", ", missing),
                " failed to pass monitoredBarrier in ", timeout.count(), " ms", cause));
}

} // namespace

void monitored_barrier(Group &group, milliseconds timeout, bool names_all) {
    if (group.is_batching()) refuse("monitored_barrier cannot be part of a batch");
    /* The others wait for rank 0 to come, and then for its own wait. */
    Communicator::Use patient(group.communicator_for(at::kCPU), false, 2 * timeout);
    Group::Identity identity = group.identity();
    std::vector<WorkHandle> signals;
    if (identity.rank == 0) {
        hear_all(group, identity, timeout, names_all);
        for (int peer = 1; peer < identity.size; peer++)
            signals.push_back(start_signal(group, identity, peer, true));
    } else {
        signals = {start_signal(group, identity, 0, true), start_signal(group, identity, 0, false)};
    }
    for (const WorkHandle &signal : signals)
        if (auto why = shortfall(signal, never))
            std::rethrow_exception(
                failure("Rank ", identity.rank,
                        " successfully reached monitoredBarrier, but received errors while "
                        "waiting for send/recv from rank 0",
                        *why));
}

} // namespace weft
