layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View pivot_row, below; uint count; };

void main() {
    uint place = GROUP * 256 + gl_LocalInvocationIndex;
#if VARIANT == 0
    if (place < below.height) AT(Floats, below, place, 0) /= AT(Floats, pivot_row, 0, 0);
#else
    uint row = place / below.height, column = 1 + place % below.height;
    if (row < below.height) AT(Floats, below, row, column) -= AT(Floats, below, row, 0) * AT(Floats, pivot_row, 0, column);
#endif
}
