// A workgroup converts 1024 entries of one row.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View from, to; Floats weights; };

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
            if (ADDS != 0) values[i] = fma(values[i], Targets(weights).at[row], AT(Targets, to, row, column));
            AT(Targets, to, row, column) = DROPS_SIGNS != 0 ? abs(values[i]) : values[i];
        }
    }
}
