/* Starting a communicator through PyTorch's store. */
#pragma once

#include "interpreter.hpp"

#include <torch/csrc/distributed/c10d/Store.hpp>
#include <weft/weft.h>

namespace weft {

struct Meeting {
    c10::intrusive_ptr<c10d::Store> store;
    std::string key; /* the same on all that meet; it may have served before */
    int rank, size;
    int device;                                    /* as for weft_options_t */
    milliseconds timeout;                          /* negative for WEFT_TIMEOUT */
    int deterministic;                             /* as for weft_options_t */
    std::function<void()> throw_if_futile = [] {}; /* called while it waits */
};

/* Collective. Throws on failure, and on Ctrl-C. */
weft_comm_t meet(const Meeting &meeting);

} // namespace weft
