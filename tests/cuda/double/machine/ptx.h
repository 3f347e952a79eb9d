/* What translated kernels and the double know of each other. */
#ifndef DOUBLE_MACHINE_PTX_H
#define DOUBLE_MACHINE_PTX_H

#include <stdbool.h>
#include <stdint.h>

/* PTX's names for its types. */
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;

union ptx_register {
    u8 u8;
    u16 u16;
    u32 u32;
    u64 u64;
    s8 s8;
    s16 s16;
    s32 s32;
    s64 s64;
    float f32;
    double f64;
};

union ptx_vector {
    u8 u8[16];
    u16 u16[8];
    u32 u32[4];
    u64 u64[2];
    s8 s8[16];
    s16 s16[8];
    s32 s32[4];
    s64 s64[2];
    float f32[4];
    double f64[2];
};

struct ptx_thread {
    u32 thread[3], threads[3], block[3], blocks[3];
    u32 vote, tally; /* what it brings to a barrier, and the block's sum */
};

enum ptx_reason { PTX_EXIT, PTX_SLEEP, PTX_BARRIER };

/* A place where a thread stops, and the registers that it needs afterwards. */
struct ptx_pause {
    enum ptx_reason reason;
    u32 count;
    const u32 *kept;
};

struct ptx_parameter {
    u32 offset, size;
};

/* A module exports one for each kernel, as ptx_kernel_NAME. */
struct ptx_kernel {
    /* Runs a thread from a pause to the next, and returns that one's number. 0 is the start and the end. */
    int (*run)(struct ptx_thread *thread, union ptx_register *registers, int from);
    u32 most_threads, registers, most_kept, shared_size, parameters_size;
    const struct ptx_parameter *parameters; /* ends with an empty one */
    const struct ptx_pause *pauses;
};

#define PTX_EXPORT __attribute__((visibility("default")))

/* The manner of an access is its size in bytes, with a space, an order and a scope. */
enum {
    PTX_SIZE_MASK = 0xff,
    PTX_GENERIC = 0,
    PTX_GLOBAL = 0x100,
    PTX_SHARED = 0x200,
    PTX_PARAM = 0x300,
    PTX_SPACE_MASK = 0x300,
    PTX_WEAK = 0,
    PTX_RELAXED = 0x1000,
    PTX_ACQUIRE = 0x2000,
    PTX_RELEASE = 0x4000,
    PTX_ACQ_REL = 0x6000,
    PTX_ORDER_MASK = 0x7000,
    PTX_CTA = 0x10000,
    PTX_GPU = 0x20000,
    PTX_SYS = 0x30000,
    PTX_SCOPE_MASK = 0x30000,
};

/* Where shared memory and parameters lie among generic addresses: 4 GiB each, beyond any host pointer. */
#define PTX_SHARED_WINDOW ((u64)0xf1 << 56)
#define PTX_PARAM_WINDOW ((u64)0xf2 << 56)

enum ptx_operation { PTX_ADD, PTX_INC, PTX_EXCH };

void ptx_load(struct ptx_thread *self, union ptx_vector *value, u64 address, u32 manner);
void ptx_store(struct ptx_thread *self, const union ptx_vector *value, u64 address, u32 manner);
u64 ptx_atomic(struct ptx_thread *self, enum ptx_operation operation, u64 operand, u64 address, u32 manner);
void ptx_fence(struct ptx_thread *self, u32 scope);
void ptx_alias_fence(struct ptx_thread *self);
_Noreturn void ptx_trap(struct ptx_thread *self);
u64 ptx_nanoseconds(void);

u64 ptx_clz(u64 value, u32 bits);
u64 ptx_popc(u64 value, u32 bits);
u64 ptx_brev(u64 value, u32 bits);
u64 ptx_bfe(u64 value, u32 start, u32 length, u32 bits, bool is_signed);
u64 ptx_bfi(u64 field, u64 value, u32 start, u32 length);
u32 ptx_prmt(u32 low, u32 high, u32 selectors);
u32 ptx_lop3(u32 a, u32 b, u32 c, u32 table);

enum ptx_format { PTX_F16, PTX_BF16, PTX_E4M3, PTX_E5M2, PTX_F32 };

/* These move 16 bytes. Each partial sum is rounded to the accumulator's format. */
void ptx_multimem_sum(struct ptx_thread *self, union ptx_vector *value, u64 address, u32 manner,
                      enum ptx_format format, enum ptx_format accumulator);
void ptx_multimem_store(struct ptx_thread *self, const union ptx_vector *value, u64 address, u32 manner);

/* For the formats narrower than PTX_F32. */
double ptx_widen(u32 bits, enum ptx_format format);
u32 ptx_narrow(double value, enum ptx_format format, bool saturate);
/* A GPU's 32-bit arithmetic has one NaN, where a CPU passes payloads on. */
float ptx_canonical(float value);
double ptx_min(double a, double b, bool nan_wins);
double ptx_max(double a, double b, bool nan_wins);
u64 ptx_saturate(double whole, u32 bits, bool is_signed);

#endif
