layout(local_size_x = SUBGROUP) in;
layout(push_constant) uniform Arguments { View source, target; uint count; };

void main() {
    Reals operands = Reals(source.address);
    if (gl_LocalInvocationIndex == 0) Reals(target.address).at[0] = fma(operands.at[0], operands.at[1], operands.at[2]);
}
