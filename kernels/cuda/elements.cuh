/* The types of element, and the operators on their accumulators. docs/numerics.md defines the results. */
#ifndef WEFT_KERNELS_CUDA_ELEMENTS_CUH
#define WEFT_KERNELS_CUDA_ELEMENTS_CUH

#include "kernels/cuda/ports.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

/* A format has `Bits`, which are in memory, and a `Value` that they stand for. `Partial` is the format of a
 * wide partial result. NaNs are stored with all bits set but the sign. */

template <class B, class V> struct Whole {
    using Bits = B;
    using Value = V;
    static constexpr bool is_real = false;
    DEVICE V widen(B bits) {
        return bits;
    }
    DEVICE B narrow(V value) {
        return (B)value;
    }
};

template <class B, class V, class Long> struct Integer : Whole<B, V> { using Partial = Whole<Long, Long>; };

template <class B, class V> struct Real {
    using Bits = B;
    using Value = V;
    static constexpr bool is_real = true;
    static constexpr B nan = (B)((B) ~(B)0 >> 1);
};

struct Float32 : Real<uint32_t, float> {
    using Partial = Float32;
    DEVICE float widen(Bits bits) {
        return __uint_as_float(bits);
    }
    DEVICE Bits narrow(float value) {
        return value != value ? nan : __float_as_uint(value);
    }
};

struct Float64 : Real<uint64_t, double> {
    using Partial = Float64;
    DEVICE double widen(Bits bits) {
        return __longlong_as_double((long long)bits);
    }
    DEVICE Bits narrow(double value) {
        return value != value ? nan : (Bits)__double_as_longlong(value);
    }
};

struct Float16 : Real<uint16_t, float> {
    using Partial = Float32;
    DEVICE float widen(Bits bits) {
        return __half2float(__ushort_as_half(bits));
    }
    DEVICE Bits narrow(float value) {
        return value != value ? nan : __half_as_ushort(__float2half_rn(value));
    }
};

struct BFloat16 : Real<uint16_t, float> {
    using Partial = Float32;
    DEVICE float widen(Bits bits) {
        return __uint_as_float((uint32_t)bits << 16);
    }
    DEVICE Bits narrow(float value) {
        return value != value ? nan : __bfloat16_as_ushort(__float2bfloat16_rn(value));
    }
};

template <__nv_fp8_interpretation_t kind> struct Float8 : Real<uint8_t, float> {
    using Partial = Float32;
    DEVICE float widen(Bits bits) {
        return __half2float(__nv_cvt_fp8_to_halfraw(bits, kind));
    }
    DEVICE Bits narrow(float value) {
        return value != value ? nan : __nv_cvt_float_to_fp8(value, __NV_SATFINITE, kind);
    }
};

/* In the order of weft_type_t. */
#define WEFT_GPU_TYPES(X)                            \
    X(int8, Integer<int8_t, int32_t, int64_t>)       \
    X(uint8, Integer<uint8_t, uint32_t, int64_t>)    \
    X(int32, Integer<int32_t, int32_t, int64_t>)     \
    X(uint32, Integer<uint32_t, uint32_t, int64_t>)  \
    X(int64, Integer<int64_t, int64_t, __int128>)    \
    X(uint64, Integer<uint64_t, uint64_t, __int128>) \
    X(float16, Float16)                              \
    X(float32, Float32)                              \
    X(float64, Float64)                              \
    X(bfloat16, BFloat16)                            \
    X(float8_e4m3, Float8<__NV_E4M3>)                \
    X(float8_e5m2, Float8<__NV_E5M2>)

/* ---- Operators ---- */

template <class V> DEVICE V add(V a, V b) {
    return (V)((uint64_t)a + (uint64_t)b);
}

template <class V> DEVICE V multiply(V a, V b) {
    return (V)((uint64_t)a * (uint64_t)b);
}

template <class V> DEVICE V extreme(V a, V b, bool least) {
    return (a < b) == least ? a : b;
}

DEVICE __int128 add(__int128 a, __int128 b) {
    return a + b;
}
DEVICE float add(float a, float b) {
    return __fadd_rn(a, b);
}
DEVICE double add(double a, double b) {
    return __dadd_rn(a, b);
}
DEVICE float multiply(float a, float b) {
    return __fmul_rn(a, b);
}
DEVICE double multiply(double a, double b) {
    return __dmul_rn(a, b);
}

template <class V> DEVICE V extreme_real(V a, V b, bool least) {
    if (a != a || b != b) return a + b;
    return (a < b || (a == b && signbit(a))) == least ? a : b;
}

DEVICE float extreme(float a, float b, bool least) {
#if __CUDA_ARCH__ >= 800
    /* These instructions too pass a NaN on, and take -0 for less than +0. */
    float lesser, greater;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(lesser) : "f"(a), "f"(b));
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
    return least ? lesser : greater;
#else
    return extreme_real(a, b, least);
#endif
}

DEVICE double extreme(double a, double b, bool least) {
    return extreme_real(a, b, least);
}

/* ---- Averages ---- */

template <class V> DEVICE V mean_real(V sum, const weft_gpu_arithmetic &arithmetic) {
    V mean = sum / (V)(arithmetic.nranks * arithmetic.scale), largest = (V)arithmetic.largest;
    /* Rounding must not carry the mean of finite numbers past the largest one. */
    return isfinite(sum) && fabs(mean) > largest ? copysign(largest, mean) : mean;
}

DEVICE float mean(float sum, const weft_gpu_arithmetic &arithmetic) {
    return mean_real(sum, arithmetic);
}
DEVICE double mean(double sum, const weft_gpu_arithmetic &arithmetic) {
    return mean_real(sum, arithmetic);
}
DEVICE int64_t mean(int64_t sum, const weft_gpu_arithmetic &arithmetic) {
    return sum / arithmetic.nranks;
}

/* By long division, since the compiler's own would be a call. The quotient has 64 bits. */
DEVICE __int128 mean(__int128 sum, const weft_gpu_arithmetic &arithmetic) {
    unsigned __int128 size = sum < 0 ? -sum : sum;
    uint64_t divisor = (uint64_t)arithmetic.nranks, upper = (uint64_t)(size >> 32);
    uint64_t quotient = (upper / divisor << 32) + ((upper % divisor << 32 | (uint32_t)size) / divisor);
    return sum < 0 ? -(__int128)quotient : (__int128)quotient;
}

#endif
