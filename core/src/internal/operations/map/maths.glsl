// The functions of an expression, on 16 bytes of either precision. GLSL's own sin, cos, log and exp
// promise only an absolute error, and do not exist for doubles. These reduce the argument and sum a
// Taylor series. None needs a fused multiply-add.
#if DOUBLE
#define FINE(steps) steps // those that f32 can do without
#define Singles vec2
#define Integers ivec2
#define Truths bvec2
#define Word uint64_t
#define Words u64vec2
#define bits_of doubleBitsToUint64
#define from_bits uint64BitsToDouble
const int FRACTION = 52, BIAS = 1023;
// Constants in parts, all but the last short enough that a product with a whole number is exact.
const Real LN_2[] = {0.6931471805592082lf, 7.371002565167799e-13lf};
const Real HALF_PI[] = {1.570796325802803lf, 9.920935184482005e-10lf, 6.123233995736766e-17lf};
// Those of pi / 2 serve below LARGE, unless the remainder is under CLOSE times the count of turns.
const Real LARGE = 6e7, CLOSE = 1e-15, EXP_LIMIT = 760;
#else
#define FINE(steps)
#define Singles vec4
#define Integers ivec4
#define Truths bvec4
#define Word uint
#define Words uvec4
#define bits_of floatBitsToUint
#define from_bits uintBitsToFloat
const int FRACTION = 23, BIAS = 127;
const Real LN_2[] = {0.693145751953125, 1.4286068203094173e-6};
const Real HALF_PI[] = {1.5703125, 4.837512969970703e-4, 7.549789954891882e-8};
const Real LARGE = 6000, CLOSE = 5e-7, EXP_LIMIT = 110;
#endif

#if IS_FAST
#define EXACT
#else
#define EXACT precise
#endif

const Word ONE = Word(1) << FRACTION, INFINITY = Word(2 * BIAS + 1) << FRACTION;
const Word SIGN = INFINITY + ONE, NAN = INFINITY | ONE >> 1;

#define Add(a, b) a + b
#define Subtract(a, b) a - b
#define Multiply(a, b) a * b
Vector Negate(Vector a) { return from_bits(bits_of(a) ^ SIGN); }
Vector Abs(Vector a) { return from_bits(bits_of(a) & ~SIGN); }

// By its bits, because a compiler may assume that no number is NaN.
Truths is_nan(Vector a) { return greaterThan(bits_of(a) & ~SIGN, Words(INFINITY)); }
Vector Min(Vector a, Vector b) { return mix(mix(mix(b, a, lessThan(a, b)), b, is_nan(b)), a, is_nan(a)); }
Vector Max(Vector a, Vector b) { return mix(mix(mix(b, a, greaterThan(a, b)), b, is_nan(b)), a, is_nan(a)); }

Vector power_of_two(Integers exponent) { return from_bits(Words(exponent + BIAS) << FRACTION); }

// x 2^exponent. With two factors, overflow and underflow come from the last product.
Vector scaled(Vector x, Integers exponent) {
    precise Vector value = x * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
    return value;
}

// |x| = fraction 2^exponent, with a fraction from 1 to 2. Zero and infinity get exponents far out of range.
Vector fraction_of(Vector x, out Integers exponent) {
    Words bits = bits_of(x) & ~SIGN;
    // A subnormal number is its bits, as a whole number, times a power of two.
    const Word WHOLE = Word(BIAS + FRACTION) << FRACTION;
    precise Vector whole = from_bits(bits | WHOLE) - from_bits(WHOLE);
    Truths is_subnormal = lessThan(bits, Words(ONE));
    bits = bits_of(mix(from_bits(bits), whole, is_subnormal));
    Integers field = Integers(bits >> FRACTION);
    exponent = field - mix(Integers(BIAS), Integers(2 * BIAS + FRACTION - 1), is_subnormal);
    exponent = mix(mix(exponent, Integers(-8 * BIAS), equal(field, Integers(0))), Integers(8 * BIAS), greaterThan(field, Integers(2 * BIAS)));
    return from_bits(bits & ONE - 1 | Word(BIAS) << FRACTION);
}

// Vulkan's "Precision of Individual Operations" holds a quotient or a root only to a few ulps of f32,
// also for doubles, and to nothing at all for extreme or special operands. So the device gives only a
// guess, in f32 and for moderate operands, and Newton's method does the rest.
Vector reciprocal(Vector x) {
    Vector inverse = Vector(1 / Singles(x));
    FINE(UNROLL(i, 2) inverse = fma(inverse, fma(-x, inverse, Vector(1)), inverse);)
    return inverse;
}

#if IS_FAST
#define Divide(a, b) a / b
#define Sqrt sqrt
#else
// a - b c where they nearly cancel. The products of halves are exact, whether or not fma is fused.
Vector left_over(Vector a, Vector b, Vector c) {
    const Word HIGH = ~Word(0) << FRACTION / 2 + 1;
    Vector b_high = from_bits(bits_of(b) & HIGH), c_high = from_bits(bits_of(c) & HIGH);
    precise Vector b_low = b - b_high, c_low = c - c_high;
    precise Vector left = fma(-b_low, c_low, fma(-b_low, c_high, fma(-b_high, c_low, fma(-b_high, c_high, a))));
    return left;
}

