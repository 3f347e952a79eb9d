/* The vector kernels of one element type. vector.inc includes this once for each, having defined:
 *
 *   NAME, ELEMENT   a suffix for the functions, and an integer type as wide as one element
 *   PACKED, SUM     vectors of elements and of their accumulators, with equally many lanes
 *   WIDEN, NARROW   the conversions between the two
 *   SPLIT, JOIN     optionally, the same for a full vector of elements and two SUMs, in any order
 *   REAL or WRAPS   a float accumulator's scalar type, or the unsigned vector in which integers wrap
 */
#define FN(verb) PASTE(verb, NAME)
#define LANES (sizeof(PACKED) / sizeof(ELEMENT))

#ifdef REAL
INLINE SUM FN(apply)(weft_op_t op, SUM a, SUM b) {
    if (op == WEFT_PROD) return a * b;
    if (op != WEFT_MAX && op != WEFT_MIN) return a + b;
    /* Equal numbers differ at most in the sign of zero. */
    SUM tie = (SUM)(op == WEFT_MIN ? (u8v)a | (u8v)b : (u8v)a & (u8v)b);
    SUM best = op == WEFT_MIN ? SELECT(a < b, a, b) : SELECT(a > b, a, b);
    return SELECT(IS_NAN(a), a, SELECT(a == b, tie, best));
}

INLINE SUM FN(finish_average)(const struct weft_reduction *reduction, SUM sum) {
    SUM zero = {0}, largest = zero + (REAL)weft_largest_finite(reduction->type);
    SUM mean = sum / (REAL)(reduction->nranks * weft_average_scale(reduction));
    SUM bounded = SELECT(mean > largest, largest, SELECT(mean < -largest, -largest, mean));
    return SELECT(sum * zero == zero, bounded, mean);
}
#else
INLINE SUM FN(apply)(weft_op_t op, SUM a, SUM b) {
    switch (op) {
    case WEFT_PROD: return (SUM)((WRAPS)a * (WRAPS)b);
    case WEFT_MAX: return SELECT(a > b, a, b);
    case WEFT_MIN: return SELECT(a < b, a, b);
    case WEFT_BAND: return a & b;
    case WEFT_BOR: return a | b;
    case WEFT_BXOR: return a ^ b;
    default: return (SUM)((WRAPS)a + (WRAPS)b);
    }
}
#endif

INLINE SUM FN(load)(const void *array, size_t at, size_t lanes) {
    PACKED packed;
    load_lanes(&packed, sizeof packed, (const char *)array + at * sizeof(ELEMENT), lanes * sizeof(ELEMENT));
    return WIDEN(packed);
}

INLINE void FN(store)(void *array, size_t at, size_t lanes, PACKED packed, bool stream) {
    store_lanes((char *)array + at * sizeof(ELEMENT), lanes * sizeof(ELEMENT), &packed, sizeof packed,
                stream);
}

/* Whether data of this form travels as accumulators that are wider than the elements. */
INLINE bool FN(is_wide)(const struct weft_reduction *reduction, enum weft_form form) {
    size_t accumulator_bytes = sizeof(SUM) / LANES;
    return accumulator_bytes > sizeof(ELEMENT) && form == WEFT_PARTIAL &&
           reduction->partial_bytes != sizeof(ELEMENT);
}

INLINE SUM FN(take)(weft_op_t op, const struct weft_reduction *reduction,
                    const struct weft_operands *operands, int source, size_t at, size_t lanes) {
    enum weft_form form = operands->forms[source];
    if (FN(is_wide)(reduction, form)) return (SUM)load_floats(operands->sources[source], at, lanes);
    SUM value = FN(load)(operands->sources[source], at, lanes);
#ifdef REAL
    if (op == WEFT_AVG && form == WEFT_RAW) value *= (REAL)weft_average_scale(reduction);
#endif
    (void)op;
    return value;
}

