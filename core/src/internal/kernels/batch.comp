// Each member is padded to SIZE with an identity, equilibrated, and inverted in registers by
// Gauss-Jordan elimination. That gives rcond exactly, and makes a solve a product with no steps.
// An invocation holds one of the SLICES of one row. Rows never move: each remembers its step.
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = MEMBERS * SIZE * SLICES) in;
layout(push_constant) uniform Arguments {
    View matrices, rhs;
    Floats verdicts;
    uint order;
    float normwise_limit, componentwise_limit, condition_limit, growth_limit;
};

const uint WIDTH = SIZE / SLICES, CLUSTER = SIZE < SUBGROUP ? SIZE : SUBGROUP;
const uint ROW_BITS = 127;
const uint ONE = 1023 << 20, RANGE = 300 << 20; // magnitudes in 2^-300 .. 2^300 are safe to scale
const double ROUNDOFF = 1.0lf / 9007199254740992.0lf;
const double TINY = 1e-80lf; // in place of a zero pivot, it makes rcond too small to pass

shared uint column_bits[MEMBERS][SIZE + 1], best_bids[MEMBERS][SIZE + 1];
shared uint maxima[MEMBERS][SIZE * SLICES / CLUSTER];
shared dvec2 offers[MEMBERS][SIZE / 2 + 1];
shared double vector[MEMBERS][SIZE + 1], exchanged[MEMBERS][SLICES][SIZE];

uint team, member, row, slice;
double row_scale = 1;

#if IS_SINGLE
#define READ(view, index) widen(AT(Uints, view, member, index))
#else
#define READ(view, index) AT(Doubles, view, member, index)
#endif

// Orders the shared memory of one member.
void synchronise() {
    if (SIZE * SLICES <= SUBGROUP) controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
    else barrier();
}

double from_bits(uint bits) { return packDouble2x32(uvec2(0, bits)); }
double scale_for(uint bits) { return from_bits(2 * ONE - (bits & 0x7ff00000)); }
bool is_in_range(uint bits) { return bits - (ONE - RANGE) < 2 * RANGE; }
double column_scale(uint column) { return scale_for(column_bits[team][column]); }

double entry(uint place) {
    uint column = slice * WIDTH + place;
    double stored = READ(matrices, min(row, order - 1) * order + min(column, order - 1));
    return row < order && column < order ? stored : double(row == column);
}

// The largest of a value over CLUSTER neighbouring rows.
uint cluster_max(uint value) {
    if (CLUSTER == SUBGROUP) return subgroupMax(value);
    [[unroll]] for (uint distance = 1; distance < CLUSTER; distance *= 2) value = max(value, subgroupShuffleXor(value, distance));
    return value;
}

// The largest of a value over the whole member.
uint member_max(uint value) {
    value = cluster_max(value);
    if (SIZE * SLICES == CLUSTER) return value;
    synchronise();
    maxima[team][(slice * SIZE + row) / CLUSTER] = value;
    synchronise();
    UNROLL(i, SIZE * SLICES / CLUSTER) value = max(value, maxima[team][i]);
    return value;
}

double member_norm(double value) { return from_bits(member_max(magnitude_bits(value))); }

// The sum or the largest of a value over the slices of a row.
double over_row(double value, bool sums) {
    if (SLICES == 1) return value;
    synchronise();
    exchanged[team][slice][row] = value;
    synchronise();
    value = exchanged[team][0][row];
    UNROLL(i, SLICES - 1) value = sums ? value + exchanged[team][i + 1][row] : max(value, exchanged[team][i + 1][row]);
    return value;
}

void share(uint place, double value) {
    synchronise();
    if (slice == 0) vector[team][place] = value;
    synchronise();
}

double inverse_row[WIDTH];
uint won_at = SIZE;
double pivot_reciprocal;

