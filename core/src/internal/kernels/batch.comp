// Each member is padded to SIZE with an identity, equilibrated, and inverted in registers by
// Gauss-Jordan elimination. That gives rcond exactly, and makes a solve a product with no steps.
// An invocation holds one of the SLICES of one row. Rows never move: each remembers its step.

layout(local_size_x = MEMBERS * SIZE * SLICES) in;

layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { dvec2 at[]; };

const uint WIDTH = SIZE / SLICES, CLUSTER = SIZE < SUBGROUP ? SIZE : SUBGROUP;
const uint ROW_BITS = 127;

shared uint column_bits[MEMBERS][SIZE + 1], best_bids[MEMBERS][SIZE + 1];
shared uint maxima[MEMBERS][SIZE * SLICES / CLUSTER];
shared dvec2 offers[MEMBERS][SIZE / IN_VECTOR + 1];
shared Scalar vector[MEMBERS][SIZE + 1], exchanged[MEMBERS][SLICES][SIZE];

uint team, row, slice;
double row_scale = 1;
// The row's first entry of B. It is read along with A, so that nothing waits for it later.
Scalar first_given;

// Orders the shared memory of one member.
void synchronise() {
    if (SIZE * SLICES <= SUBGROUP) controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
    else barrier();
}

double column_scale(uint column) { return scale_for(column_bits[team][column]); }

Scalar own_entry(uint place) { return entry(row, slice * WIDTH + place); }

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

#define MEMBER_NORM(value) from_bits(member_max(magnitude_bits(value)))

// The sum or the largest of a value over the slices of a row.
Scalar over_row(Scalar value, bool sums) {
    if (SLICES == 1) return value;
    synchronise();
    exchanged[team][slice][row] = value;
    synchronise();
    value = exchanged[team][0][row];
    UNROLL(i, SLICES - 1) value = sums ? value + exchanged[team][i + 1][row] : max(value, exchanged[team][i + 1][row]);
    return value;
}

double real_over_row(double value, bool sums) { return PART(over_row(from_real(value), sums), 0); }

void share(uint place, Scalar value) {
    synchronise();
    if (slice == 0) vector[team][place] = value;
    synchronise();
}

Scalar inverse_row[WIDTH];
uint won_at;
Scalar pivot_reciprocal = from_real(1);

// Inverts in place, and says whether this row's pivot was sound. Each step rotates the slice by one
// column, so that the current column is always the first and the loop need not be unrolled. The
// padding needs no steps.
bool invert() {
    won_at = row < order ? SIZE : row;
    [[dont_unroll]] for (uint column = 0; column < order; column++) {
        bool holds_column = slice == column / WIDTH;
        uint bid = holds_column && won_at == SIZE ? (magnitude_bits(inverse_row[0]) & ~ROW_BITS) + ROW_BITS + 1 | ROW_BITS - row : 0;
        Scalar reciprocal = reciprocal_of(inverse_row[0] == Scalar(0) || won_at < SIZE ? from_real(TINY) : inverse_row[0]);
        bid = cluster_max(bid);
        if (SIZE * SLICES > CLUSTER) {
            if (row % CLUSTER == 0 && holds_column) atomicMax(best_bids[team][column], bid);
            if (SLICES > 1 && holds_column) vector[team][row] = inverse_row[0];
        }
        synchronise();
        if (SIZE * SLICES > CLUSTER) bid = best_bids[team][column];
        Scalar leading = SLICES > 1 ? vector[team][row] : inverse_row[0];
        bool wins = row == (EXCHANGES ? ROW_BITS - (bid & ROW_BITS) : column);
        if (wins) {
            won_at = column;
            UNROLL(i, WIDTH / IN_VECTOR) offers[team][slice * WIDTH / IN_VECTOR + i] = VECTOR_OF(inverse_row, IN_VECTOR * i);
            if (holds_column) offers[team][SIZE / IN_VECTOR].FIRST = reciprocal;
        }
        synchronise();

        // The pivot row is left unscaled: pivot_reciprocal is applied to whatever it yields.
        reciprocal = offers[team][SIZE / IN_VECTOR].FIRST;
        if (wins) pivot_reciprocal = reciprocal;
        Scalar multiplier = wins ? Scalar(0) : -times(leading, reciprocal), last;
        UNROLL(i, WIDTH / IN_VECTOR) {
            dvec2 offer = offers[team][slice * WIDTH / IN_VECTOR + i];
            Scalar first = add_times(inverse_row[IN_VECTOR * i], multiplier, offer.FIRST);
            if (i == 0) last = first;
            else inverse_row[IN_VECTOR * i - 1] = first;
#if !IS_COMPLEX
            inverse_row[2 * i] = fma(multiplier, offer.y, inverse_row[2 * i + 1]);
#endif
        }
        inverse_row[WIDTH - 1] = holds_column ? (wins ? from_real(1) : multiplier) : last;
    }
    return (MUST_BE_POSITIVE ? PART(pivot_reciprocal, 0) : size_of(pivot_reciprocal)) * growth_limit >= 1;
}

// A whole row stays in registers for the residuals. Longer ones are read again.
#if SLICES == 1
Scalar kept_row[WIDTH];
#define FOR_TERMS UNROLL(i, WIDTH)
#define COLUMN i
#define SCALED_ENTRY kept_row[i]
#else
#define FOR_TERMS [[dont_unroll]] for (uint base = 0; base < WIDTH; base += 8) UNROLL(i, 8)
#define COLUMN (slice * WIDTH + base + i)
#define SCALED_ENTRY own_entry(base + i) * row_scale * column_scale(COLUMN)
#endif

