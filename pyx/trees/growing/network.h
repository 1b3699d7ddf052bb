/* Sort several columns of 32-bit keys at once, one in each lane, by Batcher's bitonic network. */
#ifndef BOOTMIX_NETWORK_H
#define BOOTMIX_NETWORK_H

#include <stddef.h>

#include "vector.h"

#define UNROLLED _Pragma("GCC unroll 8")

static inline void order_pair(uvec32 *low, uvec32 *high) {
    uvec32 a = *low, b = *high;
#if VEC == 4
    *low = (uvec32)_mm256_min_epu32((__m256i)a, (__m256i)b);
    *high = (uvec32)_mm256_max_epu32((__m256i)a, (__m256i)b);
#else
    *low = (uvec32)lesser_halves((uvec)a, (uvec)b), *high = a ^ b ^ *low;
#endif
}

/* The first log2(ways) stages of a bitonic merge of `ways` * `step` keys, in registers. */
static inline __attribute__((always_inline)) void halve(uvec32 *keys, int ways, ptrdiff_t step) {
    for (ptrdiff_t i = 0; i < step; i++) {
        uvec32 held[8];
        UNROLLED for (int k = 0; k < ways; k++) held[k] = keys[i + k * step];
        UNROLLED for (int gap = 4; gap > 0; gap /= 2) {
            UNROLLED for (int k = 0; k < ways; k++) {
                if (gap < ways && !(k & gap)) order_pair(held + k, held + k + gap);
            }
        }
        UNROLLED for (int k = 0; k < ways; k++) keys[i + k * step] = held[k];
    }
}

/* Sort a bitonic sequence whose size is a power of two, and at least 8. */
static void merge_whole(uvec32 *keys, ptrdiff_t size) {
    if (size >= 64) halve(keys, 8, size / 8);
    else if (size == 32) halve(keys, 4, 8);
    else if (size == 16) halve(keys, 2, 8);
    if (size <= 64) for (ptrdiff_t i = 0; i < size; i += 8) halve(keys + i, 8, 1);
    else for (ptrdiff_t i = 0; i < size; i += size / 8) merge_whole(keys + i, size / 8);
}

/* The same for its first n keys, where the rest are infinite and so never move. */
static inline void merge_start(uvec32 *keys, ptrdiff_t n, ptrdiff_t size) {
    while (n < size) {
        size /= 2;
        if (n <= size) continue;
        for (ptrdiff_t i = 0; i < n - size; i++) order_pair(keys + i, keys + i + size);
        merge_whole(keys, size);
        keys += size, n -= size;
    }
    merge_whole(keys, size);
}

/* Batcher's odd-even network, which needs the fewest comparisons for eight keys. */
static inline void sort_eight(uvec32 *keys) {
    uvec32 held[8];
    UNROLLED for (int k = 0; k < 8; k++) held[k] = keys[k];
#define ORDER(i, j) order_pair(held + i, held + j)
    ORDER(0, 1), ORDER(2, 3), ORDER(0, 2), ORDER(1, 3), ORDER(1, 2);
    ORDER(4, 5), ORDER(6, 7), ORDER(4, 6), ORDER(5, 7), ORDER(5, 6);
    ORDER(0, 4), ORDER(1, 5), ORDER(2, 6), ORDER(3, 7), ORDER(2, 4), ORDER(3, 5);
    ORDER(1, 2), ORDER(3, 4), ORDER(5, 6);
#undef ORDER
    UNROLLED for (int k = 0; k < 8; k++) keys[k] = held[k];
}

/* n is a multiple of 8, and more than 8. */
static void sort_eights(uvec32 *keys, ptrdiff_t n) {
    ptrdiff_t half = (ptrdiff_t)1 << (63 - __builtin_clzll(n - 1));
    if (half == 8) sort_eight(keys);
    else sort_eights(keys, half);
    if (n - half == 8) sort_eight(keys + half);
    else sort_eights(keys + half, n - half);
    /* Comparing one run with the mirror image of the other leaves two bitonic halves. */
    for (ptrdiff_t i = 0; i < n - half; i++) order_pair(keys + half - 1 - i, keys + half + i);
    merge_whole(keys, half);
    merge_start(keys + half, n - half, half);
}

/* `keys` has room for n + 8 vectors. */
static inline void sort_lanes(uvec32 *keys, ptrdiff_t n) {
    UNROLLED for (int k = 0; k < 8; k++) keys[n + k] = ~(uvec32){0};
    if (n <= 8) sort_eight(keys);
    else sort_eights(keys, (n + 7) & -8);
}

#endif
