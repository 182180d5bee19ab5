// A workgroup equilibrates one member, inverts it by blocked Gauss-Jordan elimination, and refines
// each answer. The scaled matrix and its inverse lie in the workspace column by column, and an
// invocation touches only its own ROWS rows there. Rows never move: each remembers its step.
layout(local_size_x = SIZE) in;

// A strip of columns is eliminated in registers, and the others then pass through in chunks.
const uint PITCH = SIZE * ROWS, CHUNK = (ROWS <= 2 ? 8 : 4) / PARTS;
const uint ROW_BITS = 2047, NEVER = ~0u;

shared uint column_bits[PITCH], maxima[2][SIZE / SUBGROUP];
shared Scalar vector[PITCH], pivot_row[STRIP];
shared dvec2 pivot_rows[2][CHUNK][STRIP / IN_VECTOR];

Scalars scaled, inverted;
uint columns, turn = 0;
uint won_at[ROWS];
double row_scales[ROWS];
Scalar chunk[ROWS][CHUNK];
bool is_sound = true;

#define ROW(r) (THREAD + (r) * SIZE)
#define FOR_CHUNKS [[dont_unroll]] for (uint base = 0; base < columns; base += CHUNK)
#define FOR_ENTRIES UNROLL(r, ROWS) UNROLL(c, CHUNK)
#define LOAD(matrix) FOR_ENTRIES chunk[r][c] = matrix.at[(base + c) * PITCH + ROW(r)]
#define STORE(matrix) FOR_ENTRIES matrix.at[(base + c) * PITCH + ROW(r)] = chunk[r][c]

uint member_max(uint value) {
    turn ^= 1;
    maxima[turn][gl_SubgroupID] = subgroupMax(value);
    barrier();
    UNROLL(subgroup, SIZE / SUBGROUP) value = max(value, maxima[turn][subgroup]);
    return value;
}

// The bits of a vector's norm.
uint norm_bits(Scalar values[ROWS]) {
    uint bits = 0;
    UNROLL(r, ROWS) bits = max(bits, magnitude_bits(values[r]));
    return member_max(bits);
}

double column_scale(uint column) { return scale_for(column_bits[column]); }

// Fills both matrices, with the rows scaled and then the columns. Gives their norm.
double equilibrate() {
    uint row_bits[ROWS];
    UNROLL(r, ROWS) {
        row_bits[r] = ROW(r) < columns ? 0 : ONE;
        column_bits[ROW(r)] = row_bits[r];
    }
    FOR_CHUNKS {
        FOR_ENTRIES chunk[r][c] = entry(ROW(r), base + c);
        FOR_ENTRIES row_bits[r] = max(row_bits[r], magnitude_bits(chunk[r][c]));
        STORE(scaled);
    }
    UNROLL(r, ROWS) row_scales[r] = scale_for(min(row_bits[r], ONE + RANGE));
    barrier();
    FOR_CHUNKS {
        LOAD(scaled);
        UNROLL(c, CHUNK) {
            uint bits = 0;
            UNROLL(r, ROWS) bits = max(bits, magnitude_bits(chunk[r][c] * row_scales[r]));
            bits = subgroupMax(bits);
            if (gl_SubgroupInvocationID == 0) atomicMax(column_bits[base + c], bits);
        }
    }
    barrier();
    Scalar sums[ROWS];
    UNROLL(r, ROWS) {
        sums[r] = Scalar(0);
        is_sound = is_sound && is_in_range(row_bits[r]) && is_in_range(column_bits[ROW(r)]);
    }
    FOR_CHUNKS {
        LOAD(scaled);
        FOR_ENTRIES chunk[r][c] = chunk[r][c] * row_scales[r] * column_scale(base + c);
        FOR_ENTRIES sums[r] += size_of(chunk[r][c]);
        STORE(scaled);
        STORE(inverted);
    }
    return from_bits(norm_bits(sums));
}

// A pivot's row is left unscaled: the reciprocal is applied to whatever it yields.
Scalar strip[ROWS][STRIP], reciprocals[ROWS];

