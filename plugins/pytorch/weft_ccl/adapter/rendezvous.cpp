/* A store outlives groups, and under torchrun their processes too, so an id that is found there may be stale.
 * Each guest therefore draws a ticket, and rank 0 offers its id anew with the latest ticket that it has seen.
 */
#include "rendezvous.hpp"

#include "errors.hpp"

#include <cstring>
#include <future>
#include <set>

namespace weft {
namespace {

struct Offer {
    int64_t ticket;
    weft_unique_id_t id;
};

/* Ranks take longer to start than a short timeout allows their calls. */
constexpr milliseconds least_time_to_meet{5000}, usual_time_to_meet{600000};
constexpr milliseconds hosts_pause{20}, guests_pause{250};

milliseconds time_to_meet(const Meeting &meeting) {
    return meeting.timeout.count() > 0 ? std::max(meeting.timeout, least_time_to_meet) : meeting.timeout;
}

/* Rank 0 of the last meeting under a key may answer a quick guest's ticket for the next. */
bool is_first_use(const weft_unique_id_t &id, int rank) {
    static std::mutex lock;
    static std::set<std::pair<size_t, int>> used;
    std::lock_guard held(lock);
    return used.emplace(std::hash<std::string_view>()({id.bytes, sizeof id.bytes}), rank).second;
}

weft_unique_id_t await_offer(const Meeting &meeting) {
    int64_t ticket = meeting.store->add(meeting.key + "/tickets", 1);
    std::string key = meeting.key + "/offer";
    Offer offer{};
    auto has_come = [&] {
        meeting.throw_if_futile();
        std::vector<uint8_t> bytes =
            meeting.store->check({key}) ? meeting.store->get(key) : std::vector<uint8_t>();
        if (bytes.size() == sizeof offer) std::memcpy(&offer, bytes.data(), sizeof offer);
        return offer.ticket >= ticket && is_first_use(offer.id, meeting.rank);
    };
    milliseconds patience = meeting.timeout.count() < 0 ? usual_time_to_meet : time_to_meet(meeting);
    if (poll_until(guests_pause, deadline_after(patience), has_come)) return offer.id;
    std::rethrow_exception(
        failure("the ranks cannot start: the group's rank 0 has not come to the store within ",
                patience.count(), " ms"));
}

void renew_offer(const Meeting &meeting, Offer &offer) {
    int64_t ticket = meeting.store->add(meeting.key + "/tickets", 0);
    if (ticket == offer.ticket) return;
    offer.ticket = ticket;
    const auto *bytes = reinterpret_cast<const uint8_t *>(&offer);
    meeting.store->set(meeting.key + "/offer", std::vector(bytes, bytes + sizeof offer));
}

/* Joins in a thread of its own, so that the caller's is free for the store and for signals. */
class Joining {
  public:
    Joining(const Meeting &meeting, const weft_unique_id_t &id)
        : joined_(std::async(std::launch::async, [this, &meeting, id] { join(meeting, id); })) {
    }

    ~Joining() {
        if (!joined_.valid()) return;
        do {
            if (weft_comm_t starting = std::atomic_ref(comm_).load()) weft_comm_abort(starting);
        } while (joined_.wait_for(milliseconds(1)) != std::future_status::ready);
        if (comm_) weft_comm_destroy(comm_);
    }

    bool is_over() const {
        return joined_.wait_for(milliseconds(0)) == std::future_status::ready;
    }

    weft_comm_t take() {
        joined_.get();
        return comm_;
    }

  private:
    void join(const Meeting &meeting, const weft_unique_id_t &id) {
        weft_options_t options = WEFT_OPTIONS_INITIALIZER;
        options.device = meeting.device;
        options.deterministic = meeting.deterministic;
        options.timeout = std::chrono::duration<double>(time_to_meet(meeting)).count();
        check(weft_comm_init_rank_with(&comm_, meeting.size, id, meeting.rank, &options), "starting a group");
        if (meeting.timeout.count() > 0)
            weft_comm_set_timeout(comm_, std::chrono::duration<double>(meeting.timeout).count());
    }

    weft_comm_t comm_ = nullptr;
    std::future<void> joined_;
};

} // namespace

weft_comm_t meet(const Meeting &meeting) {
    WithoutGil released;
    Offer offer{};
    if (meeting.rank == 0)
        check(weft_serve_unique_id(&offer.id), "starting a group");
    else
        offer.id = await_offer(meeting);
    Joining joining(meeting, offer.id);
    poll_until(hosts_pause, never, [&] {
        if (joining.is_over()) return true;
        meeting.throw_if_futile();
        if (meeting.rank == 0 && meeting.size > 1) renew_offer(meeting, offer);
        return false;
    });
    return joining.take();
}

} // namespace weft