// The norms of A, of its inverse times that, and of the inverse with its rows in the user's units.
double matrix_norm, condition, sensitivity;

Scalar times_inverse(Scalar value) {
    share(won_at / WIDTH * WIDTH + (won_at - order) % WIDTH, value);
    Scalar sum = Scalar(0);
    UNROLL(i, WIDTH) sum = add_times(sum, inverse_row[i], vector[team][slice * WIDTH + i]);
    return times(over_row(sum, true), pivot_reciprocal);
}

// b - A x to about 79 bits, for an x of 26 bits. The sum starts at an offset that dwarfs its terms,
// so that what each addition loses is known exactly (Dekker's FastTwoSum).
Scalar precise_residual(Scalar b, Scalar x, double offset) {
    share(won_at, x);
    precise Scalar sum = Scalar(offset);
    precise Scalar lost = Scalar(0);
    FOR_TERMS {
        Scalar a = SCALED_ENTRY;
        UNROLL(part, PARTS) {
            Scalar high = Scalar(high_half(PART(a, part))), value = for_part(vector[team][COLUMN], part);
            precise Scalar next = fma(high, value, sum);
            lost = fma(PART(a, part) - high, value, lost + fma(high, value, sum - next));
            sum = next;
        }
    }
    precise Scalar residual = (b - over_row(sum - offset, true)) - over_row(lost, true);
    return residual;
}

// The bits of the normwise and the componentwise backward error, and of |A| |x| + |b| in norms.
uvec3 measure(Scalar b, Scalar x, double b_norm, Scalar given) {
    share(won_at, x);
    Scalar sum = Scalar(0);
    Scalar magnitude = Scalar(0);
    FOR_TERMS {
        Scalar a = SCALED_ENTRY, value = vector[team][COLUMN];
        sum = add_times(sum, a, value);
        UNROLL(part, PARTS) magnitude = fma(Scalar(abs(PART(a, part))), abs(for_part(value, part)), magnitude);
    }
    Scalar residual = b - over_row(sum, true);
    uint of_row = row_error(residual, over_row(magnitude, true) + abs(b), given);
    uint size = magnitude_bits(matrix_norm * MEMBER_NORM(x) + b_norm);
    return uvec3(quotient(member_max(magnitude_bits(residual)), size), member_max(of_row), size);
}

// Solves for one right-hand side, and corrects once. Gives the bits of both backward errors, of
// which the first is 1 if the answer is not good enough, and of the first-order error bound.
uvec3 solve(uint side, bool is_stored) {
    Scalar given = side == 0 ? first_given : rhs_entry(row, side);
    Scalar b = given * row_scale;
    double b_norm = MEMBER_NORM(b);
    Scalar x = times_inverse(b);
    UNROLL(part, PARTS) PART(x, part) = high_half(PART(x, part));
    x += times_inverse(precise_residual(b, x, 4 * condition * b_norm));
    Scalar delivered = x * column_scale(won_at);

    uvec3 errors = measure(b, x, b_norm, given);
    bool is_settled = judge(errors, sensitivity, member_max(magnitude_bits(delivered)));
    delivered = deliver(delivered, won_at, side, is_stored && slice == 0 && won_at < order);
#if IS_SINGLE
    x = delivered * from_bits(column_bits[team][won_at] & 0x7ff00000);
    errors.xy = measure(b, x, b_norm, given).xy;
    is_settled = is_settled && errors.y < SINGLE_LIMIT;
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

    first_given = rhs_entry(row, 0);
#if READS_VECTORS
    uint start = (member * matrices.down + (row * SIZE + slice * WIDTH) * PARTS) / 2;
    UNROLL(i, WIDTH / IN_VECTOR) UNPACK(Vectors(matrices.address).at[start + i], inverse_row, IN_VECTOR * i);
#else
    UNROLL(i, WIDTH) inverse_row[i] = own_entry(i);
#endif
    uint row_bits = 0;
    UNROLL(i, WIDTH) row_bits = max(row_bits, magnitude_bits(inverse_row[i]));
    row_bits = magnitude_bits(real_over_row(from_bits(min(row_bits, ONE + RANGE)), false));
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
        sum += size_of(inverse_row[i]);
#if SLICES == 1
        kept_row[i] = inverse_row[i];
#endif
    }
    matrix_norm = MEMBER_NORM(real_over_row(sum, true));

    bool is_sound = invert() && is_in_range(row_bits) && is_in_range(column_bits[team][row]);
    sum = 0;
    UNROLL(i, WIDTH) sum += size_of(times(inverse_row[i], pivot_reciprocal));
    sum = real_over_row(sum, true) * double(row < order);
    uint condition_bits = member_max(is_sound ? magnitude_bits(sum * matrix_norm) : ONE + RANGE);
    condition = from_bits(condition_bits);
    sensitivity = MEMBER_NORM(sum * column_scale(won_at));

    uvec3 worst = uvec3(is_under(condition_bits, condition_limit) ? 0 : ONE, 0, 0);
    for (uint side = 0; side < width; side++) worst = max(worst, solve(side, is_stored));
    if (is_stored && row == 0 && slice == 0) give_verdict(worst, condition);
}