// One step. It rotates the strip, so that the current column is always the first.
void eliminate(uint column) {
    uint bid = 0;
    UNROLL(r, ROWS) if (won_at[r] == NEVER)
        bid = max(bid, (magnitude_bits(strip[r][0]) & ~ROW_BITS) + ROW_BITS + 1 | ROW_BITS - ROW(r));
    bid = member_max(bid);
    uint winner = EXCHANGES ? ROW_BITS - (bid & ROW_BITS) : column;
    if (winner % SIZE == THREAD) UNROLL(k, STRIP) {
        Scalar value = strip[0][k];
        UNROLL(r, ROWS) value = ROW(r) == winner ? strip[r][k] : value;
        pivot_row[k] = value;
    }
    barrier();
    Scalar reciprocal = reciprocal_of(pivot_row[0] == Scalar(0) ? from_real(TINY) : pivot_row[0]);
    is_sound = is_sound && (!MUST_BE_POSITIVE || PART(reciprocal, 0) > 0);
    Scalar multipliers[ROWS];
    UNROLL(r, ROWS) {
        multipliers[r] = ROW(r) == winner ? Scalar(0) : -times(strip[r][0], reciprocal);
        reciprocals[r] = ROW(r) == winner ? reciprocal : reciprocals[r];
        won_at[r] = ROW(r) == winner ? column : won_at[r];
    }
    UNROLL(k, STRIP - 1) UNROLL(r, ROWS) strip[r][k] = add_times(strip[r][k + 1], multipliers[r], pivot_row[k + 1]);
    UNROLL(r, ROWS) strip[r][STRIP - 1] = ROW(r) == winner ? from_real(1) : multipliers[r];
}

// Applies the strip from column `first` to the chunk from `base`: the pivots' rows are taken out,
// and the strip times those is added.
void update(uint first, uint base) {
    uint side = base / CHUNK % 2;
    UNROLL(r, ROWS) if (won_at[r] - first < STRIP) UNROLL(c, CHUNK) {
        UNROLL(part, PARTS) pivot_rows[side][c][(won_at[r] - first) / IN_VECTOR][won_at[r] % IN_VECTOR + part] = PART(chunk[r][c], part);
        chunk[r][c] = Scalar(0);
    }
    barrier();
    UNROLL(k, STRIP / IN_VECTOR) UNROLL(c, CHUNK) {
        dvec2 pair = pivot_rows[side][c][k];
#if IS_COMPLEX
        UNROLL(r, ROWS) chunk[r][c] = add_times(chunk[r][c], strip[r][k], pair);
#else
        UNROLL(r, ROWS) chunk[r][c] = fma(strip[r][2 * k], pair.x, fma(strip[r][2 * k + 1], pair.y, chunk[r][c]));
#endif
    }
    STORE(inverted);
}

void invert() {
    UNROLL(r, ROWS) won_at[r] = ROW(r) < columns ? NEVER : ROW(r);
    UNROLL(r, ROWS) reciprocals[r] = Scalar(0);
    [[dont_unroll]] for (uint first = 0; first < columns; first += STRIP) {
        UNROLL(r, ROWS) UNROLL(k, STRIP) strip[r][k] = inverted.at[(first + k) * PITCH + ROW(r)];
        [[dont_unroll]] for (uint k = 0; k < STRIP; k++) eliminate(first + k);
        Scalar next[ROWS][CHUNK];
        FOR_ENTRIES next[r][c] = inverted.at[c * PITCH + ROW(r)];
        FOR_CHUNKS {
            chunk = next;
            FOR_ENTRIES next[r][c] = inverted.at[min(base + CHUNK + c, columns - 1) * PITCH + ROW(r)];
            if (base - first >= STRIP) update(first, base);
        }
        UNROLL(r, ROWS) UNROLL(k, STRIP) inverted.at[(first + k) * PITCH + ROW(r)] = strip[r][k];
    }
}

// Each row holds its own entry of b and of the residual, and the entry of x for the step that it won.
Scalar b[ROWS], x[ROWS], residuals[ROWS], magnitudes[ROWS];

void share(Scalar values[ROWS]) {
    barrier();
    UNROLL(r, ROWS) vector[won_at[r]] = values[r];
    barrier();
}

void correct() {
    share(residuals);
    Scalar sums[ROWS];
    UNROLL(r, ROWS) sums[r] = Scalar(0);
    FOR_CHUNKS {
        LOAD(inverted);
        FOR_ENTRIES sums[r] = add_times(sums[r], chunk[r][c], vector[base + c]);
    }
    UNROLL(r, ROWS) x[r] = add_times(x[r], sums[r], reciprocals[r]);
}

