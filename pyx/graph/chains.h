/* Runs a chain of row-by-row operations on a strip of rows that stays in registers throughout.

   Each link of a chain combines the strip with operands in memory, so a value is stored only if
   something other than the next link needs it. _graph/chains.py writes the chains. */
#ifndef BOOTMIX_CHAINS_H
#define BOOTMIX_CHAINS_H

#include <stddef.h>

#include "lanes.h"

enum Link {
    LINK_END, LINK_LOAD, LINK_STORE, LINK_ADD, LINK_SUBTRACT, LINK_MULTIPLY, LINK_DIVIDE,
    LINK_QUOTIENT, LINK_MINIMUM, LINK_MAXIMUM, LINK_LESS, LINK_LESS_EQUAL, LINK_EQUAL,
    LINK_NOT_EQUAL, LINK_MULTIPLY_ADD, LINK_MULTIPLY_SUBTRACT, LINK_SUBTRACT_PRODUCT, LINK_WHERE,
    LINK_SQUARE, LINK_NEGATIVE, LINK_ABSOLUTE, LINK_SQRT, LINK_FLOOR, LINK_RINT, LINK_SINGLE,
    LINK_SUM, LINK_SUM_SQUARES, LINK_SUM_PRODUCTS, LINK_DOT,
};

/* The code is 4 times a Link, plus 1 if `a` is a number, plus 2 if the strip is the second input
   or, for WHERE, if `b` is a number. The operands are those of an Instruction. A sum goes to the
   number `b`, by way of the vector `c`. */
typedef struct {
    int64_t code, a, b, c;
} ChainLink;

enum { FIRST_STRIP = 1, LAST_STRIP = 2, FIRST_TILE = 4 };
enum { LONGEST_STRIP = VEC == 8 ? 16 : 8 }; /* in vectors, which is half of the registers */

/* Read from 8 - n, it keeps the first n lanes. */
static const int64_t ENDS[16] = {-1, -1, -1, -1, -1, -1, -1, -1};

#define ADDRESS(operand) (spaces[link->operand & 7] + (link->operand & ~7))
#define ROWS(operand) ((vec *)(ADDRESS(operand) + offset))
#define NUMBER(operand) splat(*(const double *)ADDRESS(operand))
#define EACH_VECTOR _Pragma("GCC unroll 16") for (int u = 0; u < count; u++)
#define CASE(name, form) case 4 * LINK_##name + (form):

/* In a formula, `s` is a vector of the strip, and `a` and `b` are those of the operands. */
#define APPLY(formula, declare_a, declare_b) \
    EACH_VECTOR { \
        __attribute__((unused)) vec s = strip[u], a = declare_a, b = declare_b; \
        strip[u] = formula; \
    } \
    break;
#define UNARY(name, formula) CASE(name, 0) { APPLY(formula, s, s) }
#define BINARY(name, form, formula) \
    CASE(name, form) { const vec *rows = ROWS(a); APPLY(formula, rows[u], s) } \
    CASE(name, form + 1) { const vec number = NUMBER(a); APPLY(formula, number, s) }
#define EITHER_WAY(name, function) BINARY(name, 0, function(s, a)) BINARY(name, 2, function(a, s))
#define TERNARY(name, form, formula, prepare, second) \
    CASE(name, form) { prepare; const vec *rows = ROWS(a); APPLY(formula, rows[u], second) } \
    CASE(name, form + 1) { prepare; const vec number = NUMBER(a); APPLY(formula, number, second) }
#define WITH_ROWS(name, formula) TERNARY(name, 0, formula, const vec *other = ROWS(b), other[u])

/* All sums add in one order, so a sum's bits do not depend on the chain that it is in. */
#define ADD_UP(term, declare_a) \
    EACH_VECTOR { \
        __attribute__((unused)) vec s = strip[u], a = declare_a, own = term; \
        if (u == count - 1) own = (vec)((uvec)own & *(const uvec *)(ENDS + 8 - n_last)); \
        if (u >= 4) own += sums[u % 4]; \
        sums[u % 4] = own; \
    } \
    if (count > 3) sums[2] += sums[3]; \
    if (count > 1) sums[0] += sums[1]; \
    if (count > 2) sums[0] += sums[2];
#define SUMMED(name, form, work) \
    CASE(name, form) { \
        __attribute__((unused)) const vec *rows = ROWS(a); \
        vec sums[4] = {{0}}; \
        work keep_sum(sums[0], (double *)ADDRESS(b), (vec *)ADDRESS(c), place); \
        break; \
    }
/* A row of no weight counts for nothing, which matters only if the plain sum is NaN. The empty
   statement keeps the compiler from holding all the rows in registers for that case. */
#define WEIGHTED(weight, value) \
    ADD_UP(s * a, rows[u]) \
    if (__builtin_expect(any_lane(is_not_equal(sums[0], sums[0])), 0)) { \
        __asm__("" : "+r"(rows)); \
        ADD_UP(only(is_not_equal(weight, splat(0)), value) * weight, rows[u]) \
    }

