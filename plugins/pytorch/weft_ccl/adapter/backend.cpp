/* The backend's life, and the groups that come from it. */
#include "backend.hpp"

#include "errors.hpp"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace weft {

int GroupOptions::deterministic_or(const Options *options, int otherwise) {
    const auto *own = dynamic_cast<const GroupOptions *>(options);
    return own && own->deterministic >= 0 ? own->deterministic : otherwise;
}

Backend::Backend(const Group::Identity &identity)
    : c10d::Backend(identity.rank, identity.size), name_(identity.backend), group_(identity) {
    init();
}

Group &Backend::group() {
    if (!has_had_call_ && !has_had_call_.exchange(true)) name_after(getGroupUid(), getGroupDesc());
    return group_;
}

void Backend::name_after(const std::string &uid, const std::string &description) {
    bool is_described = !description.empty() && description != "undefined";
    if (!uid.empty()) group_.set_name(is_described ? c10::str(description, " (", uid, ")") : uid);
}

/* Programs for Gloo expect a work for each part of a batch. */
bool Backend::supportsCoalescing() const {
    return name_ != "gloo";
}

void Backend::startCoalescing() {
    group_.start_batch();
}

WorkHandle Backend::endCoalescing() {
    return group_.end_batch();
}

bool Backend::supportsSplitting() const {
    return true;
}

bool Backend::supportsShrinking() const {
    return true;
}

/* It meets through the store alone, so this group may be broken, and the other ranks take no part. */
Backend::Handle Backend::subgroup(StoreHandle store, const std::vector<int> &ranks,
                                  const OptionsHandle &options) {
    auto own = std::find(ranks.begin(), ranks.end(), rank_);
    if (own == ranks.end()) return {};
    Group::Identity parent = group_.identity();
    Group::Identity child{name_,
                          std::move(store),
                          static_cast<int>(own - ranks.begin()),
                          static_cast<int>(ranks.size()),
                          options ? options->timeout : parent.timeout,
                          {},
                          GroupOptions::deterministic_or(options.get(), parent.deterministic)};
    for (int rank : ranks) child.global_ranks.push_back(parent.global_rank(checked_rank("member", rank)));
    return c10::make_intrusive<Backend>(child);
}

Backend::Handle Backend::split(const StoreHandle &store, const std::vector<int> &ranks,
                               const OptionsHandle &options) {
    return subgroup(store, ranks, options);
}

Backend::Handle Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                const OptionsHandle &options) {
    constexpr int abort_first = 1;
    if (flags & abort_first) abort();
    std::vector<int> left;
    for (int rank = 0; rank < size_; rank++)
        if (std::find(excluded.begin(), excluded.end(), rank) == excluded.end()) left.push_back(rank);
    return subgroup(c10::make_intrusive<c10d::PrefixStore>("shrunk", group_.identity().store), left, options);
}

Backend::Handle Backend::merge(const StoreHandle &store, const OptionsHandle &options, const int &rank,
                               const int &size) {
    int deterministic = GroupOptions::deterministic_or(options.get(), group_.identity().deterministic);
    return c10::make_intrusive<Backend>(
        Group::Identity{name_, store, rank, size, options->timeout, {}, deterministic});
}

void Backend::eagerConnectSingleDevice(at::Device device) {
    if (!device.is_cpu()) group_.connect(device);
}

const std::string Backend::getBackendName() const { // NOLINT(readability-const-return-type): c10d's choice
    return name_;
}

Backend::OptionsHandle Backend::getBackendOptions() {
    Group::Identity identity = group_.identity();
    auto options = c10::make_intrusive<Options>(name_, identity.timeout);
    options->global_ranks_in_group.assign(identity.global_ranks.begin(), identity.global_ranks.end());
    options->group_name = getGroupUid();
    return options;
}

/* The count starts at 0 on every rank. */
void Backend::setSequenceNumberForGroup() {
}

uint64_t Backend::getSequenceNumberForGroup() {
    return group_.calls();
}

void Backend::setTimeout(milliseconds timeout) {
    group_.set_timeout(timeout);
}

c10d::ErrorType Backend::getError() {
    switch (group_.status()) {
    case WEFT_OK: return c10d::ErrorType::SUCCESS;
    case WEFT_TIMED_OUT: return c10d::ErrorType::TIMEOUT;
    case WEFT_PEER_FAILED: return c10d::ErrorType::REMOTE_ERROR;
    default: return c10d::ErrorType::COMM_ERROR;
    }
}

void Backend::abort() {
    group_.abort();
}

void Backend::shutdown() {
    group_.close();
}

} // namespace weft
