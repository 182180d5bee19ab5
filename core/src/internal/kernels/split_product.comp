// A workgroup is 2 x 2 subgroups, each with 4 x 4 tiles of the result in registers.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = 4 * SUBGROUP) in;
layout(push_constant) uniform Arguments {
    View result;
    uint64_t left, right;
    Floats left_scales, right_scales;
    uint depth;
};
layout(buffer_reference, buffer_reference_align = 16) buffer Halves { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Block { float at[]; };

#define Left coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseAccumulator>

const int BY_ROW = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMN = gl_CooperativeMatrixLayoutColumnMajor;
const uint SIDE = 8 * TILE;
const uint IN_ROW = TILE / 8, IN_TILE = TILE * IN_ROW; // uvec4s
const uint STEP_BYTES = 8 * IN_TILE * 16;              // four high and four low tiles
const uint SWEEP = 8; // rows of workgroups walked together, so that they share `right` in the cache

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
    for (uint k = 0; k < depth; k += TILE, a += STEP_BYTES, b += STEP_BYTES) {
        Left a_high[4], a_low[4];
        UNROLL(i, 4) {
            coopMatLoad(a_high[i], Halves(a).at, 2 * i * IN_TILE, IN_ROW, BY_ROW);
            coopMatLoad(a_low[i], Halves(a).at, (2 * i + 1) * IN_TILE, IN_ROW, BY_ROW);
        }
        UNROLL(j, 4) {
            Right b_high, b_low;
            coopMatLoad(b_high, Halves(b).at, 2 * j * IN_TILE, IN_ROW, BY_COLUMN);
            coopMatLoad(b_low, Halves(b).at, (2 * j + 1) * IN_TILE, IN_ROW, BY_COLUMN);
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