// Whether all are from 2^-32 to 2^32, and so need no scaling.
bool is_moderate(Vector x) { return all(lessThan(bits_of(x) - (Word(BIAS - 32) << FRACTION), Words(Word(64) << FRACTION))); }

Vector moderate_quotient(Vector a, Vector b) {
    precise Vector inverse = reciprocal(b), guess = a * inverse, mended = fma(left_over(a, guess, b), inverse, guess);
    return mended;
}

Vector moderate_root(Vector a) {
    Vector inverse = Vector(inversesqrt(Singles(a)));
    FINE(UNROLL(i, 2) inverse = fma(0.5 * inverse, fma(-a * inverse, inverse, Vector(1)), inverse);)
    precise Vector guess = a * inverse, mended = fma(left_over(a, guess, guess), 0.5 * inverse, guess);
    return mended;
}

Vector Divide(Vector a, Vector b) {
    if (is_moderate(Abs(a)) && is_moderate(Abs(b))) return moderate_quotient(a, b);
    Integers above, below;
    Vector top = fraction_of(a, above), bottom = fraction_of(b, below);
    Vector size = scaled(moderate_quotient(top, bottom), clamp(above - below, 2 - 2 * BIAS, 2 * BIAS));
    // 0 / 0 and infinity / infinity.
    Integers is_undefined = Integers(equal(above, below)) & Integers(equal(abs(above), Integers(8 * BIAS)));
    Vector value = from_bits(bits_of(size) | (bits_of(a) ^ bits_of(b)) & SIGN);
    return mix(value, Vector(from_bits(NAN)), Truths(is_undefined | Integers(is_nan(a)) | Integers(is_nan(b))));
}

Vector Sqrt(Vector a) {
    if (is_moderate(a)) return moderate_root(a);
    Integers exponent;
    Vector square = fraction_of(a, exponent);
    Vector root = moderate_root(mix(square, 2 * square, Truths(exponent & 1)));
    Vector value = from_bits(bits_of(root) + (Words(exponent >> 1) << FRACTION));
    value = mix(value, Vector(from_bits(NAN)), greaterThan(bits_of(a), Words(SIGN)));
    return mix(value, a, Truths(Integers(equal(abs(exponent), Integers(8 * BIAS))) & Integers(notEqual(bits_of(a), Words(SIGN | INFINITY)))));
}
#endif

#if IS_FAST && !DOUBLE
#define Sin sin
#define Cos cos
#define Log log
#define Exp exp
#else
// A step of Horner's rule, for the coefficient 1 / divisor.
#define TERM(sum, x, divisor) sum = fma(sum, x, Vector(1.0lf / divisor));

// exp x = 2^k exp r, where r = x - k ln 2.
Vector Exp(Vector x) {
    Vector bounded = clamp(x, -EXP_LIMIT, EXP_LIMIT), k = roundEven(bounded * Real(1.4426950408889634lf));
    precise Vector r = bounded - k * LN_2[0] - k * LN_2[1];
    Vector sum = Vector(0);
    FINE(TERM(sum, r, 6227020800.lf) TERM(sum, r, 479001600.lf) TERM(sum, r, 39916800.lf))
    FINE(TERM(sum, r, 3628800.lf) TERM(sum, r, 362880.lf) TERM(sum, r, 40320.lf))
    TERM(sum, r, 5040.lf) TERM(sum, r, 720.lf) TERM(sum, r, 120.lf) TERM(sum, r, 24.lf) TERM(sum, r, 6.lf) TERM(sum, r, 2.lf)
    precise Vector value = 1 + fma(r * r, sum, r);
    return mix(scaled(value, Integers(k)), x, is_nan(x));
}

// log x = k ln 2 + log(1 + f), where log(1 + f) = 2 atanh s = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...)
// for s = f / (2 + f), and 1 + f lies within a factor of root 2 of one.
Vector Log(Vector x) {
    Integers exponent;
    Vector fraction = fraction_of(x, exponent);
    Truths is_halved = greaterThan(fraction, Vector(1.4142135623730951lf));
    Vector k = Vector(exponent + Integers(is_halved));
    precise Vector f = mix(fraction, 0.5 * fraction, is_halved) - 1, s = f * reciprocal(2 + f);
    Vector square = s * s, sum = Vector(0);
    FINE(TERM(sum, square, 21.lf) TERM(sum, square, 19.lf) TERM(sum, square, 17.lf))
    FINE(TERM(sum, square, 15.lf) TERM(sum, square, 13.lf) TERM(sum, square, 11.lf))
    TERM(sum, square, 9.lf) TERM(sum, square, 7.lf) TERM(sum, square, 5.lf) TERM(sum, square, 3.lf)
    precise Vector value = k * LN_2[0] + (f - (s * (f - 2 * square * sum) - k * LN_2[1]));
    value = mix(value, Vector(from_bits(NAN)), greaterThan(bits_of(x), Words(INFINITY)));
    value = mix(value, x, equal(bits_of(x), Words(INFINITY)));
    return mix(value, Vector(from_bits(SIGN | INFINITY)), equal(bits_of(x) & ~SIGN, Words(0)));
}

