// A product with few rows is bound by reading `right` once. A workgroup takes 4 LANES columns, and
// shares the depth out. LANES is 1 where `right` is transposed, so neighbours always read neighbours.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments { View result, left, right; uint subtracts; };

const uint EACH = 4, TEAMS = SIZE / LANES, AHEAD = 4;

shared Real partial_sums[SIZE / SUBGROUP][ROWS][EACH * LANES];

void main() {
    uint lane = THREAD % LANES, start = GROUP * EACH * LANES;
    Real sums[ROWS][EACH];
    UNROLL(row, ROWS) UNROLL(j, EACH) sums[row][j] = 0;
    for (uint base = 0; base < left.width; base += AHEAD * TEAMS) {
        Real a[AHEAD][ROWS], b[AHEAD][EACH];
        UNROLL(i, AHEAD) {
            uint depth = min(base + i * TEAMS + THREAD / LANES, left.width - 1);
            UNROLL(j, EACH) b[i][j] = AT(Reals, right, depth, min(start + j * LANES + lane, result.width - 1));
            UNROLL(row, ROWS) a[i][row] = AT(Reals, left, min(row, result.height - 1), depth);
        }
        // This keeps a compiler from waiting for some loads before it starts the others.
        barrier();
        UNROLL(i, AHEAD) if (base + i * TEAMS + THREAD / LANES < left.width)
            UNROLL(row, ROWS) UNROLL(j, EACH) sums[row][j] = fma(FACTOR(a[i][row]), FACTOR(b[i][j]), sums[row][j]);
    }

    UNROLL(row, ROWS) UNROLL(j, EACH) {
        Real sum = sums[row][j];
        [[unroll]] for (uint distance = LANES; distance < SUBGROUP; distance *= 2) sum += subgroupShuffleXor(sum, distance);
        if (gl_SubgroupInvocationID < LANES) partial_sums[gl_SubgroupID][row][j * LANES + lane] = sum;
    }
    barrier();

    uint row = THREAD / (EACH * LANES), place = THREAD % (EACH * LANES);
    if (row >= result.height || start + place >= result.width) return;
    Real sum = 0;
    UNROLL(subgroup, SIZE / SUBGROUP) sum += partial_sums[subgroup][row][place];
    if (subtracts != 0) sum = AT(Reals, result, row, start + place) - sum;
    AT(Reals, result, row, start + place) = sum;
}
