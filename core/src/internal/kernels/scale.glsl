// An f64 is handled as its two words, because a device may flush subnormal values in arithmetic.
layout(buffer_reference, buffer_reference_align = 8) buffer Words { uvec2 at[]; };

const uint FRACTION = 0xfffff, SIGN = 0x80000000u;

// floor(log2 |entry|) + BIAS, or 0 for zero.
uint stored_exponent(uvec2 entry) {
    uint biased = (entry.y & ~SIGN) >> 20, fraction = entry.y & FRACTION;
    if (biased != 0) return biased + BIAS - 1023;
    if (fraction != 0) return findMSB(fraction) + 32 + BIAS - 1074;
    return entry.x == 0 ? 0 : findMSB(entry.x) + BIAS - 1074;
}

// A normal value with the same digits.
uvec2 normalised(uvec2 entry) {
    if ((entry.y & ~SIGN) > FRACTION) return entry;
    return unpackDouble2x32(double(entry.y & FRACTION) * 4294967296.0lf + double(entry.x));
}
