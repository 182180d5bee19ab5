// Copies `count` words. They are read in runs of `width`, which start `stride` apart.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { uint64_t source, target; uint count, width, stride; };

void main() {
    uint first = GROUP * 256 * WORDS + gl_LocalInvocationIndex;
    uint words[WORDS];
    UNROLL(turn, WORDS) {
        uint at = min(first + 256 * turn, count - 1);
        words[turn] = Uints(source).at[at < width ? at : at / width * stride + at % width];
    }
    UNROLL(turn, WORDS) {
        if (first + 256 * turn < count) Uints(target).at[first + 256 * turn] = words[turn];
    }
}
