layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View source, target; uint count; };

// The threads that share a row.
const uint TEAM = VARIANT == 0 ? 1 : 256;

shared float minima[256];

void main() {
    uint id = gl_LocalInvocationIndex, row = GROUP * (256 / TEAM) + id / TEAM;
    if (row >= source.height) return;
    float least = AT(Floats, source, row, 0);
    for (uint column = id % TEAM; column < source.width; column += TEAM) least = min(least, AT(Floats, source, row, column));
    for (uint kept = TEAM / 2; kept > 0; kept /= 2) {
        if (id >= kept && id < 2 * kept) minima[id] = least;
        barrier();
        if (id < kept) least = min(least, minima[id + kept]);
    }
    if (id % TEAM == 0) AT(Floats, target, row, 0) = least;
}