INLINE void FN(deliver)(weft_op_t op, const struct weft_reduction *reduction,
                        const struct weft_operands *operands, size_t at, size_t lanes, SUM sum) {
#ifdef REAL
    if (op == WEFT_AVG && operands->result == WEFT_FINAL) sum = FN(finish_average)(reduction, sum);
#endif
    (void)op;
    if (FN(is_wide)(reduction, operands->result)) {
        for (int d = 0; d < operands->ndestinations; d++)
            store_floats(operands->destinations[d], at, lanes, (f32v)sum);
        return;
    }
    PACKED packed = NARROW(sum);
    for (int d = 0; d < operands->ndestinations; d++)
        FN(store)(operands->destinations[d], at, lanes, packed, d == 0 && operands->stream);
}

#define EACH_VECTOR _Pragma("GCC unroll 4") for (size_t i = 0; i < vectors; i++)

INLINE void FN(combine_vectors)(weft_op_t op, const struct weft_reduction *reduction,
                                const struct weft_operands *operands, size_t at, size_t vectors,
                                size_t lanes) {
    SUM pending[WEFT_PENDING_SUMS][SUMMED_VECTORS], sums[SUMMED_VECTORS];
    int depth = 0;
    for (int source = 0;; source += 2) {
        EACH_VECTOR sums[i] = FN(take)(op, reduction, operands, source, at + i * LANES, lanes);
        if (source + 1 < operands->nsources)
            EACH_VECTOR sums[i] =
                FN(apply)(op, sums[i], FN(take)(op, reduction, operands, source + 1, at + i * LANES, lanes));
        if (source + 2 >= operands->nsources) break;
        for (int pair = source / 2; (pair & 1) && depth > 0; pair /= 2, depth--)
            EACH_VECTOR sums[i] = FN(apply)(op, pending[depth - 1][i], sums[i]);
        EACH_VECTOR pending[depth][i] = sums[i];
        depth++;
    }
    for (; depth > 0; depth--) EACH_VECTOR sums[i] = FN(apply)(op, pending[depth - 1][i], sums[i]);
    EACH_VECTOR FN(deliver)(op, reduction, operands, at + i * LANES, lanes, sums[i]);
}

#undef EACH_VECTOR

/* Any number of sources in any form. A sum takes several vectors at a time, which share the walk over the
 * sources. */
INLINE void FN(combine_any)(weft_op_t op, const struct weft_reduction *shared_reduction,
                            const struct weft_operands *shared_operands, size_t count) {
    /* Copies, which the compiler can see that no store changes. */
    const struct weft_reduction reduction = *shared_reduction;
    const struct weft_operands operands = *shared_operands;
    size_t at = 0;
    for (; op == WEFT_SUM && count - at >= SUMMED_VECTORS * LANES; at += SUMMED_VECTORS * LANES)
        FN(combine_vectors)(op, &reduction, &operands, at, SUMMED_VECTORS, LANES);
    for (; at < count; at += LANES)
        FN(combine_vectors)(op, &reduction, &operands, at, 1, count - at < LANES ? count - at : LANES);
}

/* ---- The common case: a few sources and at most two destinations, all of plain elements ---- */

INLINE bool FN(is_plain)(weft_op_t op, const struct weft_reduction *reduction,
                         const struct weft_operands *operands, int nsources) {
    if (operands->nsources != nsources || operands->ndestinations > 2) return false;
    if (op != WEFT_AVG && reduction->partial_bytes == sizeof(ELEMENT)) return true;
    bool is_plain = operands->result == WEFT_FINAL;
    EACH_SOURCE is_plain &= operands->forms[i] == WEFT_RAW;
    return is_plain;
}

INLINE SUM FN(fold)(weft_op_t op, const struct weft_reduction *reduction, SUM *terms, int nsources) {
#ifdef REAL
    if (op == WEFT_AVG) EACH_SOURCE terms[i] *= (REAL)weft_average_scale(reduction);
#endif
    SUM sum = FN(apply)(op, terms[0], terms[1]);
    if (nsources > 2) sum = FN(apply)(op, sum, nsources > 3 ? FN(apply)(op, terms[2], terms[3]) : terms[2]);
#ifdef REAL
    if (op == WEFT_AVG) sum = FN(finish_average)(reduction, sum);
#endif
    (void)reduction;
    return sum;
}

