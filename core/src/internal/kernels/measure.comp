// A workgroup measures one vector.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments { View x, b, results; Doubles units; Uints norms; double negligible; };

shared uvec4 maxima[SIZE / SUBGROUP];

void main() {
    uint vector = GROUP;
    if (vector >= x.height) return;
    uvec4 largest = uvec4(0);
    for (uint at = THREAD; at < x.width; at += SIZE) {
        double value = AT(Doubles, x, vector, at);
        double residual = AT(Doubles, results, vector, at);
        double size = AT(Doubles, results, x.height + vector, at) + abs(AT(Doubles, b, vector, at));
        uint error = abs(residual) > negligible ? magnitude_bits(residual / size) : 0;
        largest = max(largest, uvec4(magnitude_bits(residual), magnitude_bits(value), magnitude_bits(value * units.at[at]), error));
    }
    maxima[gl_SubgroupID] = subgroupMax(largest);
    barrier();
    UNROLL(subgroup, SIZE / SUBGROUP) largest = max(largest, maxima[subgroup]);
    if (THREAD == 0) UNROLL(i, 4) norms.at[4 * vector + i] = largest[i];
}