// The bits of 2 / pi, from the one worth 2^63.
const uint64_t TWO_OVER_PI[] = {
    0x0000000000000000ul, 0xa2f9836e4e441529ul, 0xfc2757d1f534ddc0ul, 0xdb6295993c439041ul, 0xfe5163abdebbc561ul,
    0xb7246e3a424dd2e0ul, 0x06492eea09d1921cul,
#if DOUBLE
    0xfe1deb1cb129a73eul, 0xe88235f52ebb4484ul, 0xe99c7026b45f7e41ul, 0x3991d639835339f4ul, 0x9c845f8bbdf9283bul,
    0x1ff897ffde05980ful, 0xef2f118b5a0a6d1ful, 0x6d367ecf27cb09b7ul, 0x4f463f669e5fea2dul, 0x7527bac7ebe5f17bul,
    0x3d0739f78a5292eaul, 0x6bfb5fb11f8d5d08ul, 0x56033046fc7b6babul,
#endif
};
const uint64_t QUARTER_PI = 0xc90fdaa22168c234ul; // times 2^64

// The top 64 bits of a pair that is shifted left by 0 to 63.
uint64_t funnel(uint64_t high, uint64_t low, int shift) { return high << shift | low >> 1 >> 63 - shift; }

uint64_t high_product(uint64_t a, uint64_t b) {
    uint64_t a_low = uint(a), b_low = uint(b), middle = (a >> 32) * b_low + (a_low * b_low >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (a_low * (b >> 32) + uint(middle) >> 32);
}

// x - turns pi / 2 for any x from 1/2 up, by Payne and Hanek's method: x is a whole number times a
// power of two, so only a window of the bits of 2 / pi matters to x 2 / pi modulo 4.
Real exact_remainder(Word x, out int turns) {
    uint64_t whole = x & ONE - 1 | ONE, window[3];
    int first = 62 + int(x >> FRACTION) - BIAS - FRACTION;
    UNROLL(i, 3) window[i] = funnel(TWO_OVER_PI[first / 64 + i], TWO_OVER_PI[first / 64 + i + 1], first % 64);
    uint64_t part = whole * window[1], low = part + high_product(whole, window[2]);
    uint64_t high = whole * window[0] + high_product(whole, window[1]) + uint(low < part);
    turns = int(high + (1ul << 61) >> 62);

    uint64_t negative = uint64_t(int64_t(high << 2) >> 63);
    high = funnel(high, low, 2) ^ negative;
    low = low << 2 ^ negative;
    int zeros = high >> 32 != 0 ? 31 - findMSB(uint(high >> 32)) : 63 - findMSB(uint(high));
    Real size = Real(high_product(funnel(high, low, zeros), QUARTER_PI)) * power_of_two(Integers(-63 - zeros)).x;
    return x >= INFINITY ? from_bits(NAN) : negative != 0 ? -size : size;
}

// sin(x + ahead pi / 2), for x that is not negative.
Vector sine(Vector x, int ahead) {
    Vector k = roundEven(x * Real(0.6366197723675814lf));
    precise Vector near = x - k * HALF_PI[0] - k * HALF_PI[1] - k * HALF_PI[2];
    Vector r = near;
    Integers turns = Integers(k);
    Integers is_hard = Integers(greaterThan(bits_of(x), Words(bits_of(LARGE)))) | Integers(lessThan(abs(r), k * CLOSE));
    if (any(Truths(is_hard))) [[dont_unroll]] for (int lane = 0; lane < WIDE; lane++) {
        if (is_hard[lane] != 0) r[lane] = exact_remainder(bits_of(x[lane]), turns[lane]);
    }
    turns += ahead;

    Vector z = -r * r, odd = Vector(0), even = Vector(0);
    FINE(TERM(odd, z, 355687428096000.lf) TERM(odd, z, 1307674368000.lf) TERM(odd, z, 6227020800.lf) TERM(odd, z, 39916800.lf))
    TERM(odd, z, 362880.lf) TERM(odd, z, 5040.lf) TERM(odd, z, 120.lf) TERM(odd, z, 6.lf)
    FINE(TERM(even, z, 20922789888000.lf) TERM(even, z, 87178291200.lf) TERM(even, z, 479001600.lf))
    TERM(even, z, 3628800.lf) TERM(even, z, 40320.lf) TERM(even, z, 720.lf) TERM(even, z, 24.lf) TERM(even, z, 2.lf)
    precise Vector value = mix(fma(r * z, odd, r), fma(z, even, Vector(1)), Truths(turns & 1));
    return mix(value, Negate(value), Truths(turns & 2));
}

Vector Sin(Vector x) { return from_bits(bits_of(sine(Abs(x), 0)) ^ bits_of(x) & SIGN); }
Vector Cos(Vector x) { return sine(Abs(x), 1); }
#endif