// Inverts in place, and says whether this row's pivot was sound. Each step rotates the slice by one
// column, so that the current column is always the first and the loop need not be unrolled.
bool invert() {
    [[dont_unroll]] for (uint column = 0; column < SIZE; column++) {
        bool holds_column = slice == column / WIDTH;
        uint bid = holds_column && won_at == SIZE ? (magnitude_bits(inverse_row[0]) & ~ROW_BITS) + ROW_BITS + 1 | ROW_BITS - row : 0;
        double reciprocal = 1 / (inverse_row[0] == 0 || won_at < SIZE ? TINY : inverse_row[0]);
        bid = cluster_max(bid);
        if (SIZE * SLICES > CLUSTER) {
            if (row % CLUSTER == 0 && holds_column) atomicMax(best_bids[team][column], bid);
            if (SLICES > 1 && holds_column) vector[team][row] = inverse_row[0];
        }
        synchronise();
        if (SIZE * SLICES > CLUSTER) bid = best_bids[team][column];
        double leading = SLICES > 1 ? vector[team][row] : inverse_row[0];
        bool wins = row == ROW_BITS - (bid & ROW_BITS);
        if (wins) {
            won_at = column;
            UNROLL(i, WIDTH / 2) offers[team][slice * WIDTH / 2 + i] = dvec2(inverse_row[2 * i], inverse_row[2 * i + 1]);
            if (holds_column) offers[team][SIZE / 2].x = reciprocal;
        }
        synchronise();

        // The pivot row is left unscaled: pivot_reciprocal is applied to whatever it yields.
        reciprocal = offers[team][SIZE / 2].x;
        if (wins) pivot_reciprocal = reciprocal;
        double multiplier = wins ? 0 : leading * reciprocal, last;
        UNROLL(i, WIDTH / 2) {
            dvec2 offer = offers[team][slice * WIDTH / 2 + i];
            double even = fma(-multiplier, offer.x, inverse_row[2 * i]);
            if (i == 0) last = even;
            else inverse_row[2 * i - 1] = even;
            inverse_row[2 * i] = fma(-multiplier, offer.y, inverse_row[2 * i + 1]);
        }
        inverse_row[WIDTH - 1] = holds_column ? (wins ? 1 : -multiplier) : last;
    }
    return abs(pivot_reciprocal) * growth_limit >= 1;
}

// A whole row stays in registers for the residuals. Longer ones are read again.
#if SLICES == 1
double kept_row[WIDTH];
#define FOR_TERMS UNROLL(i, WIDTH)
#define COLUMN i
#define SCALED_ENTRY kept_row[i]
#else
#define FOR_TERMS [[dont_unroll]] for (uint base = 0; base < WIDTH; base += 8) UNROLL(i, 8)
#define COLUMN (slice * WIDTH + base + i)
#define SCALED_ENTRY entry(base + i) * row_scale * column_scale(COLUMN)
#endif

// The norms of A, of its inverse times that, and of the inverse with its rows in the user's units.
double matrix_norm, condition, sensitivity;

double times_inverse(double value) {
    share(won_at, value);
    double sum = 0;
    UNROLL(i, WIDTH) sum = fma(inverse_row[i], vector[team][slice * WIDTH + i], sum);
    return over_row(sum, true) * pivot_reciprocal;
}

// b - A x to about 79 bits, for an x of 26 bits. The sum starts at an offset that dwarfs its terms,
// so that what each addition loses is known exactly (Dekker's FastTwoSum).
double precise_residual(double b, double x, double offset) {
    share(won_at, x);
    precise double sum = offset;
    precise double lost = 0;
    FOR_TERMS {
        double a = SCALED_ENTRY;
        double value = vector[team][COLUMN];
        precise double next = fma(high_half(a), value, sum);
        lost = fma(a - high_half(a), value, lost + fma(high_half(a), value, sum - next));
        sum = next;
    }
    precise double residual = (b - over_row(sum - offset, true)) - over_row(lost, true);
    return residual;
}

// The bits of a quotient, from those of its terms. It is too large by at most an eighth.
uint quotient(uint part, uint whole) { return part == 0 ? 0 : max(part + ONE, whole) - whole; }

// The bits of the normwise and the componentwise backward error, and of |A| |x| + |b| in norms.
uvec3 measure(double b, double x, double b_norm, bool is_given) {
    share(won_at, x);
    double sum = 0;
    double magnitude = 0;
    FOR_TERMS {
        double a = SCALED_ENTRY;
        sum = fma(a, vector[team][COLUMN], sum);
        magnitude = fma(abs(a), abs(vector[team][COLUMN]), magnitude);
    }
    uint residual = magnitude_bits(b - over_row(sum, true));
    uint row_size = max(magnitude_bits(over_row(magnitude, true) + abs(b)), uint(is_given));
    uint of_row = row_size == 0 || is_in_range(row_size) ? quotient(residual, row_size) : ONE;
    uint size = magnitude_bits(matrix_norm * member_norm(x) + b_norm);
    return uvec3(quotient(member_max(residual), size), member_max(of_row), size);
}

bool is_under(uint bits, float limit) { return bits < magnitude_bits(double(limit)); }

