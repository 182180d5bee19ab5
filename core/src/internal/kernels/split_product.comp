// A workgroup is 2 x 2 subgroups, each with 4 x 4 tiles of the result in registers.
// Each factor's next tiles are fetched while the present ones are multiplied.
layout(local_size_x = 4 * SUBGROUP) in;
layout(push_constant) uniform Arguments {
    View result;
    uint64_t left, right;
    Floats left_scales, right_scales;
    uint depth;
};
layout(buffer_reference, buffer_reference_align = 16) buffer Block { float at[]; };

#define Sum coopmat<float, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseAccumulator>

const uint SIDE = 8 * TILE;
const uint STEP_BYTES = 8 * IN_TILE * 16; // four high and four low tiles
const uint SWEEP = 8; // rows of workgroups walked together, so that they share `right` in the cache

#define FETCH(address, index) Halves(address).at[(index) * IN_TILE + gl_SubgroupInvocationID % IN_TILE]

// Makes a tile of the words that were fetched, or else loads it.
#define TAKE(tile, words, address, index, by) \
    if (IS_BY_LANE(tile)) UNROLL(w, 4) { \
        f16vec2 pair = unpackFloat2x16(words[w]); \
        tile[2 * w] = pair.x; \
        tile[2 * w + 1] = pair.y; \
    } else coopMatLoad(tile, Halves(address).at, (index) * IN_TILE, IN_ROW, by);

void main() {
    uint groups_down = result.height / SIDE, groups_across = result.width / SIDE;
    if (GROUP >= groups_down * groups_across) return;
    uint sweep_top = GROUP / (SWEEP * groups_across) * SWEEP, in_sweep = GROUP % (SWEEP * groups_across);
    uint sweep_height = min(SWEEP, groups_down - sweep_top);
    uint row = (sweep_top + in_sweep % sweep_height) * SIDE + gl_SubgroupID / 2 * 4 * TILE;
    uint column = in_sweep / sweep_height * SIDE + gl_SubgroupID % 2 * 4 * TILE;

    // Tensor cores truncate as they add, so the sums start at zero and meet the result only once.
    Sum sums[4][4];
    UNROLL(i, 4) UNROLL(j, 4) sums[i][j] = Sum(0);
    uint64_t a = left + uint64_t(row) * depth * 4, b = right + uint64_t(column) * depth * 4;
    uvec4 next_a[8], next_b[2];
    UNROLL(t, 8) next_a[t] = FETCH(a, t);
    UNROLL(t, 2) next_b[t] = FETCH(b, t);
    for (uint k = 0; k < depth; k += TILE, a += STEP_BYTES, b += STEP_BYTES) {
        uint ahead = k + TILE < depth ? STEP_BYTES : 0;
        Left a_high[4], a_low[4];
        UNROLL(i, 4) {
            TAKE(a_high[i], next_a[2 * i], a, 2 * i, BY_ROW)
            TAKE(a_low[i], next_a[2 * i + 1], a, 2 * i + 1, BY_ROW)
        }
        UNROLL(t, 8) next_a[t] = FETCH(a + ahead, t);
        UNROLL(j, 4) {
            Right b_high, b_low;
            TAKE(b_high, next_b[0], b, 2 * j, BY_COLUMN)
            TAKE(b_low, next_b[1], b, 2 * j + 1, BY_COLUMN)
            UNROLL(t, 2) next_b[t] = FETCH(b + (j == 3 ? ahead : 0), (j + 1) % 4 * 2 + t);
            UNROLL(i, 4) sums[i][j] = coopMatMulAdd(a_high[i], b_high, sums[i][j]);
            UNROLL(i, 4) sums[i][j] = coopMatMulAdd(a_low[i], b_high, sums[i][j]);
            UNROLL(i, 4) sums[i][j] = coopMatMulAdd(a_high[i], b_low, sums[i][j]);
        }
    }

    Block block = Block(result.address + (uint64_t(row) * result.down + column) * 4);
    UNROLL(i, 4) {
        Sum old[4];
        UNROLL(j, 4) coopMatLoad(old[j], block.at, TILE * (i * result.down + j), result.down, BY_ROW);
        UNROLL(j, 4) old[j] -= sums[i][j] * left_scales.at[row / TILE + i] * right_scales.at[column / TILE + j];
        UNROLL(j, 4) coopMatStore(old[j], block.at, TILE * (i * result.down + j), result.down, BY_ROW);
    }
}
