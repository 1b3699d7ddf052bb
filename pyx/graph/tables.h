/* exp and log by tables of 16 values, which AVX-512 holds in two registers. That makes the series
   short, and needs no division. Narrower vectors cannot look up a table quickly. */
#ifndef BOOTMIX_TABLES_H
#define BOOTMIX_TABLES_H

#include "vector.h"

#if VEC == 8
/* e^x for |x| < 709, as 2^(n / 16) e^r. */
static inline vec exp_by_table(vec x) {
    static const double powers[16] = {
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927,
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    };
    /* Adding 1.5 * 2^48 rounds to sixteenths, and leaves their number in the lowest bits. */
    vec shifted = x * 1.4426950408889634 + 0x1.8p48, n = shifted - 0x1.8p48;
    vec r = _mm512_fnmadd_pd(n, splat(0.6931471805599453), x) - n * 2.3190468138462996e-17;
    vec z = r * r, power = look_up(powers, 16, (uvec)shifted);
    vec series = (1.0 / 720 + r * (1.0 / 5040)) * z + (1.0 / 24 + r * (1.0 / 120));
    series = (series * z + (0.5 + r * (1.0 / 6))) * z + r;
    return _mm512_scalef_pd(power * series + power, n);
}

/* log x for a positive normal x, which is 2^n c (1 + r). The 16 values of c are evenly spaced in
   their bits, and one is 1, so a result near 0 keeps its digits. */
static inline vec log_by_table(vec x) {
    static const double inverses[16] = {
        1.3333333333333333, 1.28, 1.2307692307692308, 1.1851851851851851,
        1.1428571428571428, 1.103448275862069, 1.0666666666666667, 1.032258064516129,
        1.0, 0.9411764705882353, 0.8888888888888888, 0.8421052631578947,
        0.8, 0.7619047619047619, 0.7272727272727273, 0.6956521739130435,
    };
    static const double logs[16] = {
        -0.28768207245178085, -0.2468600779315258, -0.20763936477824455, -0.16989903679539742,
        -0.13353139262452257, -0.09844007281325251, -0.06453852113757116, -0.03174869831458027,
        0.0, 0.060624621816434854, 0.11778303565638351, 0.17185025692665928,
        0.2231435513142097, 0.2719337154836418, 0.3184537311185346, 0.3629054936893685,
    };
    uvec moved = (uvec)x - 0x3fe7800000000000, index = moved >> 48;
    vec n = _mm512_cvtepi64_pd(_mm512_srai_epi64((__m512i)moved, 52));
    vec m = (vec)((uvec)x - (moved & 0xfff0000000000000));
    vec r = _mm512_fmsub_pd(m, look_up(inverses, 16, index), splat(1)), z = r * r;
    vec series = (r * (1.0 / 11) - 1.0 / 10) * z + (r * (1.0 / 9) - 1.0 / 8);
    series = series * z + (r * (1.0 / 7) - 1.0 / 6);
    series = series * z + (r * (1.0 / 5) - 1.0 / 4);
    series = series * z + (r * (1.0 / 3) - 1.0 / 2);
    return (n * 0.6931471805599453 + look_up(logs, 16, index)) + (series * z + r);
}
#else /* They are never called. */
static inline vec exp_by_table(vec x) { return x; }
static inline vec log_by_table(vec x) { return x; }
#endif

#endif
