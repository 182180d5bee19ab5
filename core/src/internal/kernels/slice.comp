// A workgroup takes ROWS rows: one pass finds the largest entry of each, and another slices them.
// An invocation takes four neighbours in a row at a time, whose digits share a word.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View source, digits; Uints scales; };

const uint LANES = 256 / ROWS, STRIP = 4 * TILE;
// Added to a number, this rounds it and leaves its signed digits, each plus 128, in the low bytes.
const uint64_t BIAS = 0x8080808080808080ul >> 64 - 8 * SLICES;
const double ROUNDER = double((1ul << 52) + BIAS);

shared uint largest[ROWS];

// Loads that stand behind a branch would wait for each other.
double entry_at(uint row, uint depth) {
    double entry = AT(Doubles, source, min(row, source.height - 1), min(depth, source.width - 1));
    return mix(0.0lf, entry, row < source.height && depth < source.width);
}

void main() {
    if (GROUP >= digits.height / ROWS) return;
    uint own = IS_TRANSPOSED != 0 ? THREAD % ROWS : THREAD / LANES, row = GROUP * ROWS + own;
    uint first = 4 * (IS_TRANSPOSED != 0 ? THREAD / ROWS : THREAD % LANES), bits = 0;
    if (THREAD < ROWS) largest[THREAD] = 64 << 20;
    barrier();
    for (uint depth = first; depth < source.width; depth += 4 * LANES)
        UNROLL(i, 4) bits = max(bits, magnitude_bits(entry_at(row, depth + i)));
    atomicMax(largest[own], bits);
    barrier();

    uint exponent = (largest[own] >> 20) - 5, depths = digits.width * 4 / SLICES;
    if (first == 0) scales.at[row] = exponent << 20;
    double factor = packDouble2x32(uvec2(0, 2046 + 8 * (SLICES - 1) - exponent << 20));
    for (uint depth = first; depth < depths; depth += 4 * LANES) {
        uint64_t four[4];
        UNROLL(i, 4) four[i] = doubleBitsToUint64(fma(entry_at(row, depth + i), factor, ROUNDER)) ^ BIAS;
        uint step_index = row / STRIP * (depths / STEP) + depth / STEP;
        UNROLL(slice, SLICES) {
            uint word = 0, line = (step_index * SLICES + slice) * STRIP + row % STRIP;
            UNROLL(i, 4) word |= (uint(four[i] >> 8 * (SLICES - 1 - slice)) & 255) << 8 * i;
            Uints(digits.address).at[line * (STEP / 4) + depth % STEP / 4] = word;
        }
    }
}
