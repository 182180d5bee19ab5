// What both shaders of a batch need to judge a member. Magnitudes are compared and divided as bits.
#extension GL_KHR_memory_scope_semantics : require

layout(push_constant) uniform Arguments {
    View matrices, rhs;
    Floats verdicts;
    Doubles workspace;
    uint given_order, width;
    float normwise_limit, componentwise_limit, condition_limit, growth_limit;
};

// It counts Scalars. A member that fills its workgroup needs no edges.
#define order (FULL_ORDER != 0 ? uint(FULL_ORDER) : given_order)

const uint ONE = 1023 << 20, RANGE = 300 << 20; // magnitudes in 2^-300 .. 2^300 are safe to scale
const uint SINGLE_LIMIT = ONE - (23 << 20); // two roundoffs of f32, which mere rounding stays under
const double ROUNDOFF = 1.0lf / 9007199254740992.0lf;
const double TINY = 1e-80lf; // in place of a zero pivot, it makes rcond too small to pass

// A Pivoting of small/lu.rs.
const bool EXCHANGES = PIVOTING == 0, MUST_BE_POSITIVE = PIVOTING == 2;

uint member;

double from_bits(uint bits) { return packDouble2x32(uvec2(0, bits)); }
double scale_for(uint bits) { return from_bits(2 * ONE - (bits & 0x7ff00000)); }
bool is_in_range(uint bits) { return bits - (ONE - RANGE) < 2 * RANGE; }
bool is_under(uint bits, float limit) { return bits < magnitude_bits(double(limit)); }

// The bits of a quotient, from those of its terms. It is too large by at most an eighth.
uint quotient(uint part, uint whole) { return part == 0 ? 0 : max(part + ONE, whole) - whole; }

// An entry of the member, which is extended by an identity.
Scalar entry(uint row, uint column) {
    uvec2 at = PARTS * (FULL_ORDER != 0 ? uvec2(row, column) : min(uvec2(row, column), order - 1));
    Scalar stored;
    UNROLL(part, PARTS) {
        Place place = locate(at.x + part, at.y);
        PART(stored, part) = entry_at(place, READ(matrices, member, place.row * PARTS * order + place.column));
    }
    return FULL_ORDER != 0 || row < order && column < order ? stored : from_real(double(row == column));
}

Scalar rhs_entry(uint row, uint side) {
    Scalar given = Scalar(0);
    if (row < order) UNROLL(part, PARTS) PART(given, part) = READ(rhs, member, (row * width + side) * PARTS + part);
    return given;
}

bool is_nonzero(double value) {
    uvec2 words = unpackDouble2x32(value);
    return (words.x | words.y << 1) != 0;
}

// The bits of one row's componentwise backward error, where `size` is |A| |x| + |b|. What the user has
// `given` of b may not have vanished.
uint row_error(Scalar residual, Scalar size, Scalar given) {
    uint worst = 0;
    UNROLL(part, PARTS) {
        uint size_bits = max(magnitude_bits(PART(size, part)), uint(is_nonzero(PART(given, part))));
        worst = max(worst, size_bits == 0 || is_in_range(size_bits) ? quotient(magnitude_bits(PART(residual, part)), size_bits) : ONE);
    }
    return worst;
}

// `errors` are the bits of both backward errors and of |A| |x| + |b| in norms. `sensitivity` is the
// norm of the inverse with its rows in the user's units, and `x_bits` that of x in those units.
// Turns the last into the bits of the first-order error bound, and says whether all is well.
bool judge(inout uvec3 errors, double sensitivity, uint x_bits) {
    uint condition_of_x = quotient(magnitude_bits(sensitivity * from_bits(errors.z)), x_bits);
    errors.z = magnitude_bits(from_bits(condition_of_x) * (from_bits(errors.y) + ROUNDOFF));
    return is_under(errors.x, normwise_limit) && is_under(errors.y, componentwise_limit) && is_under(condition_of_x, condition_limit);
}

// Stores an entry of X if it `is_stored`, and gives it as its type holds it. In place of one that
// overflows or underflows, it gives a value that no row can pass with.
Scalar deliver(Scalar x, uint row, uint side, bool is_stored) {
    UNROLL(part, PARTS) {
        uint index = (row * width + side) * PARTS + part;
#if IS_SINGLE
        double rounded = round_to_single(PART(x, part));
        if (is_stored) AT(Floats, rhs, member, index) = float(rounded);
        bool is_normal = magnitude_bits(rounded) - (ONE - (126 << 20)) < 254 << 20;
        PART(x, part) = is_normal || !is_nonzero(rounded) ? rounded : from_bits(ONE + 3 * RANGE);
#else
        if (is_stored) AT(Doubles, rhs, member, index) = PART(x, part);
#endif
    }
    return x;
}

void give_verdict(uvec3 errors, double condition) {
    UNROLL(i, 3) verdicts.at[4 * member + i] = float(from_bits(errors[i]));
    verdicts.at[4 * member + 3] = 1 / float(condition);
}
