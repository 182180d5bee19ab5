// A workgroup converts 1024 entries of one row.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View from, to; Floats weights; };

#define ROUND 1
#define SCALE 2
#define ADD 3
#define SUM 4
#define HIGH 5
#define LOW 6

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

    Real values[4];
    UNROLL(i, 4) values[i] = READ(row, min(first + i * 256, to.width - 1));
    UNROLL(i, 4) {
        uint column = first + i * 256;
        if (column < to.width) {
#if WAY == ROUND
            values[i] = round_to_single(values[i]);
#elif WAY == SCALE
            values[i] *= Reals(weights).at[row];
#elif WAY == ADD
            values[i] = fma(values[i], Reals(weights).at[row], Real(AT(Targets, to, row, column)));
#elif WAY == SUM
            values[i] += AT(Targets, to, row, column);
#elif WAY == HIGH || WAY == LOW
            precise Real high = (values[i] + Reals(weights).at[row]) - Reals(weights).at[row];
            precise Real low = values[i] - high;
            values[i] = WAY == HIGH ? high : low;
#endif
            AT(Targets, to, row, column) = Target(values[i]);
        }
    }
}
