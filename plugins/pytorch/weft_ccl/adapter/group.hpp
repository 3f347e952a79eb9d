/* A process group's communicators, and which of them runs a call. The host's is made at once. A GPU's is made
 * by its first call, since only a tensor says which GPU a rank uses. */
#pragma once

#include "work.hpp"

#include <map>
#include <thread>

namespace weft {

class Group {
  public:
    struct Identity {
        std::string backend; /* the name that it serves under */
        c10::intrusive_ptr<c10d::Store> store;
        int rank, size;
        milliseconds timeout;              /* negative for WEFT_TIMEOUT */
        std::vector<int64_t> global_ranks; /* empty for the world */
        int deterministic;                 /* as for weft_options_t */

        int64_t global_rank(int member) const {
            return global_ranks.empty() ? member : global_ranks[member];
        }
    };

    explicit Group(Identity identity);

    Identity identity();
    uint64_t calls() const;

    WorkHandle start(Call call);

    /* Until the batch ends, this thread's calls are only noted, and have no work. */
    void start_batch();
    WorkHandle end_batch();
    bool is_batching();

    /* Collective. */
    void connect(at::Device gpu);

    /* The first is collective where it has to connect. */
    std::shared_ptr<Communicator> communicator_for(at::Device device);
    std::vector<std::shared_ptr<Communicator>> communicators();

    /* Waits for the current stream and the collectives of each GPU in use, and throws their failure. */
    void await_gpus(milliseconds timeout);

    /* Collective. The group keeps the tensor until the second of these, or its own end. */
    void register_tensor(const Tensor &tensor);
    void deregister_tensor(const Tensor &tensor);

    /* The first failure of any communicator. */
    weft_status_t status();
    void set_timeout(milliseconds timeout);
    void set_name(const std::string &name); /* of later communicators too */
    void abort();
    void close();

  private:
    static constexpr int everyone = -1;

    using LinkKey = std::pair<int, c10::DeviceIndex>; /* the partner and the GPU */

    struct Link {
        std::shared_ptr<Communicator> communicator;
        c10::Stream side;
    };

    /* A lone send or receive must not need the other ranks, so each pair has a communicator of its own. */
    Link link(at::Device gpu, int partner);
    std::shared_ptr<Communicator> open_on(at::Device gpu, int partner);

    std::mutex lock_;
    Identity identity_;
    std::string name_;
    /* Before the communicators, so that it outlives them: registered memory cannot be freed. */
    std::multimap<const void *, std::pair<Tensor, weft_registration_t>> registered_;
    const std::shared_ptr<Communicator> host_;
    std::atomic<uint64_t> calls_ = 0;
    std::map<LinkKey, Link> links_;
    std::map<LinkKey, std::mutex> openers_; /* so that threads which need one link meet the peer once */
    std::map<std::thread::id, Call> batches_;
    bool is_over_ = false; /* aborted or closed */
};

} // namespace weft
