// A workgroup computes a SIDE x SIDE tile, and each invocation a sixteenth of its rows and columns
// in registers. The next slab of each factor is fetched while the current one is multiplied.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View result, left, right; uint subtracts; };

layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { Vector at[]; };

const uint EACH = SIDE / 16, VECTORS = EACH / WIDE;
const uint LOADS = SLAB * SIDE / 256;
const uint SWEEP = 8; // rows of tiles walked together, so that they share `right` in the cache

// Both are indexed by depth first. The spare vector keeps transposing stores off one bank.
shared Vector left_slab[BUFFERS][SLAB][SIDE / WIDE + 1], right_slab[BUFFERS][SLAB][SIDE / WIDE + 1];

// The depth and the place along the tile's side of a load, such that neighbours load neighbours.
uvec2 load_place(uint load, bool depth_is_dense) {
    uint id = gl_LocalInvocationIndex;
    return depth_is_dense ? uvec2(id % SLAB, id / SLAB + load * (256 / SLAB)) : uvec2(id / SIDE + load * (256 / SIDE), id % SIDE);
}

void main() {
    uint tiles_down = (result.height + SIDE - 1) / SIDE, tiles_across = (result.width + SIDE - 1) / SIDE;
    if (GROUP >= tiles_down * tiles_across) return;
    uint sweep_top = GROUP / (SWEEP * tiles_across) * SWEEP, in_sweep = GROUP % (SWEEP * tiles_across);
    uint sweep_height = min(SWEEP, tiles_down - sweep_top);
    uint top = (sweep_top + in_sweep % sweep_height) * SIDE, start = in_sweep / sweep_height * SIDE;
    // 32 neighbours cover 4 x 8 places, and each four of them 2 x 2, so that their reads of shared memory merge.
    uint id = gl_LocalInvocationIndex, x = id / 2 % 8 + id / 32 % 2 * 8, y = id % 2 + id / 16 % 2 * 2 + id / 64 * 4;

    uint left_at[LOADS], right_at[LOADS];
    UNROLL(i, LOADS) {
        uvec2 l = load_place(i, LEFT_TRANSPOSED == 0), r = load_place(i, RIGHT_TRANSPOSED != 0);
        left_at[i] = min(top + l.y, result.height - 1) * left.down + l.x * left.across;
        right_at[i] = min(start + r.y, result.width - 1) * right.across + r.x * right.down;
    }
    Real next_left[LOADS], next_right[LOADS];
#define FETCH(depth) UNROLL(i, LOADS) { \
        next_left[i] = next_right[i] = 0; \
        if (depth + load_place(i, LEFT_TRANSPOSED == 0).x < left.width) \
            next_left[i] = Reals(left.address).at[left_at[i] + (depth) * left.across]; \
        if (depth + load_place(i, RIGHT_TRANSPOSED != 0).x < left.width) \
            next_right[i] = Reals(right.address).at[right_at[i] + (depth) * right.down]; \
    }

    Vector sums[EACH][VECTORS];
    UNROLL(i, EACH) UNROLL(j, VECTORS) sums[i][j] = Vector(0);
    FETCH(0)
    [[dont_unroll]] for (uint depth = 0; depth < left.width; depth += SLAB) {
        uint turn = depth / SLAB % BUFFERS;
        UNROLL(i, LOADS) {
            uvec2 l = load_place(i, LEFT_TRANSPOSED == 0), r = load_place(i, RIGHT_TRANSPOSED != 0);
            left_slab[turn][l.x][l.y / WIDE][l.y % WIDE] = FACTOR(next_left[i]);
            right_slab[turn][r.x][r.y / WIDE][r.y % WIDE] = FACTOR(next_right[i]);
        }
        barrier();
        FETCH(depth + SLAB)
        UNROLL(k, SLAB) {
            Vector a[VECTORS], b[VECTORS];
            UNROLL(i, VECTORS) {
                a[i] = left_slab[turn][k][i * 16 + y];
                b[i] = right_slab[turn][k][i * 16 + x];
            }
            // Rows go back and forth, so that each product shares a register with the one before.
            UNROLL(i, EACH) UNROLL(turns, VECTORS) {
                uint j = i % 2 == 0 ? turns : VECTORS - 1 - turns;
                sums[i][j] = fma(Vector(a[i / WIDE][i % WIDE]), b[j], sums[i][j]);
            }
        }
        if (BUFFERS == 1) barrier();
    }

    // A few rows are read before any is written, so that the reads do not wait for each other.
    UNROLL(block, VECTORS) {
        uint first_row = top + (block * 16 + y) * WIDE;
        if (subtracts != 0) UNROLL(i, WIDE) UNROLL(j, VECTORS) {
            uint at = min(first_row + i, result.height - 1) * result.down, column = start + (j * 16 + x) * WIDE;
            Vector old;
            if (IS_ALIGNED != 0) old = Vectors(result.address).at[(at + min(column, result.width - 1)) / WIDE];
            else UNROLL(c, WIDE) old[c] = Reals(result.address).at[at + min(column + c, result.width - 1)];
            sums[block * WIDE + i][j] = old - sums[block * WIDE + i][j];
        }
        UNROLL(i, WIDE) UNROLL(j, VECTORS) {
            uint at = (first_row + i) * result.down, column = start + (j * 16 + x) * WIDE;
            if (first_row + i < result.height && column < result.width) {
                Vector sum = sums[block * WIDE + i][j];
                if (IS_ALIGNED != 0) Vectors(result.address).at[(at + column) / WIDE] = sum;
                else UNROLL(c, WIDE) if (column + c < result.width) Reals(result.address).at[at + column + c] = sum[c];
            }
        }
    }
}
