// A workgroup takes 1024 entries of one row.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View rows; Uints found; float limit; };

void main() {
    uint groups_in_row = (rows.width + 1023) / 1024;
    uint row = GROUP / groups_in_row, first = GROUP % groups_in_row * 1024 + gl_LocalInvocationIndex;
    if (row >= rows.height) return;
    uint largest = 0;
    UNROLL(i, 4) {
        uint column = min(first + i * 256, rows.width - 1);
        largest = max(largest, magnitude_bits(AT(Reals, rows, row, column)) * uint(column > row));
    }
    if (largest > magnitude_bits(Real(limit))) atomicOr(found.at[0], 1);
}
