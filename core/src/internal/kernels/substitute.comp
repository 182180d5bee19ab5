// LANES invocations share EACH rows, and pass each unknown round by shuffle. The triangle comes
// through shared memory, LANES rows at a time. A lower triangle is an upper one read backwards.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View rows, square; uint is_lower, is_unit; };

const uint TEAMS = 256 / LANES, SPAN = SLOTS * LANES;

shared Real stage[LANES][SPAN + 1];
shared Real reciprocals[LANES];

uint place(uint index) {
    index = min(index, rows.width - 1);
    return is_lower != 0 ? rows.width - 1 - index : index;
}

const uint LOADS = (LANES * SPAN + 255) / 256;

// The row and column of the stage that a load is for, such that neighbours load neighbours.
uvec2 stage_place(uint load) {
    uint index = min(load * 256 + THREAD, LANES * SPAN - 1);
    return IS_TRANSPOSED != 0 ? uvec2(index % LANES, index / LANES) : uvec2(index / SPAN, index % SPAN);
}

// Reads LANES rows of the triangle, from its diagonal entry `first` on.
#define FETCH(first) \
    UNROLL(i, LOADS) next[i] = AT(Reals, square, place(first + stage_place(i).x), place(first + stage_place(i).y)); \
    next_diagonal = AT(Reals, square, place(first + lane), place(first + lane));

void main() {
    uint lane = THREAD % LANES, first_row = (GROUP * TEAMS + THREAD / LANES) * EACH;
    uint first_lane = gl_SubgroupInvocationID - lane;
    Real x[EACH][SLOTS];
    UNROLL(i, EACH) UNROLL(slot, SLOTS)
        x[i][slot] = AT(Reals, rows, min(first_row + i, rows.height - 1), place(slot * LANES + lane));

    Real next[LOADS], next_diagonal;
    FETCH(0)

    for (uint done = 0; done < rows.width; done += LANES) {
        UNROLL(i, LOADS) {
            uvec2 at = stage_place(i);
            stage[at.x][at.y] = at.y > at.x ? next[i] : 0;
        }
        Real reciprocal = is_unit != 0 ? 1 : 1 / next_diagonal;
        if (THREAD < LANES) reciprocals[lane] = reciprocal;
        FETCH(done + LANES)
        barrier();
        for (uint base = 0; base < min(LANES, rows.width); base += 4) UNROLL(offset, 4) UNROLL(i, EACH) {
            uint k = base + offset;
            Real known = subgroupShuffle(x[i][0], first_lane + k) * reciprocals[k];
            UNROLL(slot, SLOTS) x[i][slot] = fma(-known, stage[k][slot * LANES + lane], x[i][slot]);
        }
        // The first slot is solved. Store it, and move the others up.
        UNROLL(i, EACH) {
            if (first_row + i < rows.height) AT(Reals, rows, first_row + i, place(done + lane)) = x[i][0] * reciprocal;
            UNROLL(slot, SLOTS - 1) x[i][slot] = x[i][slot + 1];
        }
        barrier();
    }
}
