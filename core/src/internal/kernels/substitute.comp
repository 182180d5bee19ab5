// LANES invocations share four rows, and pass each unknown round by shuffle. The triangle comes
// through shared memory, LANES rows at a time. A lower triangle is an upper one read backwards.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View rows, square; uint is_lower, is_unit; };

const uint EACH = 4, TEAMS = 256 / LANES, SPAN = SLOTS * LANES;

shared Real stage[LANES][SPAN + 1];
shared Real reciprocals[LANES];

uint place(uint index) {
    index = min(index, rows.width - 1);
    return is_lower != 0 ? rows.width - 1 - index : index;
}

// Stages LANES rows of the triangle from its diagonal entry `done` on, with zeros up to the diagonal.
void stage_rows(uint done) {
    const uint LOADS = (LANES * SPAN + 255) / 256;
    Real entries[LOADS];
    uvec2 places[LOADS];
    UNROLL(i, LOADS) {
        uint index = min(i * 256 + THREAD, LANES * SPAN - 1);
        places[i] = square.across == 1 ? uvec2(index / SPAN, index % SPAN) : uvec2(index % LANES, index / LANES);
        entries[i] = AT(Reals, square, place(done + places[i].x), place(done + places[i].y));
    }
    if (THREAD < LANES) {
        uint diagonal = place(done + THREAD);
        reciprocals[THREAD] = is_unit != 0 ? 1 : 1 / AT(Reals, square, diagonal, diagonal);
    }
    UNROLL(i, LOADS) stage[places[i].x][places[i].y] = places[i].y > places[i].x ? entries[i] : 0;
}

void main() {
    uint lane = THREAD % LANES, first_row = (GROUP * TEAMS + THREAD / LANES) * EACH;
    uint first_lane = gl_SubgroupInvocationID - lane;
    Real x[EACH][SLOTS];
    UNROLL(i, EACH) UNROLL(slot, SLOTS)
        x[i][slot] = AT(Reals, rows, min(first_row + i, rows.height - 1), place(slot * LANES + lane));

    [[dont_unroll]] for (uint done = 0; done < rows.width; done += LANES) {
        stage_rows(done);
        barrier();
        if (first_row < rows.height) {
            for (uint base = 0; base < LANES; base += 4) UNROLL(offset, 4) {
                uint k = base + offset;
                UNROLL(i, EACH) {
                    Real known = subgroupShuffle(x[i][0], first_lane + k) * reciprocals[k];
                    UNROLL(slot, SLOTS) x[i][slot] = fma(-known, stage[k][slot * LANES + lane], x[i][slot]);
                }
            }
        }
        // The first slot is solved. Store it, and move the others up.
        UNROLL(i, EACH) {
            if (first_row + i < rows.height) AT(Reals, rows, first_row + i, place(done + lane)) = x[i][0] * reciprocals[lane];
            UNROLL(slot, SLOTS - 1) x[i][slot] = x[i][slot + 1];
        }
        barrier();
    }
}
