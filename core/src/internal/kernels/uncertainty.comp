// An invocation takes one entry of VECTORS vectors.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View b, results; Doubles weights; Uints largest; double roundoff; };

void main() {
    uint groups_in_row = (b.width + 255) / 256;
    uint at = GROUP % groups_in_row * 256 + THREAD;
    uint first = GROUP / groups_in_row * VECTORS;
    if (at >= b.width) return;
    uint bits = 0;
    for (uint vector = first; vector < min(first + VECTORS, b.height); vector++) {
        double size = AT(Doubles, results, b.height + vector, at) + abs(AT(Doubles, b, vector, at));
        double uncertainty = fma(roundoff, size, abs(AT(Doubles, results, vector, at)));
        if (weights.at[vector] > 0) bits = max(bits, magnitude_bits(uncertainty * weights.at[vector]));
    }
    atomicMax(largest.at[at], bits);
}
