/* Threads that conclude works. A future's callback may wait for another work, so no task waits for a thread.
 */
#pragma once

#include <functional>

namespace weft {

/* Brief enough for weft_on_done(). The task throws nothing. */
void run_on_helper(std::function<void()> task);

/* Waits a moment for the tasks to end, since one that needs the GIL must not run into Python's exit. */
void drain_helpers();

} // namespace weft
