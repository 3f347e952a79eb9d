#pragma once

#include "group.hpp"

namespace weft {

/* Rank 0 hears from every rank and answers, or else names those that it has not heard from and aborts the
 * group. The messages have the words that programs look for in Gloo's. */
void monitored_barrier(Group &group, milliseconds timeout, bool names_all);

} // namespace weft
