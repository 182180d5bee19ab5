layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    View band;
    Uints known, found;
    uint top;
};

#define ENTRY(table, row, column) table.at[(row) * band.width + (column)]

#if PASS < 2

shared uint row_maxima[ROWS];

// A survey. A workgroup takes ROWS rows of 1024 columns.
void main() {
    uint groups_in_row = (band.width + 1023) / 1024;
    uint first_row = GROUP / groups_in_row * ROWS;
    uint first_column = GROUP % groups_in_row * 1024 + THREAD;
    if (first_row >= band.height) return;
    if (THREAD < ROWS) row_maxima[THREAD] = 0;
    barrier();

    uvec4 columns = min(first_column + 256 * uvec4(0, 1, 2, 3), band.width - 1);
    uvec4 column_shifts, column_maxima = uvec4(0);
    UNROLL(j, 4) column_shifts[j] = PASS == 0 ? 0 : BIAS - ENTRY(known, 1, columns[j]);
    for (uint base = 0; base < ROWS; base += 4) {
        uvec4 rows = min(first_row + base + uvec4(0, 1, 2, 3), band.height - 1);
        uvec2 entries[4][4];
        UNROLL(i, 4) UNROLL(j, 4) entries[i][j] = AT(Words, band, rows[i], columns[j]);
        UNROLL(i, 4) {
            uint row_shift = PASS == 0 ? 0 : BIAS - ENTRY(known, 0, top + rows[i]);
            uint largest = 0;
            UNROLL(j, 4) {
                uint stored = stored_exponent(entries[i][j]);
                largest = max(largest, stored == 0 ? 0 : stored + column_shifts[j]);
                column_maxima[j] = max(column_maxima[j], stored == 0 ? 0 : stored + row_shift);
            }
            largest = subgroupMax(largest);
            if (gl_SubgroupInvocationID == 0) atomicMax(row_maxima[base + i], largest);
        }
    }
    UNROLL(j, 4) if (first_column + 256 * j < band.width) atomicMax(ENTRY(found, 1, columns[j]), column_maxima[j]);
    barrier();
    if (THREAD < min(ROWS, band.height - first_row)) atomicMax(ENTRY(found, 0, top + first_row + THREAD), row_maxima[THREAD]);
}

#elif PASS == 2

shared int leads[256 / SUBGROUP];

// The choice, in one workgroup.
void main() {
    int lead = 0;
    for (uint at = THREAD; at < band.width; at += 256)
        lead += int(ENTRY(known, 0, at) + ENTRY(known, 3, at) - ENTRY(known, 1, at) - ENTRY(known, 2, at));
    leads[gl_SubgroupID] = subgroupAdd(lead);
    barrier();
    lead = 0;
    UNROLL(subgroup, 256 / SUBGROUP) lead += leads[subgroup];
    uvec2 chosen = lead > COLUMNS_FIRST_LEAD ? uvec2(2, 1) : uvec2(0, 3);
    for (uint at = THREAD; at < band.width; at += 256) UNROLL(i, 2) ENTRY(found, i, at) = ENTRY(known, chosen[i], at);
}

#else

// entry * 2^shift. What would be subnormal becomes zero: beside the row's 1, it is nothing. What
// overflows becomes infinite.
double scale(uvec2 entry, int shift) {
    int stored = int(stored_exponent(entry)), biased = stored - BIAS + shift + 1023;
    if (stored == 0 || biased <= 0) return 0.0lf;
    if (biased > 2046) return packDouble2x32(uvec2(0, 2047 << 20));
    uvec2 normal = normalised(entry);
    return packDouble2x32(uvec2(normal.x, entry.y & SIGN | biased << 20 | normal.y & FRACTION));
}

shared double sums[256 / SUBGROUP];

// The scaling. A workgroup takes one row.
void main() {
    uint row = GROUP;
    if (row >= band.height) return;
    double sum = 0;
    int shift = 2 * BIAS - int(ENTRY(known, 0, top + row));
    for (uint first = THREAD; first < band.width; first += 1024) {
        uvec2 entries[4];
        UNROLL(i, 4) entries[i] = AT(Words, band, row, min(first + i * 256, band.width - 1));
        UNROLL(i, 4) {
            uint column = first + i * 256;
            if (column < band.width) {
                double scaled = scale(entries[i], shift - int(ENTRY(known, 1, column)));
                AT(Doubles, band, row, column) = scaled;
                sum += abs(scaled);
            }
        }
    }
    sums[gl_SubgroupID] = subgroupAdd(sum);
    barrier();
    if (THREAD != 0) return;
    sum = 0;
    UNROLL(subgroup, 256 / SUBGROUP) sum += sums[subgroup];
    Doubles(found).at[row] = sum;
}

#endif
