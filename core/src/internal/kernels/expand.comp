// An invocation takes one complex column, in registers.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments { View strip; Scalars phases; uint diagonal; };

const uint ROWS = 16;

// With the reciprocals of the pivots on the diagonal.
shared Scalar lower[ROWS][ROWS];

#define ENTRY(row, column) Scalars(strip.address).at[(row) * (strip.down / 2) + (column)]

void main() {
    uint column = GROUP * SIZE + gl_LocalInvocationIndex, first = diagonal / 2;
    Scalar x[ROWS];
    UNROLL(row, ROWS) x[row] = ENTRY(2 * row, min(column, strip.width / 2 - 1));
    UNROLL(i, ROWS * ROWS / SIZE) {
        uint at = i * SIZE + gl_LocalInvocationIndex, row = at / ROWS, step = at % ROWS;
        Scalar entry = ENTRY(2 * row, first + step);
        lower[row][step] = row == step ? from_real(1 / entry.x) : entry;
    }
    barrier();
    if (2 * column >= strip.width) return;

    bool is_in_square = column - first < ROWS;
    if (ROTATES != 0 && !is_in_square) UNROLL(row, ROWS) x[row] = times(x[row], phases.at[row]);
    if (column >= first + ROWS) UNROLL(row, ROWS) {
        UNROLL(step, row) x[row] = add_times(x[row], -lower[row][step], x[step]);
        x[row] *= lower[row][row].x;
    }
    if (!is_in_square) UNROLL(row, ROWS) ENTRY(2 * row, column) = x[row];
    UNROLL(row, ROWS) ENTRY(2 * row + 1, column) = for_part(x[row], 1);
}
