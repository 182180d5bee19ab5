// A workgroup counts a share of a unit in shared memory. Each bin has 32 counters, one in each bank,
// and neighbours use different ones, so that a run of equal values is as fast as noise.
layout(local_size_x = 384) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { uvec4 at[]; };
layout(push_constant) uniform Arguments { Vectors pixels; View counts; uint bytes, unit_bytes, shares; };

// The workgroup's size is a multiple of three, so an invocation's vectors all start in one channel.
const uint THREADS = 384, COPIES = 32 / CHANNELS, AHEAD = 4;

shared uint counters[256 * 32];

#define COUNT(vector, byte) atomicAdd(counters[bitfieldExtract(vector[byte / 4], int(byte % 4 * 8), 8) * 32 + banks[byte % CHANNELS]], 1)

void main() {
    uint unit = GROUP / shares, id = gl_LocalInvocationIndex;
    if (unit >= counts.height) return;
    uint share_bytes = (unit_bytes + shares - 1) / shares, offset = GROUP % shares * share_bytes;
    uint start = unit * unit_bytes + offset, end = min(unit * unit_bytes + min(offset + share_bytes, unit_bytes), bytes);
    if (start >= end) return;
    for (uint i = id; i < 256 * 32; i += THREADS) counters[i] = 0;
    barrier();

    uint first = start / 16 + id, last = (end - 1) / 16, banks[CHANNELS];
    UNROLL(i, CHANNELS) banks[i] = id % 32 / CHANNELS % COPIES * CHANNELS + (first + i) % CHANNELS;
    for (uint base = first; base <= last; base += AHEAD * THREADS) {
        uvec4 loaded[AHEAD];
        UNROLL(i, AHEAD) loaded[i] = pixels.at[min(base + i * THREADS, last)];
        UNROLL(i, AHEAD) {
            uint at = (base + i * THREADS) * 16;
            if (at >= start && at + 16 <= end) {
                UNROLL(byte, 16) COUNT(loaded[i], byte);
            } else if (at < end) {
                UNROLL(byte, 16) if (at + byte >= start && at + byte < end) COUNT(loaded[i], byte);
            }
        }
    }
    barrier();

    for (uint count = id; count < 256 * CHANNELS; count += THREADS) {
        uint bin = count / CHANNELS, channel = count % CHANNELS, sum = 0;
        UNROLL(copy, COPIES) sum += counters[bin * 32 + (copy + bin) % COPIES * CHANNELS + channel];
        if (sum != 0) atomicAdd(AT(Uints, counts, unit, channel * 256 + bin), sum);
    }
}
