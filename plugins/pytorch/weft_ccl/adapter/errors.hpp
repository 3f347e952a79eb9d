/* Weft's failures as PyTorch's exceptions. */
#pragma once

#include <c10/util/Exception.h>
#include <weft/weft.h>

namespace weft {

template <typename Error = c10::DistBackendError, typename... Parts>
std::exception_ptr failure(const Parts &...parts) {
    return std::make_exception_ptr(Error({__func__, __FILE__, __LINE__}, c10::str("Weft: ", parts...)));
}

template <typename... Parts> [[noreturn]] void refuse(const Parts &...parts) {
    std::rethrow_exception(failure<c10::ValueError>(parts...));
}

/* For a status that this thread has just got, and that is not WEFT_OK. */
inline std::exception_ptr failure_of(weft_status_t status, std::string_view what) {
    if (status == WEFT_INVALID_ARGUMENT)
        return failure<c10::ValueError>(what, " is refused: ", weft_last_error());
    if (status == WEFT_TIMED_OUT) return failure(what, " reached its timeout because ", weft_last_error());
    return failure(what, " failed: ", weft_last_error());
}

inline void check(weft_status_t status, std::string_view what) {
    if (status != WEFT_OK) std::rethrow_exception(failure_of(status, what));
}

} // namespace weft