static inline vec difference(vec x, vec y) { return x - y; }
static inline vec ratio(vec x, vec y) { return x / y; }
static inline vec quick_ratio(vec x, vec y) { return quotient(x, y, reciprocal(y)); }
static inline vec minimum(vec x, vec y) { return blend(is_not_equal(x, x), x, vmin(x, y)); }
static inline vec maximum(vec x, vec y) { return blend(is_not_equal(x, x), x, vmax(x, y)); }
static inline vec less(vec x, vec y) { return truth(is_less(x, y)); }
static inline vec less_equal(vec x, vec y) { return truth(is_less_equal(x, y)); }
static inline vec choose(vec c, vec x, vec y) { return blend(is_not_equal(c, splat(0)), x, y); }

static inline void keep_sum(vec sum, double *number, vec *so_far, int place) {
    if (!(place & FIRST_STRIP)) sum += *so_far;
    if (place & LAST_STRIP)
        *number = (place & FIRST_TILE ? 0 : *number) + total(sum);
    else
        *so_far = sum;
}

/* On strips of `count` vectors, from `offset` bytes into the tile, until fewer than that remain of
   its last n rows. Returns the offset that it reached. */
static inline __attribute__((always_inline)) size_t run_strips(
    const ChainLink *chain, const size_t *spaces, size_t offset, long n, int place, int count
) {
    vec strip[LONGEST_STRIP];
    EACH_VECTOR strip[u] = splat(0);
next_strip:
    n -= count * VEC;
    place |= n <= 0 ? LAST_STRIP : 0;
    long n_last = n < 0 ? n + VEC : VEC; /* the rows in the last vector */
    for (const ChainLink *link = chain;; link++) switch (link->code) {
        CASE(END, 0) {
            offset += count * sizeof(vec), place &= ~FIRST_STRIP;
            if (count == LONGEST_STRIP && n > (count - 1) * VEC) goto next_strip;
            return offset;
        }
        CASE(STORE, 0) {
            vec *rows = ROWS(a);
            EACH_VECTOR rows[u] = strip[u];
            break;
        }
        BINARY(LOAD, 0, a)
        BINARY(ADD, 0, s + a)
        BINARY(MULTIPLY, 0, s * a)
        BINARY(EQUAL, 0, truth(is_equal(s, a)))
        BINARY(NOT_EQUAL, 0, truth(is_not_equal(s, a)))
        EITHER_WAY(SUBTRACT, difference)
        EITHER_WAY(DIVIDE, ratio)
        EITHER_WAY(QUOTIENT, quick_ratio)
        EITHER_WAY(MINIMUM, minimum)
        EITHER_WAY(MAXIMUM, maximum)
        EITHER_WAY(LESS, less)
        EITHER_WAY(LESS_EQUAL, less_equal)
        WITH_ROWS(MULTIPLY_ADD, rounded_product(a, b) + s)
        WITH_ROWS(MULTIPLY_SUBTRACT, rounded_product(a, b) - s)
        WITH_ROWS(SUBTRACT_PRODUCT, s - rounded_product(a, b))
        WITH_ROWS(WHERE, choose(s, a, b))
        TERNARY(WHERE, 2, choose(s, a, b), const vec other = NUMBER(b), other)
        UNARY(SQUARE, s * s)
        UNARY(NEGATIVE, -s)
        UNARY(ABSOLUTE, vabs(s))
        UNARY(SQRT, vsqrt(s))
        UNARY(FLOOR, vfloor(s))
        UNARY(RINT, vrint(s))
        UNARY(SINGLE, to_single(s))
        SUMMED(SUM, 0, ADD_UP(s, s))
        SUMMED(SUM_SQUARES, 0, ADD_UP(rounded_product(s, s), s))
        SUMMED(SUM_PRODUCTS, 0, ADD_UP(rounded_product(s, a), rows[u]))
        SUMMED(DOT, 0, WEIGHTED(s, a))
        SUMMED(DOT, 2, WEIGHTED(a, s))
        default: __builtin_unreachable();
    }
}

/* Each length of strip is compiled by itself, so that its vectors can be registers. */
#define STRIPS_OF(count) \
    static __attribute__((noinline)) size_t strips_of_##count( \
        const ChainLink *chain, const size_t *spaces, size_t offset, long n, int place \
    ) { return run_strips(chain, spaces, offset, n, place, count); }
STRIPS_OF(1) STRIPS_OF(2) STRIPS_OF(3) STRIPS_OF(4)
STRIPS_OF(5) STRIPS_OF(6) STRIPS_OF(7) STRIPS_OF(8)
#if VEC == 8
STRIPS_OF(16)
#else
#define strips_of_16 strips_of_8
#endif

/* On the n rows of a tile. If there are none, it still runs once, which sets its sums to 0. */
static inline void run_chain(const ChainLink *chain, const size_t *spaces, long n, int is_first) {
    static __typeof__(&strips_of_1) const shorter[] = {
        strips_of_1, strips_of_1, strips_of_2, strips_of_3, strips_of_4, strips_of_5, strips_of_6,
        strips_of_7, strips_of_8,
    };
    int place = FIRST_STRIP | (is_first ? FIRST_TILE : 0);
    size_t offset = 0;
    for (long left = n; left > 0 || !offset; left = n - offset / sizeof(double)) {
        size_t count = (size_t)(left + VEC - 1) / VEC;
        __typeof__(&strips_of_1) run = count >= 16 ? strips_of_16 : shorter[count < 8 ? count : 8];
        offset = run(chain, spaces, offset, left, place);
        place &= ~FIRST_STRIP;
    }
}

#endif
