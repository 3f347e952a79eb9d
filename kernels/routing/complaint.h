/* What is wrong with data that could not be checked before its call ran. */
#ifndef WEFT_KERNELS_ROUTING_COMPLAINT_H
#define WEFT_KERNELS_ROUTING_COMPLAINT_H

#include <stdint.h>

/* The functions in this directory are compiled for both executors. Those that take a `first` and a `stride`
 * do one thread's share, which on the host is all. */
#ifdef __CUDACC__
#define WEFT_ANYWHERE static __device__ __forceinline__
#else
#define WEFT_ANYWHERE static inline
#endif

enum weft_complaint_kind {
    WEFT_NO_COMPLAINT,
    WEFT_BAD_CHOICE,       /* of this rank's token `where` */
    WEFT_BAD_PEERS_CHOICE, /* of rank `where`, which should have found it */
    WEFT_BAD_TABLE,
    WEFT_BAD_COUNT, /* of rank `where` */
    WEFT_INPUT_EXCEEDED,
    WEFT_CAPACITY_EXCEEDED,
};

struct weft_complaint {
    uint64_t kind;
    int64_t found, limit, where;
};

WEFT_ANYWHERE struct weft_complaint weft_complaint_of(enum weft_complaint_kind kind, int64_t found,
                                                      int64_t limit, int64_t where) {
    struct weft_complaint complaint = {(uint64_t)kind, found, limit, where};
    return complaint;
}

WEFT_ANYWHERE struct weft_complaint weft_no_complaint(void) {
    return weft_complaint_of(WEFT_NO_COMPLAINT, 0, 0, 0);
}

#endif