// Solves for one right-hand side, and corrects once. Gives the bits of both backward errors, of
// which the first is 1 if the answer is not good enough, and of the first-order error bound.
uvec3 solve(uint rhs_index, uint width, bool is_stored) {
    double given = row < order ? READ(rhs, row * width + rhs_index) : 0;
    uvec2 words = unpackDouble2x32(given);
    bool is_given = (words.x | words.y << 1) != 0;
    double b = given * row_scale;
    double b_norm = member_norm(b);
    double x = high_half(times_inverse(b));
    x += times_inverse(precise_residual(b, x, 4 * condition * b_norm));
    double delivered = x * column_scale(won_at);

    uvec3 errors = measure(b, x, b_norm, is_given);
    uint of_x = quotient(magnitude_bits(sensitivity * from_bits(errors.z)), member_max(magnitude_bits(delivered)));
    errors.z = magnitude_bits(from_bits(of_x) * (from_bits(errors.y) + ROUNDOFF));
    bool is_settled = is_under(errors.x, normwise_limit) && is_under(errors.y, componentwise_limit) && is_under(of_x, condition_limit);
    is_stored = is_stored && slice == 0 && won_at < order;
#if IS_SINGLE
    float narrow = float(delivered);
    if (is_stored) AT(Floats, rhs, member, won_at * width + rhs_index) = narrow;
    x = widen(floatBitsToUint(narrow)) * from_bits(column_bits[team][won_at] & 0x7ff00000);
    errors.xy = measure(b, x, b_norm, is_given).xy;
    // Only overflow or underflow takes it past two roundoffs of f32.
    is_settled = is_settled && errors.y < ONE - (23 << 20);
#else
    if (is_stored) AT(Doubles, rhs, member, won_at * width + rhs_index) = delivered;
#endif
    return uvec3(is_settled ? errors.x : ONE, errors.yz);
}

void main() {
    team = THREAD / (SIZE * SLICES);
    slice = THREAD / SIZE % SLICES;
    row = THREAD % SIZE;
    bool is_stored = GROUP * MEMBERS + team < matrices.height;
    member = min(GROUP * MEMBERS + team, matrices.height - 1);
    column_bits[team][row] = best_bids[team][row] = 0;

    uint row_bits = 0;
    UNROLL(i, WIDTH) inverse_row[i] = entry(i);
    UNROLL(i, WIDTH) row_bits = max(row_bits, magnitude_bits(inverse_row[i]));
    row_bits = magnitude_bits(over_row(from_bits(min(row_bits, ONE + RANGE)), false));
    row_scale = scale_for(row_bits);
    synchronise();
    // Each cluster finds a column's largest entry, and its lanes take turns to keep one.
    uint kept_bits[(WIDTH + CLUSTER - 1) / CLUSTER];
    UNROLL(i, WIDTH) inverse_row[i] *= row_scale;
    UNROLL(i, WIDTH) {
        uint bits = cluster_max(magnitude_bits(inverse_row[i]));
        kept_bits[i / CLUSTER] = i % CLUSTER == 0 || i % CLUSTER == row % CLUSTER ? bits : kept_bits[i / CLUSTER];
    }
    UNROLL(i, (WIDTH + CLUSTER - 1) / CLUSTER) if (row % CLUSTER < WIDTH)
        atomicMax(column_bits[team][slice * WIDTH + i * CLUSTER + row % CLUSTER], kept_bits[i]);
    synchronise();
    double sum = 0;
    UNROLL(i, WIDTH) {
        inverse_row[i] *= column_scale(slice * WIDTH + i);
        sum += abs(inverse_row[i]);
#if SLICES == 1
        kept_row[i] = inverse_row[i];
#endif
    }
    matrix_norm = member_norm(over_row(sum, true));

    bool is_sound = invert() && is_in_range(row_bits) && is_in_range(column_bits[team][row]);
    sum = 0;
    UNROLL(i, WIDTH) sum += abs(inverse_row[i]);
    sum = over_row(sum, true) * (row < order ? pivot_reciprocal : 0);
    uint condition_bits = member_max(is_sound ? magnitude_bits(sum * matrix_norm) : ONE + RANGE);
    condition = from_bits(condition_bits);
    sensitivity = member_norm(sum * column_scale(won_at));

    uint width = rhs.width / order;
    uvec3 worst = uvec3(is_under(condition_bits, condition_limit) ? 0 : ONE, 0, 0);
    for (uint rhs_index = 0; rhs_index < width; rhs_index++) worst = max(worst, solve(rhs_index, width, is_stored));

    if (is_stored && row == 0 && slice == 0) {
        UNROLL(i, 3) verdicts.at[4 * member + i] = float(from_bits(worst[i]));
        verdicts.at[4 * member + 3] = min(1 / float(condition), 1);
    }
}