#ifdef SPLIT
#define STEP u32v
INLINE STEP FN(fold_step)(weft_op_t op, const struct weft_reduction *reduction, const STEP *steps,
                          int nsources) {
    SUM firsts[FEW_SOURCES], seconds[FEW_SOURCES];
    EACH_SOURCE SPLIT(steps[i], &firsts[i], &seconds[i]);
    return JOIN(FN(fold)(op, reduction, firsts, nsources), FN(fold)(op, reduction, seconds, nsources));
}
#else
#define STEP PACKED
INLINE STEP FN(fold_step)(weft_op_t op, const struct weft_reduction *reduction, const STEP *steps,
                          int nsources) {
    SUM terms[FEW_SOURCES];
    EACH_SOURCE terms[i] = WIDEN(steps[i]);
    return NARROW(FN(fold)(op, reduction, terms, nsources));
}
#endif

INLINE void FN(combine_step)(weft_op_t op, const struct weft_reduction *reduction, const struct few *few,
                             int nsources, size_t at, size_t bytes, bool stream) {
    STEP steps[FEW_SOURCES];
    EACH_SOURCE load_lanes(&steps[i], sizeof(STEP), few->sources[i] + at, bytes);
    STEP result = FN(fold_step)(op, reduction, steps, nsources);
    store_lanes(few->first + at, bytes, &result, sizeof result, stream);
    if (few->second) store_lanes(few->second + at, bytes, &result, sizeof result, false);
}

INLINE void FN(combine_line)(weft_op_t op, const struct weft_reduction *reduction, const struct few *few,
                             int nsources, size_t at, bool stream) {
    prefetch_few(few, nsources, at, stream);
#pragma GCC unroll 2
    for (size_t i = 0; i < WEFT_LINE_BYTES; i += sizeof(STEP))
        FN(combine_step)(op, reduction, few, nsources, at + i, sizeof(STEP), stream);
}

/* What streams is a slice of something long, so it looks ahead into the next. */
INLINE void FN(combine_few)(weft_op_t op, const struct weft_reduction *shared_reduction,
                            const struct weft_operands *operands, int nsources, size_t count) {
    const struct weft_reduction reduction = *shared_reduction;
    const struct few few = few_of(operands, nsources);
    size_t bytes = count * sizeof(ELEMENT), head = bytes_to_boundary(few.first), at = 0;
    if (operands->stream && head < bytes && head % sizeof(ELEMENT) == 0 && sizeof(STEP) == VECTOR_BYTES) {
        if (head > 0) FN(combine_step)(op, &reduction, &few, nsources, 0, head, false);
        for (at = head; bytes - at >= WEFT_LINE_BYTES; at += WEFT_LINE_BYTES)
            FN(combine_line)(op, &reduction, &few, nsources, at, true);
    }
    for (; bytes - at > PREFETCH_BYTES; at += WEFT_LINE_BYTES)
        FN(combine_line)(op, &reduction, &few, nsources, at, false);
    for (; bytes - at >= sizeof(STEP); at += sizeof(STEP))
        FN(combine_step)(op, &reduction, &few, nsources, at, sizeof(STEP), false);
    if (at < bytes) FN(combine_step)(op, &reduction, &few, nsources, at, bytes - at, false);
}

/* Only the sums that training makes are worth the code for more than a pair. */
#ifdef REAL
#define HAS_FEW(op) ((op) == WEFT_SUM && (sizeof(ELEMENT) == 2 || sizeof(ELEMENT) == 4))
#else
#define HAS_FEW(op) false
#endif

