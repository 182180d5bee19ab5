// A workgroup takes 64 entries of 16 vectors. So square a tile is read well either way round.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View from, to; Ints exponents, shifts; };

// The bits of a finite entry * 2^shift, less its sign, in a type with so many bits of fraction and
// this largest exponent. It is rounded to the nearest, and in a tie to the even.
uint64_t scale(uvec2 entry, int shift, int fraction_bits, int most) {
    int own = int(stored_exponent(entry)), biased = own - BIAS + shift + most;
    int dropped = 52 - fraction_bits + max(1 - biased, 0);
    if (own == 0 || dropped > 53) return 0;
    if (biased > 2 * most) return uint64_t(2 * most + 1) << fraction_bits;
    uvec2 normal = normalised(entry);
    uint64_t digits = packUint2x32(uvec2(normal.x, normal.y & FRACTION | FRACTION + 1));
    if (dropped > 0) digits = digits + (1ul << dropped - 1) - 1 + (digits >> dropped & 1) >> dropped;
    return (uint64_t(max(biased - 1, 0)) << fraction_bits) + digits;
}

void main() {
    View vectors = IS_INWARD != 0 ? to : from;
    uint groups_in_row = (vectors.width + 63) / 64;
    uvec2 place = uvec2(THREAD / 16, THREAD % 16);
    if (IS_INWARD == 0) place = place.yx;
    uint vector = GROUP / groups_in_row * 16 + place.x;
    UNROLL(i, 4) {
        uint at = GROUP % groups_in_row * 64 + i * 16 + place.y;
        if (vector >= vectors.height || at >= vectors.width) continue;
        uint row = at / PARTS, column = vector * PARTS + at % PARTS;
        int shift = exponents.at[at] + shifts.at[vector];
        uvec2 entry = IS_INWARD != 0 ? READ(from, row, column) : AT(Words, from, vector, at);
        uvec2 wide = unpackUint2x32(scale(entry, shift, 52, 1023)) | uvec2(0, entry.y & SIGN);
        if (IS_INWARD != 0) AT(Words, to, vector, at) = wide;
        else if (IS_SINGLE == 0) AT(Words, to, row, column) = wide;
        else AT(Uints, to, row, column) = uint(scale(entry, shift, 23, 127)) | entry.y & SIGN;
    }
}
