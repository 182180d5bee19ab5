// An invocation takes EACH vectors of 16 bytes. It loads them all first, so that the loads overlap.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { Vector at[]; };
layout(push_constant) uniform Arguments { uint64_t result; uint vectors, zero; uint64_t inputs[INPUTS]; };

#define INPUT(index) loaded[i][index]
#define OUTPUT(value) if (first + i * 256 < vectors) Vectors(result).at[first + i * 256] = value
// A compiler that saw a number could turn 0 * NaN into 0, so it is mixed with a zero that it cannot see.
// So is every second operand, or a - a could become 0 and a / a could become 1.
#define HIDDEN(value) from_bits(bits_of(value) | Word(zero))
#if DOUBLE
#define NUMBER(single_bits, low, high) Vector(packDouble2x32(uvec2(low, high) ^ zero))
#else
#define NUMBER(single_bits, low, high) Vector(from_bits(single_bits ^ zero))
#endif

void main() {
    uint first = GROUP * EACH * 256 + gl_LocalInvocationIndex;
    Vector loaded[EACH][INPUTS];
    UNROLL(i, EACH) UNROLL(j, INPUTS) loaded[i][j] = Vectors(inputs[j]).at[min(first + i * 256, vectors - 1)];
    UNROLL(i, EACH) { PROGRAM }
}
