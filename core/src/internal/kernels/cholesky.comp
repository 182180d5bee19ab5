// One workgroup eliminates in shared memory, and takes the roots at the end.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View square; Uints breakdown; float clearly_negative; };

const uint SIDE = 32 / PARTS, EACH = SIDE * SIDE / 256;

shared Scalar rows[SIDE][SIDE];

#define ENTRY(row) FAR(Scalars, square.address, column * PARTS, row, square.down)

void main() {
    uint column = THREAD % SIDE;
    uint first_row = THREAD / SIDE * EACH;
    Scalar entries[EACH];
    UNROLL(i, EACH) entries[i] = ENTRY(first_row + i);
    uint found = 0;
    for (uint step = 0; step < SIDE; step++) {
        UNROLL(i, EACH) if (first_row + i == step) rows[step][column] = entries[i];
        barrier();
        Real pivot = PART(rows[step][step], 0);
        if (found == 0 && !(pivot > 0)) found = pivot < clearly_negative ? 2 : 1;
        Scalar multiplier = rows[step][column] / pivot;
        UNROLL(i, EACH) if (first_row + i > step) entries[i] = add_times(entries[i], -multiplier, conjugate(rows[step][first_row + i]));
    }
    if (GROUP > 0) return;
    if (THREAD == 0 && breakdown.at[0] == 0) breakdown.at[0] = found;
    UNROLL(i, EACH) {
        uint row = first_row + i, step = min(row, column);
        Real pivot = PART(rows[step][step], 0);
        Scalar entry = row < column ? entries[i] : row > column ? conjugate(rows[column][row]) : from_real(pivot);
        ENTRY(row) = found == 0 ? entry / sqrt(pivot) : from_real(Real(column == row));
    }
}
