// An invocation takes one column.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View band; Uints condition; };

void main() {
    uint column = GROUP * 256 + gl_LocalInvocationIndex, last = band.height - 1;
    if (column >= band.width || condition.at[0] == 0) return;
    for (uint row = 0; row < last; row++) AT(Reals, band, row, column) = Real(row == column);
    AT(Reals, band, last, column) = Real(column);
}
