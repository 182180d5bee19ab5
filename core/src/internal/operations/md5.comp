// An invocation spells one tail, and hashes it behind every head. Only the first WORDS words of the
// message and its length are not zero, and the compiler drops the rest.
layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
    View heads, alphabet;
    Uints find;
    uint64_t first_tail;
    uvec4 digest;
    uint tails, size, head_size;
};

// floor(2^32 |sin(step + 1)|)
const uint SINES[64] = {
    0xd76aa478u, 0xe8c7b756u, 0x242070dbu, 0xc1bdceeeu, 0xf57c0fafu, 0x4787c62au, 0xa8304613u, 0xfd469501u,
    0x698098d8u, 0x8b44f7afu, 0xffff5bb1u, 0x895cd7beu, 0x6b901122u, 0xfd987193u, 0xa679438eu, 0x49b40821u,
    0xf61e2562u, 0xc040b340u, 0x265e5a51u, 0xe9b6c7aau, 0xd62f105du, 0x02441453u, 0xd8a1e681u, 0xe7d3fbc8u,
    0x21e1cde6u, 0xc33707d6u, 0xf4d50d87u, 0x455a14edu, 0xa9e3e905u, 0xfcefa3f8u, 0x676f02d9u, 0x8d2a4c8au,
    0xfffa3942u, 0x8771f681u, 0x6d9d6122u, 0xfde5380cu, 0xa4beea44u, 0x4bdecfa9u, 0xf6bb4b60u, 0xbebfbc70u,
    0x289b7ec6u, 0xeaa127fau, 0xd4ef3085u, 0x04881d05u, 0xd9d4d039u, 0xe6db99e5u, 0x1fa27cf8u, 0xc4ac5665u,
    0xf4292244u, 0x432aff97u, 0xab9423a7u, 0xfc93a039u, 0x655b59c3u, 0x8f0ccc92u, 0xffeff47du, 0x85845dd1u,
    0x6fa87e4fu, 0xfe2ce6e0u, 0xa3014314u, 0x4e0811a1u, 0xf7537e82u, 0xbd3af235u, 0x2ad7d2bbu, 0xeb86d391u
};
const uint ROTATIONS[16] = {7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21};
const uvec4 START = uvec4(0x67452301u, 0xefcdab89u, 0x98badcfeu, 0x10325476u);

// Step `n` of 64. It is a macro so that every index is a constant.
#define STEP(n, a, b, mixed, word) \
    a += (mixed) + message[(word) % 16] + SINES[n]; \
    a = b + (a << ROTATIONS[(n) / 16 * 4 + (n) % 4] | a >> (32 - ROTATIONS[(n) / 16 * 4 + (n) % 4]));
#define FIRST(n, a, b, c, d) STEP(n, a, b, d ^ (b & (c ^ d)), n)
#define SECOND(n, a, b, c, d) STEP(n, a, b, c ^ (d & (b ^ c)), 5 * (n) + 1)
#define THIRD(n, a, b, c, d) STEP(n, a, b, b ^ c ^ d, 3 * (n) + 5)
#define FOURTH(n, a, b, c, d) STEP(n, a, b, c ^ (b | ~d), 7 * (n))
#define FOUR(KIND, n) KIND(n, a, b, c, d) KIND(n + 1, d, a, b, c) KIND(n + 2, c, d, a, b) KIND(n + 3, b, c, d, a)
#define ROUND(KIND, n) FOUR(KIND, n) FOUR(KIND, n + 4) FOUR(KIND, n + 8) FOUR(KIND, n + 12)

bool has_digest(uint message[16]) {
    uint a = START.x, b = START.y, c = START.z, d = START.w;
    ROUND(FIRST, 0) ROUND(SECOND, 16) ROUND(THIRD, 32) ROUND(FOURTH, 48)
    return uvec4(a, b, c, d) == digest - START;
}

void main() {
    uint invocation = GROUP * 128 + gl_LocalInvocationIndex;
    if (invocation >= tails) return;
    uint64_t tail = first_tail + invocation, digits = tail;
    uint message[16];
    UNROLL(word, 16) message[word] = word == 14 ? 8 * size : 0;
    for (uint at = head_size; at <= size; at++) {
        uint64_t rest = digits / alphabet.width;
        uint character = at == size ? 0x80 : AT(Uints, alphabet, 0, uint(digits - rest * alphabet.width));
        UNROLL(word, WORDS) message[word] |= word == at / 4 ? character << (at % 4 * 8) : 0;
        digits = rest;
    }
    uint beside_head = message[0], head_mask = uint((1ul << 8 * head_size) - 1);
    for (uint head = 0; head < heads.width; head++) {
        message[0] = beside_head | (Uints(heads.address).at[head] & head_mask);
        if (has_digest(message)) {
            uvec4 found = uvec4(size + 1, head, unpackUint2x32(tail));
            UNROLL(word, 4) find.at[word] = found[word];
        }
    }
}
