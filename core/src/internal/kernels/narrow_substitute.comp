// For a triangle of side 32, an invocation solves a whole row in registers. Each step shifts the
// row, so that the steps can be a short loop. A lower triangle is an upper one read backwards.
layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments { View rows, square; uint is_lower, is_unit; };

const uint SIDE = 32, LOADS = SIDE * SIDE / 128;

// Each row of the triangle from its diagonal on, with the reciprocal in the diagonal's place.
shared Vector triangle[SIDE][SIDE / WIDE];

void main() {
    uint row = GROUP * 128 + THREAD, flip = is_lower * (SIDE - 1), place = THREAD % SIDE;
    uint start = min(row, rows.height - 1) * rows.down;
    Real entries[LOADS], x[SIDE];
    UNROLL(i, LOADS) {
        uint k = i * 4 + THREAD / SIDE;
        entries[i] = AT(Reals, square, k ^ flip, min(k + place, SIDE - 1) ^ flip);
    }
    Real diagonal = AT(Reals, square, place ^ flip, place ^ flip);
    UNROLL(k, SIDE) x[k] = FAR(Reals, rows.address, start, k ^ flip, rows.across);
    UNROLL(i, LOADS) if (place > 0) triangle[i * 4 + THREAD / SIDE][place / WIDE][place % WIDE] = entries[i];
    if (THREAD < SIDE) triangle[place][0].x = is_unit != 0 ? 1 : 1 / diagonal;
    barrier();

    for (uint k = 0; k < rows.width; k++) {
        Real coefficients[SIDE];
        UNROLL(i, SIDE / WIDE) SPREAD(triangle[k][i], coefficients, i * WIDE);
        Real known = x[0] * coefficients[0];
        if (row < rows.height) FAR(Reals, rows.address, start, k ^ flip, rows.across) = known;
        UNROLL(i, SIDE - 1) x[i] = fma(-known, coefficients[i + 1], x[i + 1]);
    }
}
