// LANES invocations fold a chunk, in the order that reduce.rs lays down. Subgroup operations would
// make that order depend on the device. A row's last chunk is `shortfall` values short.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { Reals result, left, right; uint count, first, chunks_in_row, shortfall; };

const uint AHEAD = 8;

shared Real lanes[256];

#if IS_MIN || IS_MAX
#define START Real(uintBitsToFloat(IS_MIN != 0 ? 0x7f800000u : 0xff800000u))
Real fold(Real a, Real b) { return mix(mix(mix(b, a, IS_MIN != 0 ? a < b : a > b), b, isnan(b)), a, isnan(a)); }
#else
#define START Real(0)
Real fold(Real a, Real b) {
    precise Real sum = a + b;
    return sum;
}
#endif

uint start_of(uint chunk) { return chunk * CHUNK - (first + chunk) / chunks_in_row * shortfall; }

void main() {
    uint id = gl_LocalInvocationIndex, lane = id % LANES, chunk = GROUP * (256 / LANES) + id / LANES;
    uint end = chunk < count ? start_of(chunk + 1) : 0;
    Real folded = START;
    for (uint base = start_of(chunk) + lane; base < end; base += AHEAD * LANES) {
        precise Real values[AHEAD];
        UNROLL(i, AHEAD) {
            uint at = min(base + i * LANES, end - 1);
            values[i] = IS_DOT != 0 ? left.at[at] * right.at[at] : left.at[at];
        }
        // A branch here would make the loads wait for each other.
        UNROLL(i, AHEAD) folded = mix(folded, fold(folded, values[i]), base + i * LANES < end);
    }
    [[unroll]] for (uint kept = LANES / 2; kept > 0; kept /= 2) {
        if (lane >= kept && lane < 2 * kept) lanes[id] = folded;
        barrier();
        if (lane < kept) folded = fold(folded, lanes[id + kept]);
    }
    if (lane == 0 && chunk < count) result.at[chunk] = folded;
}
