// A Scalar of scalar.rs: a Real, or two if IS_COMPLEX. A Vector holds IN_VECTOR of them.
const uint PARTS = 1 + IS_COMPLEX, IN_VECTOR = WIDE / PARTS;

#if IS_COMPLEX
#if DOUBLE
#define Scalar dvec2
#define VECTOR_OF(array, at) array[at]
#define UNPACK(vector, array, at) array[at] = vector
#else
#define Scalar vec2
#define VECTOR_OF(array, at) vec4(array[at], array[at + 1])
#define UNPACK(vector, array, at) { vec4 v = vector; array[at] = v.xy; array[at + 1] = v.zw; }
#endif
#define FIRST xy
#define PART(scalar, part) (scalar)[part]
layout(buffer_reference, buffer_reference_align = 32 / WIDE) buffer Scalars { Scalar at[]; };

Scalar from_real(Real value) { return Scalar(value, 0); }
Scalar add_times(Scalar sum, Scalar a, Scalar b) { return fma(a.xx, b, fma(a.yy, Scalar(-b.y, b.x), sum)); }
Scalar times(Scalar a, Scalar b) { return fma(a.xx, b, a.yy * Scalar(-b.y, b.x)); }
Scalar conjugate(Scalar a) { return Scalar(a.x, -a.y); }
Real size_of(Scalar a) { return abs(a.x) + abs(a.y); }
uint magnitude_bits(Scalar a) { return max(magnitude_bits(a.x), magnitude_bits(a.y)); }

// What one part of a factor multiplies in a product with b: b itself, or i b.
Scalar for_part(Scalar b, uint part) { return part == 0 ? b : Scalar(-b.y, b.x); }

// These two scale first, so that no square underflows.
Scalar reciprocal_of(Scalar a) {
    Real scale = 1 / size_of(a);
    a *= scale;
    return conjugate(a) * (scale / dot(a, a));
}
Scalar phase_of(Scalar a) { return normalize(conjugate(a) / size_of(a)); }
#else
#define Scalar Real
#define Scalars Reals
#define VECTOR_OF VECTOR_AT
#define UNPACK SPREAD
#define FIRST x
#define PART(scalar, part) (scalar)

Scalar from_real(Real value) { return value; }
Scalar add_times(Scalar sum, Scalar a, Scalar b) { return fma(a, b, sum); }
Scalar times(Scalar a, Scalar b) { return a * b; }
Scalar conjugate(Scalar a) { return a; }
Real size_of(Scalar a) { return abs(a); }
Scalar for_part(Scalar b, uint part) { return b; }
Scalar reciprocal_of(Scalar a) { return 1 / a; }
#endif
