// An invocation takes one complex entry.
layout(local_size_x = SIZE) in;
layout(push_constant) uniform Arguments { View vectors; Scalars phases; uint undoes; };

void main() {
    uint at = GROUP * SIZE + gl_LocalInvocationIndex, width = vectors.width / 2;
    uint row = at / width, column = at % width;
    if (row >= vectors.height) return;
    Scalar phase = phases.at[column] * Scalar(1, undoes != 0 ? -1 : 1);
    at = row * (vectors.down / 2) + column;
    Scalars(vectors.address).at[at] = times(Scalars(vectors.address).at[at], phase);
}
