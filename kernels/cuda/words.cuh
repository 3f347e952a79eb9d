/* Elements between memory and registers. */
#ifndef WEFT_KERNELS_CUDA_WORDS_CUH
#define WEFT_KERNELS_CUDA_WORDS_CUH

#include "kernels/cuda/ports.cuh"

/* So many bytes in registers, which come and go in one access. */
template <int bytes> struct Word;
template <> struct Word<1> { using Type = uint8_t; };
template <> struct Word<2> { using Type = uint16_t; };
template <> struct Word<4> { using Type = uint32_t; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };

/* By value, since nvcc makes a memcpy() from memory into one load for each byte. */
template <class To, class From> DEVICE To bits_of(From from) {
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <class T, int N> struct Row { T items[N]; };

/* A single element may lie anywhere, and then goes by bytes. */
template <int bytes, bool may_be_odd> DEVICE uint4 fetch(const char *from) {
    if (!may_be_odd || (uintptr_t)from % bytes == 0)
        return bits_of<uint4>(*(const typename Word<bytes>::Type *)from);
    uint64_t low = 0, high = 0;
#pragma unroll 1
    for (int i = bytes - 1; i >= 0; i--) high = high << 8 | low >> 56, low = low << 8 | (uint8_t)from[i];
    return make_uint4((uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32));
}

template <int bytes, bool may_be_odd> DEVICE void deposit(char *to, uint4 word) {
    if (!may_be_odd || (uintptr_t)to % bytes == 0) {
        *(typename Word<bytes>::Type *)to = bits_of<typename Word<bytes>::Type>(word);
        return;
    }
    uint64_t low = (uint64_t)word.y << 32 | word.x, high = (uint64_t)word.w << 32 | word.z;
#pragma unroll 1
    for (int i = 0; i < bytes; i++, low = low >> 8 | high << 56, high >>= 8) to[i] = (char)low;
}

#endif
