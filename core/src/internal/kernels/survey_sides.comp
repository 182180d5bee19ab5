// An invocation takes ROWS rows of one column of reals.
layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments { View stored; Ints exponents; Uints spreads; };

void main() {
    uint groups_in_row = (stored.width + 63) / 64;
    uint column = GROUP % groups_in_row * 64 + THREAD, first = GROUP / groups_in_row * ROWS;
    if (column >= stored.width) return;
    uint largest = 0, least = 0;
    for (uint row = first; row < min(first + ROWS, stored.height); row++) {
        uvec2 entry = READ(stored, row, column);
        uint own = stored_exponent(entry), scaled = own + exponents.at[row * PARTS + column % PARTS];
        uint word = scaled << KEPT_BITS | (normalised(entry).y & FRACTION) >> 20 - KEPT_BITS;
        largest = max(largest, own == 0 ? 0 : own > BIAS + 1023 ? ~0u : word);
        least = max(least, own == 0 ? 0 : 2 * BIAS - scaled);
    }
    atomicMax(spreads.at[column / PARTS * 2], largest);
    atomicMax(spreads.at[column / PARTS * 2 + 1], least);
}
