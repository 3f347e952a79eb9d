#pragma once

#include <pthread.h>

namespace weft {

/* The one T of this process. A forked child gets a new one, since it lacks its parent's threads. None is ever
 * destroyed, since threads may use it during the exit. */
template <typename T> T &per_process() {
    static T *own = [] {
        pthread_atfork(nullptr, nullptr, [] { own = new T; });
        return new T;
    }();
    return *own;
}

} // namespace weft
