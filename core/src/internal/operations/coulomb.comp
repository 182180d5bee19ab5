// An invocation sums for several points of a row, which share an atom's distance from that row.
layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments { View sums, atoms; uint first_row, plane_rows; };

void main() {
    uint lanes = (sums.width + POINTS_EACH - 1) / POINTS_EACH;
    uint invocation = GROUP * 128 + gl_LocalInvocationIndex;
    uint row = invocation / lanes, lane = invocation % lanes;
    if (row >= sums.height) return;
    Real2 line = Real2((first_row + row) % plane_rows, (first_row + row) / plane_rows);
    Real x[POINTS_EACH], sum[POINTS_EACH];
    UNROLL(own, POINTS_EACH) {
        x[own] = Real(lane + own * lanes);
        sum[own] = 0;
    }
    for (uint index = 0; index < atoms.height; index++) {
        Real4 atom = Sources(atoms.address).at[index];
        Real off_line = dot(atom.yz - line, atom.yz - line);
        UNROLL(own, POINTS_EACH) {
            Real along = atom.x - x[own], square = along * along + off_line;
            Real inverse = inversesqrt(square);
            sum[own] += atom.w * (square > 1e-36 ? inverse : 0);
        }
    }
    UNROLL(own, POINTS_EACH) {
        if (lane + own * lanes < sums.width) AT(Reals, sums, row, lane + own * lanes) += sum[own];
    }
}
