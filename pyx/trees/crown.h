/* Take many rows through a tree's crown, which is the set of splits that many rows reach.

   Every split of the crown is tried on every row, by vector comparisons that need no gather. The
   splits come after their children, and each chooses between the exits that those have found.
   Walkers take the rows on from there. */

#include <stddef.h>
#include <stdint.h>

#include "walkers.h"

#if defined(__AVX512F__)
#define CROWN_LANES 16
#elif defined(__AVX2__)
#define CROWN_LANES 8
#else
#define CROWN_LANES 4
#endif

#define AT_LEAF INT32_MIN              /* a flag on the number of a node */
#define CROWN_RARITY (3 * CROWN_LANES) /* more than one row in so many reaches a crown's split */
#define PANEL_STEPS 3                  /* between later looks for leaves */
#define STRIP 8                        /* vectors of rows that stay in registers */

typedef float Cells __attribute__((vector_size(4 * CROWN_LANES), aligned(4), may_alias));
typedef int32_t Exits __attribute__((vector_size(4 * CROWN_LANES), aligned(4), may_alias));

typedef struct {
    uint32_t feature;
    float threshold;
    int32_t left, right; /* the child's node, flagged if a leaf, or 0 if it is in the crown */
    int32_t missing_left;
} CrownSplit;

#ifdef __AVX2__
#include <immintrin.h>
#endif
#if defined(__AVX512F__)
#define APPEND(end, mask, x) _mm512_storeu_si512(end, _mm512_maskz_compress_epi32(mask, x))
#define AT_MOST(x, t) _mm512_cmp_ps_mask(_mm512_set1_ps(t), x, _CMP_GE_OQ)
#define NOT_ABOVE(x, t) _mm512_cmp_ps_mask(_mm512_set1_ps(t), x, _CMP_NLT_UQ)
#define EITHER(mask, yes, no) (Exits) _mm512_mask_blend_epi32(mask, (__m512i) (no), (__m512i) (yes))
#elif defined(__AVX2__)
#define AT_MOST(x, t) _mm256_cmp_ps(_mm256_set1_ps(t), x, _CMP_GE_OQ)
#define NOT_ABOVE(x, t) _mm256_cmp_ps(_mm256_set1_ps(t), x, _CMP_NLT_UQ)
#define EITHER(mask, yes, no) (Exits) _mm256_blendv_ps((__m256) (no), (__m256) (yes), mask)
#else
#define AT_MOST(x, t) ((x) <= (t))
#define NOT_ABOVE(x, t) (~((x) > (t)))
#define EITHER(mask, yes, no) ((no) ^ (((yes) ^ (no)) & (mask)))
#endif

#define EACH_VECTOR _Pragma("GCC unroll 8") for (int v = 0; v < STRIP; v++)
#define CHOOSE_EXITS(left, right)                                                  \
    if (split->missing_left) {                                                     \
        EACH_VECTOR latest[v] = EITHER(NOT_ABOVE(x[v], threshold), left, right);   \
    } else {                                                                       \
        EACH_VECTOR latest[v] = EITHER(AT_MOST(x[v], threshold), left, right);     \
    }

/* Set `places` to the first node outside the crown on the path of each of the panel's n rows. */
static __attribute__((noinline)) void cross_crown(
    const CrownSplit* splits, ptrdiff_t n_splits, const float* panel, int n, int32_t* places
) {
    Exits stack[CROWN_RARITY][STRIP] __attribute__((aligned(64)));
    for (int row = 0; row < n; row += STRIP * CROWN_LANES) {
        Exits latest[STRIP], (*top)[STRIP] = stack;
        EACH_VECTOR latest[v] = (Exits) {0};
        for (const CrownSplit* split = splits; split < splits + n_splits; split++) {
            const Cells* x = (const Cells*) (panel + (size_t) split->feature * PANEL_STRIDE + row);
            float threshold = split->threshold;
            Exits left = (Exits) {0} + split->left, right = (Exits) {0} + split->right;
            if (split->left && split->right) {
                EACH_VECTOR top[0][v] = latest[v];
                top++;
                CHOOSE_EXITS(left, right)
            } else if (split->left) {
                CHOOSE_EXITS(left, latest[v])
            } else if (split->right) {
                CHOOSE_EXITS(latest[v], right)
            } else {
                top--;
                CHOOSE_EXITS(latest[v], top[0][v])
            }
        }
        EACH_VECTOR ((Exits*) (places + row))[v] = latest[v];
    }
}

/* Clear the flags in `found`, list the rows that are not at a leaf, and return their number. */
WALKER_INLINE size_t list_walkers(int32_t* found, int n, uint32_t* places, uint32_t* rows) {
    size_t count = 0;
    int row = 0;
#ifdef __AVX512F__
    __m512i numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (; row + 16 <= n; row += 16, numbers = (__m512i) ((Exits) numbers + 16)) {
        __m512i exits = _mm512_loadu_si512(found + row);
        __mmask16 inner = _mm512_cmpge_epi32_mask(exits, _mm512_setzero_si512());
        APPEND(places + count, inner, exits), APPEND(rows + count, inner, numbers);
        *(Exits*) (found + row) = (Exits) exits & ~AT_LEAF;
        count += __builtin_popcount(inner);
    }
#endif
    for (; row < n; row++) {
        int32_t place = found[row];
        places[count] = place, rows[count] = row, found[row] = place & ~AT_LEAF;
        count += place >= 0;
    }
    return count;
}

/* Take `n_steps`, note each walker's place, keep those not at a leaf, and return their number. */
WALKER_INLINE size_t walk_panel(
    const WalkedNode* nodes, const float* panel, volatile uint32_t* places, uint32_t* rows,
    size_t count, int n_steps, int has_nan, int32_t* found
) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i += GROUP) {
        size_t at[GROUP];
#pragma GCC unroll 8
        for (int g = 0; g < GROUP; g++) at[g] = places[i + g];
        uint32_t own[GROUP]; /* on the stack, where they need no register */
        __builtin_memcpy(own, rows + i, sizeof own);
#pragma GCC unroll 1
        for (int step = 0; step < n_steps; step++) {
#pragma GCC unroll 8
            for (int g = 0; g < GROUP; g++)
                at[g] = next_place(nodes, at[g], panel, own + g, has_nan);
        }
#pragma GCC unroll 8
        for (int g = 0; g < GROUP; g++) places[i + g] = at[g];
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t place = places[i], row = rows[i];
        places[kept] = place, rows[kept] = row, found[row] = place;
        kept += (uint32_t) nodes[place].leaf >> 31;
    }
    return kept;
}

/* Set `found`, which has room for a whole panel, to the leaves of the panel's first n rows.
   The walkers take `n_steps` before the first look for leaves. */
static __attribute__((noinline)) void find_panel_leaves(
    const void* nodes, const CrownSplit* splits, ptrdiff_t n_splits, int n_steps,
    const float* panel, int n, int has_nan, int32_t* found
) {
    uint32_t places[PANEL + GROUP], rows[PANEL + GROUP];
    __asm__ volatile("" ::: "memory"); /* the steps read the nodes and the rows */
    cross_crown(splits, n_splits, panel, n, found);
    for (size_t count = list_walkers(found, n, places, rows); count; n_steps = PANEL_STEPS) {
        for (int g = 0; g < GROUP; g++) places[count + g] = places[0], rows[count + g] = rows[0];
        if (has_nan) count = walk_panel(nodes, panel, places, rows, count, n_steps, 1, found);
        else count = walk_panel(nodes, panel, places, rows, count, n_steps, 0, found);
    }
}
