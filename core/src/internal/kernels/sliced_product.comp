// A workgroup is 2 x 4 subgroups, each with a column of 4 tiles of the result in registers, once for
// each weight. It takes two strips of `left` and one of `right` through shared memory, and fetches
// their next step while it multiplies this one.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = 8 * SUBGROUP) in;
layout(push_constant) uniform Arguments {
    View result;
    uint64_t left, right;
    Uints left_scales, right_scales;
    uint depth;
};

// The widest vector that a tile's row is a whole number of.
#if STEP >= 16
#define Chunk uvec4
#define CHUNK 16
#else
#define Chunk uvec2
#define CHUNK 8
#endif
layout(buffer_reference, buffer_reference_align = CHUNK) readonly buffer Chunks { Chunk at[]; };

#define Left coopmat<int8_t, gl_ScopeSubgroup, TILE, STEP, gl_MatrixUseA>
#define Right coopmat<int8_t, gl_ScopeSubgroup, STEP, TILE, gl_MatrixUseB>
#define Sum coopmat<int, gl_ScopeSubgroup, TILE, TILE, gl_MatrixUseAccumulator>

const int BY_ROW = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMN = gl_CooperativeMatrixLayoutColumnMajor;
const uint SIZE = 8 * SUBGROUP, STRIP = 4 * TILE, EACH = TILE * TILE / SUBGROUP, WORDS = CHUNK / 4;
const uint IN_ROW = STEP / CHUNK, IN_TILE = TILE * IN_ROW, IN_STEP = SLICES * 4 * IN_TILE; // chunks
const uint FETCHES = (3 * IN_STEP + SIZE - 1) / SIZE;
const uint SWEEP = 8; // rows of workgroups walked together, so that they share `right` in the cache

shared Chunk stage[FETCHES * SIZE];

double scale_of(Uints scales, uint row) { return packDouble2x32(uvec2(0, scales.at[row])); }

void main() {
    uint groups_down = result.height / (2 * STRIP), groups_across = result.width / STRIP;
    if (GROUP >= groups_down * groups_across) return;
    uint sweep_top = GROUP / (SWEEP * groups_across) * SWEEP, in_sweep = GROUP % (SWEEP * groups_across);
    uint sweep_height = min(SWEEP, groups_down - sweep_top);
    uint top = (sweep_top + in_sweep % sweep_height) * 2 * STRIP, start = in_sweep / sweep_height * STRIP;
    uint down = gl_SubgroupID / 4, across = gl_SubgroupID % 4, steps = depth / STEP;

    Chunks sources[FETCHES];
    Chunk next[FETCHES];
    UNROLL(i, FETCHES) {
        uint at = min(i * SIZE + THREAD, 3 * IN_STEP - 1), strip = at / IN_STEP;
        uint64_t rows = strip < 2 ? top + strip * STRIP : start;
        sources[i] = Chunks((strip < 2 ? left : right) + rows * depth * SLICES + at % IN_STEP * CHUNK);
        next[i] = sources[i].at[0];
    }

    Sum sums[4][SLICES];
    UNROLL(i, 4) UNROLL(weight, SLICES) sums[i][weight] = Sum(0);
    for (uint done = 1; done <= steps; done++) {
        UNROLL(i, FETCHES) stage[i * SIZE + THREAD] = next[i];
        barrier();
        UNROLL(i, FETCHES) next[i] = sources[i].at[min(done, steps - 1) * IN_STEP];
        Right b[SLICES];
        UNROLL(t, SLICES) coopMatLoad(b[t], stage, 2 * IN_STEP + (4 * t + across) * IN_TILE, IN_ROW, BY_COLUMN);
        UNROLL(s, SLICES) UNROLL(i, 4) {
            Left a;
            coopMatLoad(a, stage, down * IN_STEP + (4 * s + i) * IN_TILE, IN_ROW, BY_ROW);
            UNROLL(t, SLICES) if (s + t < SLICES) sums[i][s + t] = coopMatMulAdd(a, b[t], sums[i][s + t]);
        }
        barrier();
    }

    // There is no cooperative matrix of f64, so the sums reach single invocations through the stage.
    uint own = gl_SubgroupID * TILE * TILE;
    UNROLL(i, 4) {
        double totals[EACH];
        UNROLL(e, EACH) totals[e] = 0;
        UNROLL(lighter, SLICES) {
            coopMatStore(sums[i][SLICES - 1 - lighter], stage, own / WORDS, TILE / WORDS, BY_ROW);
            subgroupBarrier();
            UNROLL(e, EACH) {
                uint at = own + e * SUBGROUP + gl_SubgroupInvocationID;
                totals[e] = fma(totals[e], 1.0lf / 256, double(int(stage[at / WORDS][at % WORDS])));
            }
            subgroupBarrier();
        }
        // All are read before any is written, so that the reads do not wait for each other.
        uvec2 places[EACH];
        UNROLL(e, EACH) {
            uint at = e * SUBGROUP + gl_SubgroupInvocationID;
            uint row = top + down * STRIP + i * TILE + at / TILE, column = start + across * TILE + at % TILE;
            totals[e] = AT(Doubles, result, row, column) - totals[e] * scale_of(left_scales, row) * scale_of(right_scales, column);
            places[e] = uvec2(row, column);
        }
        UNROLL(e, EACH) AT(Doubles, result, places[e].x, places[e].y) = totals[e];
    }
}
