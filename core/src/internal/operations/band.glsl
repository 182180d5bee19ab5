// A Band of frames.rs, with CHANNELS bytes in a pixel. Devices address words and rows start at any
// byte, so bytes are read and written four at a time.
struct Band {
    uint64_t source, target;
    uint row_bytes, source_height, height, frames, top, padding;
};

// The first byte of the source's row that lies at `row` of the target. The edge repeats.
uint source_row(Band band, uint frame, int row) {
    return (frame * band.source_height + clamp(row + int(band.top), 0, int(band.source_height) - 1)) * band.row_bytes;
}

// Four bytes from `x` in the row that starts at `start`. The pixel at each end repeats.
uvec4 read_four(Band band, uint start, int x) {
    Uints words = Uints(band.source);
    if (x >= 0 && x + 4 <= int(band.row_bytes)) {
        uint at = start + x, shift = at % 4 * 8;
        uint word = uint(pack64(uvec2(words.at[at / 4], words.at[(at + 3) / 4])) >> shift);
        return uvec4(word) >> uvec4(0, 8, 16, 24) & 255;
    }
    uvec4 bytes;
    UNROLL(i, 4) {
        int wanted = x + int(i);
        uint channel = wanted < 0 ? CHANNELS - 1 - uint(-1 - wanted) % CHANNELS : uint(wanted) % CHANNELS;
        uint at = start + (wanted < 0 ? channel : min(uint(wanted), band.row_bytes - CHANNELS + channel));
        bytes[i] = words.at[at / 4] >> at % 4 * 8 & 255;
    }
    return bytes;
}

// Writes those of four bytes that lie within the row. `x` is a multiple of four.
void write_four(Band band, uint frame, uint row, uint x, uvec4 bytes) {
    if (x >= band.row_bytes) return;
    Uints words = Uints(band.target);
    uint at = (frame * band.height + row) * band.row_bytes + x;
    uint word = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
    if (band.row_bytes % 4 == 0) {
        words.at[at / 4] = word;
        return;
    }
    // Neighbours share these words, which start as zeros.
    uint kept = word & ~0u >> 32 - 8 * min(band.row_bytes - x, 4);
    uvec2 pair = unpack32(uint64_t(kept) << at % 4 * 8);
    UNROLL(i, 2) if (pair[i] != 0) atomicOr(words.at[at / 4 + i], pair[i]);
}
