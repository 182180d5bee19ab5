// A workgroup takes TILE rows: one pass finds their largest entry, and another splits them.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View source, halves; Floats scales; };

const uint PAIRS = TILE * TILE / 2;      // pairs of entries in a tile
const uint STRIDE = 256 / PAIRS * TILE;  // depth that the workgroup covers at once
const uint AHEAD = 8;
const uint TILES = 2 * AHEAD * STRIDE / TILE; // high and low, in one turn

shared uint largest;
shared uvec4 stage[TILES * IN_TILE]; // A tile must be aligned as these are.

vec2 pair_at(uint row, uint depth) {
    vec2 pair;
    UNROLL(i, 2) {
        // Loads that stand behind a branch would wait for each other.
        uint bits = AT(Uints, source, min(row, source.height - 1), min(depth + i, source.width - 1));
        pair[i] = uintBitsToFloat(bits * uint(row < source.height) * uint(depth + i < source.width));
    }
    return pair;
}

// Moves a tile from the stage to its place in a strip of four tiles of rows.
void store(Halves strip, uint to, uint from) {
#if IS_LEFT
    Left tile;
#else
    Right tile;
#endif
    if (IS_BY_LANE(tile)) {
        coopMatLoad(tile, stage, from, IN_ROW, IS_LEFT != 0 ? BY_ROW : BY_COLUMN);
        uvec4 words;
        UNROLL(i, 4) words[i] = packFloat2x16(f16vec2(tile[2 * i], tile[2 * i + 1]));
        strip.at[to + gl_SubgroupInvocationID] = words;
    } else {
        for (uint at = gl_SubgroupInvocationID; at < IN_TILE; at += SUBGROUP) strip.at[to + at] = stage[from + at];
    }
}

void main() {
    if (GROUP >= halves.height / TILE) return;
    uint in_tile = THREAD % PAIRS;
    uint row = IS_TRANSPOSED != 0 ? in_tile % TILE : in_tile / (TILE / 2);
    uint pair = IS_TRANSPOSED != 0 ? in_tile / TILE : in_tile % (TILE / 2);
    uint first = THREAD / PAIRS * TILE + pair * 2, bits = 0;
    if (THREAD == 0) largest = 0;
    barrier();
    for (uint depth = first; depth < source.width; depth += AHEAD * STRIDE) UNROLL(i, AHEAD) {
        vec2 entries = pair_at(GROUP * TILE + row, depth + i * STRIDE);
        UNROLL(j, 2) bits = max(bits, magnitude_bits(entries[j]) * uint(magnitude_bits(entries[j]) < 0x7f800000));
    }
    bits = subgroupMax(bits);
    if (gl_SubgroupInvocationID == 0) atomicMax(largest, bits);
    barrier();

    uint exponent = max(largest >> 23, 14) - 13;
    if (THREAD == 0) scales.at[GROUP] = uintBitsToFloat(exponent << 23);
    Halves strip = Halves(halves.address + uint64_t(GROUP / 4) * halves.width * 4 * TILE * 4);
    for (uint base = 0; base < halves.width; base += AHEAD * STRIDE) {
        vec2 scaled[AHEAD];
        UNROLL(i, AHEAD) scaled[i] = pair_at(GROUP * TILE + row, base + first + i * STRIDE) * uintBitsToFloat((254 - exponent) << 23);
        UNROLL(i, AHEAD) {
            // Rounded to 11 bits by hand: a compiler may drop a conversion to f16 and back.
            vec2 high = uintBitsToFloat(floatBitsToUint(scaled[i]) + 0x1000 & 0xffffe000u);
            uint at = (first + i * STRIDE) / TILE * 2 * PAIRS + row * TILE / 2 + pair;
            stage[at / 4][at % 4] = packHalf2x16(high);
            stage[at / 4 + IN_TILE][at % 4] = packHalf2x16(scaled[i] - high);
        }
        barrier();
        for (uint tile = gl_SubgroupID; tile < min(TILES, (halves.width - base) / TILE * 2); tile += 256 / SUBGROUP)
            store(strip, ((base / TILE + tile / 2) * 8 + GROUP % 4 * 2 + tile % 2) * IN_TILE, tile * IN_TILE);
        barrier();
    }
}