/* All but a pair are kept apart, so that a short pair does not pay for setting them up. */
#define DEFINE_COMBINE(verb, op)                                                                       \
    __attribute__((noinline)) static void FN(verb##_many)(                                             \
        const struct weft_reduction *reduction, const struct weft_operands *operands, size_t count) {  \
        if (HAS_FEW(op) && FN(is_plain)(op, reduction, operands, 3))                                   \
            FN(combine_few)(op, reduction, operands, 3, count);                                        \
        else if (HAS_FEW(op) && FN(is_plain)(op, reduction, operands, 4))                              \
            FN(combine_few)(op, reduction, operands, 4, count);                                        \
        else                                                                                           \
            FN(combine_any)(op, reduction, operands, count);                                           \
    }                                                                                                  \
    static void FN(verb)(const struct weft_reduction *reduction, const struct weft_operands *operands, \
                         size_t count) {                                                               \
        if (FN(is_plain)(op, reduction, operands, 2))                                                  \
            FN(combine_few)(op, reduction, operands, 2, count);                                        \
        else                                                                                           \
            FN(verb##_many)(reduction, operands, count);                                               \
    }

/* ---- Scaling and weighing ---- */

static void FN(scale)(void *destination, const void *source, const void *scalar, size_t count) {
    ELEMENT factors[LANES];
    for (size_t i = 0; i < LANES; i++) memcpy(&factors[i], scalar, sizeof factors[i]);
    SUM factor = FN(load)(factors, 0, LANES);
    for (size_t at = 0; at < count; at += LANES) {
        size_t lanes = count - at < LANES ? count - at : LANES;
        SUM product = FN(apply)(WEFT_PROD, FN(load)(source, at, lanes), factor);
        FN(store)(destination, at, lanes, NARROW(product), false);
    }
}

#ifdef REAL
INLINE void FN(weigh_vectors)(const struct weft_reduction *reduction, const struct weft_operands *operands,
                              const double *weights, size_t at, size_t vectors, size_t lanes) {
    SUM sums[WEIGHED_VECTORS] = {0};
    for (int source = 0; source < operands->nsources; source++) {
        REAL weight = (REAL)weights[source];
#pragma GCC unroll 8
        for (size_t i = 0; i < vectors; i++)
            sums[i] += FN(take)(WEFT_SUM, reduction, operands, source, at + i * LANES, lanes) * weight;
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < vectors; i++)
        FN(deliver)(WEFT_SUM, reduction, operands, at + i * LANES, lanes, sums[i]);
}

static void FN(weigh)(const struct weft_reduction *shared_reduction,
                      const struct weft_operands *shared_operands, const double *weights, size_t count) {
    const struct weft_reduction reduction = *shared_reduction;
    const struct weft_operands operands = *shared_operands;
    size_t at = 0;
    for (; count - at >= WEIGHED_VECTORS * LANES; at += WEIGHED_VECTORS * LANES)
        FN(weigh_vectors)(&reduction, &operands, weights, at, WEIGHED_VECTORS, LANES);
    for (; at < count; at += LANES)
        FN(weigh_vectors)(&reduction, &operands, weights, at, 1, count - at < LANES ? count - at : LANES);
}
#endif

DEFINE_COMBINE(sum, WEFT_SUM)
DEFINE_COMBINE(prod, WEFT_PROD)
DEFINE_COMBINE(max, WEFT_MAX)
DEFINE_COMBINE(min, WEFT_MIN)
#ifdef REAL
DEFINE_COMBINE(avg, WEFT_AVG)
static const struct type_kernels FN(kernels) = {
    FN(scale), {FN(sum), FN(prod), FN(max), FN(min), FN(avg)}, FN(weigh)};
#else
DEFINE_COMBINE(band, WEFT_BAND)
DEFINE_COMBINE(bor, WEFT_BOR)
DEFINE_COMBINE(bxor, WEFT_BXOR)
static const struct type_kernels FN(kernels) = {
    FN(scale), {FN(sum), FN(prod), FN(max), FN(min), NULL, FN(band), FN(bor), FN(bxor)}, NULL};
#endif

#undef DEFINE_COMBINE
#undef HAS_FEW
#undef STEP
#undef SPLIT
#undef JOIN
#undef FN
#undef LANES
#undef NAME
#undef ELEMENT
#undef PACKED
#undef SUM
#undef WIDEN
#undef NARROW
#undef REAL
#undef WRAPS
