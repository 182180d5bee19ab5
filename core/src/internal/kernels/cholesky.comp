// One workgroup eliminates in shared memory, and takes the roots at the end.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View square; Uints breakdown; float clearly_negative; };

const uint SIDE = 32, EACH = SIDE * SIDE / 256;

shared Real rows[SIDE][SIDE];

void main() {
    uint column = THREAD % SIDE;
    uint first_row = THREAD / SIDE * EACH;
    Real entries[EACH];
    UNROLL(i, EACH) entries[i] = AT(Reals, square, first_row + i, column);
    uint found = 0;
    for (uint step = 0; step < SIDE; step++) {
        UNROLL(i, EACH) if (first_row + i == step) rows[step][column] = entries[i];
        barrier();
        Real pivot = rows[step][step];
        if (found == 0 && !(pivot > 0)) found = pivot < clearly_negative ? 2 : 1;
        Real multiplier = rows[step][column] / pivot;
        UNROLL(i, EACH) if (first_row + i > step) entries[i] = fma(-multiplier, rows[step][first_row + i], entries[i]);
    }
    if (GROUP > 0) return;
    if (THREAD == 0 && breakdown.at[0] == 0) breakdown.at[0] = found;
    UNROLL(i, EACH) {
        uint row = first_row + i;
        if (column >= row) AT(Reals, square, row, column) = found == 0 ? entries[i] / sqrt(rows[row][row]) : Real(column == row);
    }
}
