// A workgroup converts 1024 entries of one row.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View from, to; uint adds; };

#if DOUBLE && !FROM_DOUBLE
#define READ(row, column) widen(AT(Uints, from, row, column))
#else
#define READ(row, column) AT(Reals, from, row, column)
#endif

#if TO_DOUBLE
#define Target double
#define Targets Doubles
#else
#define Target float
#define Targets Floats
#endif

void main() {
    uint groups_in_row = (to.width + 1023) / 1024;
    uint row = GROUP / groups_in_row, first = GROUP % groups_in_row * 1024 + gl_LocalInvocationIndex;
    if (row >= to.height) return;

    Target values[4];
    UNROLL(i, 4) values[i] = Target(READ(row, min(first + i * 256, to.width - 1)));
    UNROLL(i, 4) {
        uint column = first + i * 256;
        if (column < to.width) {
            if (adds != 0) values[i] += AT(Targets, to, row, column);
            AT(Targets, to, row, column) = values[i];
        }
    }
}
