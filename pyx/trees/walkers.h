/* Move walkers down trees, without a branch. A walker is a row of X at a node of a tree.

   Whether a row goes left cannot be predicted, so each step is a conditional move, and the steps of
   GROUP walkers are interleaved so that their loads overlap. A walker at a leaf stays there.
   Its cells are at `x` or, if it has a `row`, in that row of the panel at `x`. */

#pragma once

#include <stddef.h>
#include <stdint.h>

#define GROUP 8
#define PANEL 256                 /* rows that are stored together, column by column */
#define PANEL_STRIDE (PANEL + 16) /* between columns, which then use all of the cache's sets */
#define WALKER_INLINE static inline __attribute__((always_inline))

/* As `Node` in nodes.pxd. */
typedef struct __attribute__((may_alias)) {
    uint32_t feature;
    float threshold;
    uint32_t right;
    int32_t leaf;
} WalkedNode;

#if defined(__x86_64__) && defined(__LP64__) && !defined(__SANITIZE_ADDRESS__)
/* Compilers make a branch of the choice, or else twice the instructions. A node is at 8 * `twice`.
   A comparison with NaN sets the flags both for "below" and for "parity". */
#ifdef __AVX__ /* where the older encoding is slow */
#define VEX "v"
#else
#define VEX ""
#endif
#define READ_NODE                                        \
    VEX "movss 4(%[nodes], %[twice], 8), %[threshold]\n" \
    "inc %k[place]\n"
#define CHOOSE_CHILD                                 \
    VEX "ucomiss (%[x], %[cell], 4), %[threshold]\n" \
    "cmovb 8(%[nodes], %[twice], 8), %k[place]\n"

WALKER_INLINE size_t next_place(
    const WalkedNode* nodes, size_t place, const float* x, const uint32_t* row, int has_nan
) {
    size_t twice = 2 * place, cell, if_nan;
    float threshold;
    if (row)
        __asm__("imul %[stride], (%[nodes], %[twice], 8), %k[cell]\n"
                "add %[row], %k[cell]"
                : [cell] "=&r"(cell)
                : [nodes] "r"(nodes), [twice] "r"(twice), [stride] "i"(PANEL_STRIDE),
                  [row] "m"(*row)
                : "cc");
    else
        __asm__("movl (%1, %2, 8), %k0" : "=r"(cell) : "r"(nodes), "r"(twice));
    if (has_nan)
        __asm__(READ_NODE
                "movl 8(%[nodes], %[twice], 8), %k[if_nan]\n"
                "cmpl $-1, 12(%[nodes], %[twice], 8)\n"
                "cmove %k[place], %k[if_nan]\n"
                CHOOSE_CHILD
                "cmovp %k[if_nan], %k[place]"
                : [place] "+&r"(place), [threshold] "=&x"(threshold), [if_nan] "=&r"(if_nan)
                : [nodes] "r"(nodes), [x] "r"(x), [twice] "r"(twice), [cell] "r"(cell)
                : "cc");
    else
        __asm__(READ_NODE CHOOSE_CHILD
                : [place] "+&r"(place), [threshold] "=&x"(threshold)
                : [nodes] "r"(nodes), [x] "r"(x), [twice] "r"(twice), [cell] "r"(cell)
                : "cc");
    return place;
}
#else
WALKER_INLINE size_t next_place(
    const WalkedNode* nodes, size_t place, const float* x, const uint32_t* row, int has_nan
) {
    const WalkedNode* node = nodes + place;
    float cell = x[row ? node->feature * PANEL_STRIDE + *row : node->feature];
    size_t goes_left = (cell <= node->threshold) | (has_nan & (cell != cell) & (node->leaf == -1));
    return node->right + ((place + 1 - node->right) & -goes_left);
}
#endif

/* `volatile` keeps compilers from copying these arrays to the stack or into vectors. */
WALKER_INLINE void advance_groups(
    const void* volatile* trees, const float* volatile* rows, volatile uint32_t* places,
    ptrdiff_t count, int n_steps, int one_tree, int has_nan
) {
    const WalkedNode* first = trees[0];
    for (ptrdiff_t i = 0; i < count; i += GROUP) {
        size_t at[GROUP];
#pragma GCC unroll 8
        for (int g = 0; g < GROUP; g++) at[g] = places[i + g];
#pragma GCC unroll 1
        for (int step = 0; step < n_steps; step++) {
#pragma GCC unroll 8
            for (int g = 0; g < GROUP; g++)
                at[g] = next_place(
                    one_tree ? first : trees[i + g], at[g], rows[i + g], NULL, has_nan
                );
        }
#pragma GCC unroll 8
        for (int g = 0; g < GROUP; g++) places[i + g] = at[g];
    }
}

/* Take `n_steps` with `count` walkers, and with those that fill their last group. */
static __attribute__((noinline)) void advance(
    const void** trees, const float** rows, uint32_t* places, ptrdiff_t count, int n_steps,
    int one_tree, int has_nan
) {
    __asm__ volatile("" ::: "memory"); /* the steps read the nodes and the rows */
    if (one_tree && has_nan) advance_groups(trees, rows, places, count, n_steps, 1, 1);
    else if (one_tree) advance_groups(trees, rows, places, count, n_steps, 1, 0);
    else advance_groups(trees, rows, places, count, n_steps, 0, 1);
}
