// Entries are handled as bits, because a device may flush subnormal values in arithmetic.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    View matrix;
    Uints row_exponents, column_exponents;
    Doubles row_sums;
};
layout(buffer_reference, buffer_reference_align = 8) buffer Words { uvec2 at[]; };

const uint FRACTION = 0xfffff, SIGN = 0x80000000u;

// floor(log2 |entry|) + BIAS, or 0 for zero.
uint stored_exponent(uvec2 entry) {
    uint biased = (entry.y & ~SIGN) >> 20, fraction = entry.y & FRACTION;
    if (biased != 0) return biased + BIAS - 1023;
    if (fraction != 0) return findMSB(fraction) + 32 + BIAS - 1074;
    return entry.x == 0 ? 0 : findMSB(entry.x) + BIAS - 1074;
}

// entry * 2^shift. What would be subnormal becomes zero: beside the row's 1, it is nothing.
double scale(uvec2 entry, int shift) {
    int stored = int(stored_exponent(entry)), biased = stored - BIAS + shift + 1023;
    if (stored == 0 || biased <= 0) return 0.0lf;
    uvec2 normal = entry;
    if (stored < BIAS - 1022) normal = unpackDouble2x32(double(entry.y & FRACTION) * 4294967296.0lf + double(entry.x));
    return packDouble2x32(uvec2(normal.x, entry.y & SIGN | biased << 20 | normal.y & FRACTION));
}

#if PASS == 1

// A workgroup takes 32 rows of 256 columns.
void main() {
    uint groups_in_row = (matrix.width + 255) / 256, first = GROUP / groups_in_row * 32;
    uint column = GROUP % groups_in_row * 256 + THREAD, largest = 0;
    if (first >= matrix.height || column >= matrix.width) return;
    for (uint base = first; base < first + 32; base += 8) UNROLL(i, 8) {
        uint row = min(base + i, matrix.height - 1), stored = stored_exponent(AT(Words, matrix, row, column));
        largest = max(largest, stored == 0 ? 0 : stored + BIAS - row_exponents.at[row]);
    }
    atomicMax(column_exponents.at[column], largest);
}

#else

shared double sums[256 / SUBGROUP];
shared uint maxima[256 / SUBGROUP];

// A workgroup takes one row.
void main() {
    uint row = GROUP, largest = 0;
    if (row >= matrix.height) return;
    double sum = 0;
    int shift = PASS == 0 ? 0 : 2 * BIAS - int(row_exponents.at[row]);
    for (uint first = THREAD; first < matrix.width; first += 1024) {
        uvec2 entries[4];
        UNROLL(i, 4) entries[i] = AT(Words, matrix, row, min(first + i * 256, matrix.width - 1));
        UNROLL(i, 4) {
            uint column = first + i * 256;
            if (PASS == 0) {
                largest = max(largest, stored_exponent(entries[i]));
            } else if (column < matrix.width) {
                double scaled = scale(entries[i], shift - int(column_exponents.at[column]));
                AT(Doubles, matrix, row, column) = scaled;
                sum += abs(scaled);
            }
        }
    }
    if (PASS == 0) maxima[gl_SubgroupID] = subgroupMax(largest);
    else sums[gl_SubgroupID] = subgroupAdd(sum);
    barrier();
    if (THREAD != 0) return;
    sum = 0;
    UNROLL(subgroup, 256 / SUBGROUP) {
        if (PASS == 0) largest = max(largest, maxima[subgroup]);
        else sum += sums[subgroup];
    }
    if (PASS == 0) row_exponents.at[row] = largest;
    else row_sums.at[row] = sum;
}

#endif
