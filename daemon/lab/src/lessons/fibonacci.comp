layout(local_size_x = SUBGROUP) in;
layout(push_constant) uniform Arguments { View source, target; uint count; };

void main() {
    if (gl_LocalInvocationIndex != 0) return;
    Uints stored = Uints(target.address);
    uvec2 pair = uvec2(stored.at[0], stored.at[1]);
    for (uint term = 0; term < count; term++) pair = uvec2(pair.y, pair.x + pair.y);
    UNROLL(i, 2) stored.at[i] = pair[i];
}
