// A workgroup is 2 x 2 subgroups, each with DOWN x ACROSS pieces of the result in registers.
// Each factor's next tiles are fetched while the present ones are multiplied.
layout(local_size_x = 4 * SUBGROUP) in;
layout(push_constant) uniform Arguments {
    View result;
    uint64_t left, right;
    Floats left_scales, right_scales;
    uint depth;
};
layout(buffer_reference, buffer_reference_align = 16) buffer Block { float at[]; };

#define Sum coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint HEIGHT = 2 * DOWN * M, WIDTH = 2 * ACROSS * N, STRIP = 4 * TILE;
const uint STEP_BYTES = 8 * IN_TILE * 16; // four high and four low tiles
const uint SWEEP = 8; // rows of workgroups walked together, so that they share `right` in the cache

// The uvec4s from a strip's first row to one of its rows, in the high tile or the low one.
#define PLACE(row, is_low) (((row) / TILE * 2 + (is_low)) * IN_TILE + (row) % TILE * IN_ROW)
#define FETCH(address, index) Halves(address).at[(index) * IN_TILE + gl_SubgroupInvocationID % IN_TILE]

// Makes a piece of the words that were fetched, or else loads it.
#define TAKE(piece, words, address, place, by) \
    if (IS_BY_LANE(piece)) UNROLL(w, 4) { \
        f16vec2 pair = unpackFloat2x16(words[w]); \
        piece[2 * w] = pair.x; \
        piece[2 * w + 1] = pair.y; \
    } else coopMatLoad(piece, Halves(address).at, place + part * K / 8, IN_ROW, by);

uint64_t start_of(uint64_t factor, uint row) {
    return factor + uint64_t(row / STRIP * STRIP) * depth * 4 + PLACE(row % STRIP, 0) * 16;
}

void main() {
    uint groups_down = result.height / HEIGHT, groups_across = result.width / WIDTH;
    if (GROUP >= groups_down * groups_across) return;
    uint sweep_top = GROUP / (SWEEP * groups_across) * SWEEP, in_sweep = GROUP % (SWEEP * groups_across);
    uint sweep_height = min(SWEEP, groups_down - sweep_top);
    uint row = (sweep_top + in_sweep % sweep_height) * HEIGHT + gl_SubgroupID / 2 * DOWN * M;
    uint column = in_sweep / sweep_height * WIDTH + gl_SubgroupID % 2 * ACROSS * N;

    // Tensor cores truncate as they add, so the sums start at zero and meet the result only once.
    Sum sums[DOWN][ACROSS];
    UNROLL(i, DOWN) UNROLL(j, ACROSS) sums[i][j] = Sum(0);
    uint64_t a = start_of(left, row), b = start_of(right, column);
    uvec4 next_a[2 * DOWN], next_b[2];
    UNROLL(t, 2 * DOWN) next_a[t] = FETCH(a, t);
    UNROLL(t, 2) next_b[t] = FETCH(b, t);
    for (uint k = 0; k < depth; k += K) {
        uint part = k / K % (TILE / K), ahead = k + TILE < depth ? STEP_BYTES : 0;
        Left a_high[DOWN], a_low[DOWN];
        UNROLL(i, DOWN) {
            TAKE(a_high[i], next_a[2 * i], a, PLACE(i * M, 0), BY_ROW)
            TAKE(a_low[i], next_a[2 * i + 1], a, PLACE(i * M, 1), BY_ROW)
        }
        UNROLL(t, 2 * DOWN) next_a[t] = FETCH(a + ahead, t);
        UNROLL(j, ACROSS) {
            Right b_high, b_low;
            TAKE(b_high, next_b[0], b, PLACE(j * N, 0), BY_COLUMN)
            TAKE(b_low, next_b[1], b, PLACE(j * N, 1), BY_COLUMN)
            UNROLL(t, 2) next_b[t] = FETCH(b + (j == ACROSS - 1 ? ahead : 0), (j + 1) % ACROSS * 2 + t);
            UNROLL(i, DOWN) sums[i][j] = coopMatMulAdd(a_high[i], b_high, sums[i][j]);
            UNROLL(i, DOWN) sums[i][j] = coopMatMulAdd(a_low[i], b_high, sums[i][j]);
            UNROLL(i, DOWN) sums[i][j] = coopMatMulAdd(a_high[i], b_low, sums[i][j]);
        }
        if (part == TILE / K - 1) a += STEP_BYTES, b += STEP_BYTES;
    }

    Block block = Block(result.address + (uint64_t(row) * result.down + column) * 4);
    UNROLL(i, DOWN) {
        Sum old[ACROSS];
        UNROLL(j, ACROSS) coopMatLoad(old[j], block.at, i * M * result.down + j * N, result.down, BY_ROW);
        UNROLL(j, ACROSS) old[j] -= sums[i][j] * left_scales.at[row / TILE + i * M / TILE] * right_scales.at[column / TILE + j * N / TILE];
        UNROLL(j, ACROSS) coopMatStore(old[j], block.at, i * M * result.down + j * N, result.down, BY_ROW);
    }
}
