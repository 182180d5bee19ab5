// An invocation writes four bytes of the picture.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { Uints sums, picture; uint size, samples; };

void main() {
    uint word = GROUP * 256 + gl_LocalInvocationIndex, levels = 0;
    if (4 * word >= size) return;
    UNROLL(part, 4) {
        uint at = min(4 * word + part, size - 1), channel = at % 3;
        uint sum = bitfieldExtract(sums.at[at / 3 * 2 + channel / 2], int(channel % 2 * 16), 16);
        levels |= (sum + samples / 2) >> findMSB(samples) << (8 * part);
    }
    picture.at[word] = levels;
}
