#include "base/types.h"

size_t weft_partial_bytes(weft_type_t type, weft_op_t op, bool wide) {
    size_t bytes = weft_type_bytes(type);
    if (weft_type_is_integer(type)) {
        if (op != WEFT_AVG) return bytes;
        return bytes == sizeof(int64_t) ? 2 * sizeof(int64_t) : sizeof(int64_t);
    }
    bool exact = op == WEFT_MIN || op == WEFT_MAX;
    if (exact || bytes >= sizeof(float)) return bytes;
    return wide || bytes == 1 || (type == WEFT_FLOAT16 && op == WEFT_AVG) ? sizeof(float) : bytes;
}

bool weft_switch_can_reduce(weft_type_t type, weft_op_t op, size_t partial_bytes) {
    return (type == WEFT_FLOAT32 || type == WEFT_FLOAT16 || type == WEFT_BFLOAT16) &&
           (op == WEFT_SUM || op == WEFT_AVG) && partial_bytes == weft_type_bytes(type);
}

const char *weft_type_name(weft_type_t type) {
    static const char *const names[WEFT_TYPES] = {"int8",    "uint8",    "int32",       "uint32",
                                                  "int64",   "uint64",   "float16",     "float32",
                                                  "float64", "bfloat16", "float8_e4m3", "float8_e5m2"};
    return names[type];
}

const char *weft_type_spellings(weft_type_t type) {
    static const char *const spellings[WEFT_TYPES] = {"int8|char|i8",
                                                      "uint8|u8",
                                                      "int32|int|i32",
                                                      "uint32|u32",
                                                      "int64|i64",
                                                      "uint64|u64",
                                                      "float16|half|fp16|f16",
                                                      "float32|float|fp32|f32",
                                                      "float64|double|fp64|f64",
                                                      "bfloat16|bf16",
                                                      "float8_e4m3|f8e4m3|fp8_e4m3|e4m3",
                                                      "float8_e5m2|f8e5m2|fp8_e5m2|e5m2"};
    return spellings[type];
}

const char *weft_op_name(weft_op_t op) {
    static const char *const names[WEFT_OPS] = {"sum", "prod", "max", "min", "avg", "band", "bor", "bxor"};
    return op >= WEFT_FIRST_CREATED_OP ? "premul_sum" : names[op];
}

const char *weft_collective_name(enum weft_collective collective) {
    static const char *const names[WEFT_COLLECTIVES] = {
        "all_reduce", "reduce_scatter", "all_gather", "broadcast",    "reduce",
        "gather",     "scatter",        "all_to_all", "all_to_all_v", "barrier"};
    return names[collective];
}
