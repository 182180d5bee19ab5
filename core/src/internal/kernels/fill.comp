layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View target; uint is_diagonal, first, step_size; };

void main() {
    uint column = GROUP * 256 + gl_LocalInvocationIndex;
    if (column < target.width) AT(Reals, target, column * is_diagonal, column) = Real(first + column * step_size);
}