void find_residuals() {
    share(x);
    Total totals[ROWS][PARTS];
    UNROLL(r, ROWS) UNROLL(part, PARTS) totals[r][part] = Total(0, 0, 0);
    FOR_CHUNKS {
        LOAD(scaled);
        FOR_ENTRIES UNROLL(of_a, PARTS) UNROLL(part, PARTS)
            totals[r][part] = add_product(totals[r][part], PART(chunk[r][c], of_a), PART(for_part(vector[base + c], of_a), part));
    }
    UNROLL(r, ROWS) UNROLL(part, PARTS) {
        precise double residual = (PART(b[r], part) - totals[r][part].sum) - totals[r][part].lost;
        PART(residuals[r], part) = residual;
        PART(magnitudes[r], part) = totals[r][part].magnitude;
    }
}

void refine(uint corrections) {
    residuals = b;
    UNROLL(r, ROWS) x[r] = Scalar(0);
    [[dont_unroll]] for (uint step = 0; step <= corrections; step++) {
        correct();
        find_residuals();
    }
}

double matrix_norm, sensitivity;

// The bits of the condition number. It counts only if the inverse solves a random probe to three digits.
uint find_condition() {
    UNROLL(r, ROWS) b[r] = from_real(ROW(r) < order ? double(int((ROW(r) + 1) * (ROW(r) + 1) * 2654435761u)) / 2147483648.0lf : 0);
    refine(0);
    uint misfit = norm_bits(residuals);
    Scalar sums[ROWS];
    UNROLL(r, ROWS) sums[r] = Scalar(0);
    FOR_CHUNKS {
        LOAD(inverted);
        FOR_ENTRIES sums[r] += ROW(r) < order ? size_of(times(chunk[r][c], reciprocals[r])) : 0;
    }
    uint bits = magnitude_bits(matrix_norm * from_bits(norm_bits(sums)));
    UNROLL(r, ROWS) sums[r] *= column_scale(won_at[r]);
    sensitivity = from_bits(norm_bits(sums));
    return member_max(is_sound && is_under(misfit, 1e-3) ? bits : ONE + RANGE);
}

// The bits of the normwise and the componentwise backward error, and of |A| |x| + |b| in norms.
uvec3 measure(Scalar given[ROWS]) {
    uint componentwise = 0;
    UNROLL(r, ROWS) componentwise = max(componentwise, row_error(residuals[r], magnitudes[r] + abs(b[r]), given[r]));
    uint size = magnitude_bits(matrix_norm * from_bits(norm_bits(x)) + from_bits(norm_bits(b)));
    return uvec3(quotient(norm_bits(residuals), size), member_max(componentwise), size);
}

// Solves for one right-hand side. Gives the bits of both backward errors, of which the first is 1
// if the answer is not good enough, and of the first-order error bound.
uvec3 solve(uint side) {
    Scalar given[ROWS];
    UNROLL(r, ROWS) given[r] = rhs_entry(ROW(r), side);
    UNROLL(r, ROWS) b[r] = given[r] * row_scales[r];
    refine(CORRECTIONS);
    uvec3 errors = measure(given);
    UNROLL(r, ROWS) x[r] *= column_scale(won_at[r]);
    bool is_settled = judge(errors, sensitivity, norm_bits(x));
    UNROLL(r, ROWS) x[r] = deliver(x[r], won_at[r], side, won_at[r] < order);
#if IS_SINGLE
    UNROLL(r, ROWS) x[r] *= from_bits(column_bits[won_at[r]] & 0x7ff00000);
    find_residuals();
    errors.xy = measure(given).xy;
    is_settled = is_settled && errors.y < SINGLE_LIMIT;
#endif
    return uvec3(is_settled ? errors.x : ONE, errors.yz);
}

void main() {
    member = GROUP;
    if (member >= matrices.height) return;
    columns = (order + STRIP - 1) / STRIP * STRIP;
    uint bytes = columns * PITCH * PARTS * 8;
    scaled = Scalars(uint64_t(workspace) + uint64_t(member) * 2 * bytes);
    inverted = Scalars(uint64_t(scaled) + bytes);

    matrix_norm = equilibrate();
    invert();
    uint condition_bits = find_condition();
    uvec3 worst = uvec3(is_under(condition_bits, condition_limit) ? 0 : ONE, 0, 0);
    [[dont_unroll]] for (uint side = 0; side < width && worst.x < ONE; side++) worst = max(worst, solve(side));
    if (THREAD == 0) give_verdict(worst, from_bits(condition_bits));
}
