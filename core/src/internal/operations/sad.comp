// A workgroup matches one block, against 33 x 33 moves at a time. An invocation tries three moves
// side by side, which share their loads. Levels are floats: the sums stay exact, and abs is free.
#define THREADS 384
#define MOVES 33
#define SIDE (BLOCK + MOVES - 1)
// One more than a multiple of 32, so that neighbouring invocations use different banks.
#define PITCH 65

layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments { View current, reference, matches; int halo, range; };

shared float own[BLOCK * BLOCK], window[SIDE * PITCH];
shared uint least_sum, least_rank;

float level(View frame, ivec2 place) {
    place = clamp(place, ivec2(0), ivec2(frame.width, frame.height) - 1);
    uint at = place.y * frame.down + place.x;
    return float(bitfieldExtract(Uints(frame.address).at[at / 4], int(at % 4 * 8), 8));
}

// The sums of three moves, the first of which puts the block at `place` in the window.
vec3 compare(uvec2 place) {
    vec3 sums = vec3(0);
    for (uint row = 0; row < BLOCK; row++) {
        uint start = (place.y + row) * PITCH + place.x;
        vec3 others = vec3(0, window[start], window[start + 1]);
        UNROLL(column, BLOCK) {
            others = vec3(others.yz, window[start + column + 2]);
            sums += abs(others - own[row * BLOCK + column]);
        }
    }
    return sums;
}

void main() {
    uint thread = gl_LocalInvocationIndex, across = matches.width / 3;
    uvec2 block = uvec2(GROUP % across, GROUP / across);
    if (block.y >= matches.height) return;
    ivec2 corner = ivec2(block * BLOCK), home = corner + ivec2(0, halo);
    ivec2 lowest = max(-home, -range);
    ivec2 highest = min(ivec2(reference.width, reference.height) - BLOCK - home, range);
    for (uint at = thread; at < BLOCK * BLOCK; at += THREADS) {
        own[at] = level(current, corner + ivec2(at % BLOCK, at / BLOCK));
    }
    if (thread == 0) least_sum = least_rank = ~0u;

    // A sum, and a rank that settles ties and spells the move.
    uvec2 best = uvec2(~0u), place = uvec2(thread * 3 % MOVES, thread * 3 / MOVES);
    ivec2 tiles = (highest - lowest) / MOVES + 1;
    for (int tile = 0; tile < tiles.x * tiles.y; tile++) {
        ivec2 first = lowest + MOVES * ivec2(tile % tiles.x, tile / tiles.x);
        for (uint at = thread; at < SIDE * SIDE; at += THREADS) {
            window[at / SIDE * PITCH + at % SIDE] = level(reference, home + first + ivec2(at % SIDE, at / SIDE));
        }
        barrier();
        if (place.y < MOVES && first.y + int(place.y) <= highest.y) {
            uvec3 sums = uvec3(compare(place));
            UNROLL(which, 3) {
                ivec2 move = first + ivec2(place.x + which, place.y);
                uint rank = (abs(move.y) + abs(move.x)) << 16 | (move.y + range) << 8 | (move.x + range);
                bool is_better = sums[which] < best.x || (sums[which] == best.x && rank < best.y);
                if (move.x <= highest.x && is_better) best = uvec2(sums[which], rank);
            }
        }
        barrier();
    }

    uint subgroup_sum = subgroupMin(best.x);
    if (best.x == subgroup_sum) atomicMin(least_sum, best.x);
    barrier();
    if (best.x == least_sum) atomicMin(least_rank, best.y);
    barrier();
    uvec3 found = uvec3((least_rank >> 8 & 255) - range, (least_rank & 255) - range, least_sum);
    if (thread < 3) AT(Uints, matches, block.y, 3 * block.x + thread) = found[thread];
}
