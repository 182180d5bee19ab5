// A workgroup takes ROWS rows of A and VECTORS vectors, and shares the columns out.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments { View matrix, x, results; };

shared Total partial_totals[SIZE / SUBGROUP][VECTORS * ROWS];

Total of_neighbour(Total total, uint distance) {
    double lost = IS_PRECISE != 0 ? subgroupShuffleXor(total.lost, distance) : 0;
    return Total(subgroupShuffleXor(total.sum, distance), lost, subgroupShuffleXor(total.magnitude, distance));
}

void main() {
    uint groups_for_rows = (x.height + VECTORS - 1) / VECTORS;
    uint first_row = GROUP / groups_for_rows * ROWS;
    uint first_vector = GROUP % groups_for_rows * VECTORS;
    Total totals[VECTORS * ROWS];
    UNROLL(at, VECTORS * ROWS) totals[at] = Total(0, 0, 0);
    for (uint base = 0; base < matrix.width; base += AHEAD * SIZE) {
        double entries[AHEAD][ROWS], values[AHEAD][VECTORS];
        UNROLL(i, AHEAD) {
            uint column = min(base + i * SIZE + THREAD, matrix.width - 1);
            UNROLL(row, ROWS) entries[i][row] = AT(Doubles, matrix, min(first_row + row, matrix.height - 1), column);
            UNROLL(vector, VECTORS) values[i][vector] = AT(Doubles, x, min(first_vector + vector, x.height - 1), column);
        }
        // This keeps a compiler from waiting for some loads before it starts the others.
        barrier();
        UNROLL(i, AHEAD) if (base + i * SIZE + THREAD < matrix.width)
            UNROLL(at, VECTORS * ROWS) totals[at] = add_product(totals[at], entries[i][at % ROWS], values[i][at / ROWS]);
    }

    UNROLL(at, VECTORS * ROWS) {
        Total total = totals[at];
        [[unroll]] for (uint distance = 1; distance < SUBGROUP; distance *= 2) total = merge(total, of_neighbour(total, distance));
        if (gl_SubgroupInvocationID == 0) partial_totals[gl_SubgroupID][at] = total;
    }
    barrier();

    uint row = first_row + THREAD % ROWS;
    uint vector = first_vector + THREAD / ROWS;
    if (THREAD >= VECTORS * ROWS || row >= matrix.height || vector >= x.height) return;
    Total total = partial_totals[0][THREAD];
    UNROLL(subgroup, SIZE / SUBGROUP - 1) total = merge(total, partial_totals[subgroup + 1][THREAD]);
    precise double residual = (AT(Doubles, results, vector, row) - total.sum) - total.lost;
    AT(Doubles, results, vector, row) = residual;
    AT(Doubles, results, x.height + vector, row) = total.magnitude;
}
