// A workgroup counts `share` bytes. It has as many threads as there are bins.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments { View source, target; uint share; };

shared uint counters[256];

uint byte_at(uint place) { return Uints(source.address).at[place / 4] >> place % 4 * 8 & 255; }

void main() {
    uint id = gl_LocalInvocationIndex, start = GROUP * share, end = min(start + share, source.height * source.width);
    Uints counts = Uints(target.address);
#if VARIANT == 0
    if (start + id < end) atomicAdd(counts.at[byte_at(start + id)], 1);
#elif VARIANT == 1
    for (uint place = start; place < end; place++) if (byte_at(place) == id) atomicAdd(counts.at[id], 1);
#elif VARIANT == 2
    uint own = 0;
    for (uint place = start; place < end; place++) if (byte_at(place) == id) own++;
    if (own != 0) atomicAdd(counts.at[id], own);
#else
    counters[id] = 0;
    barrier();
    for (uint place = start + id; place < end; place += 256) atomicAdd(counters[byte_at(place)], 1);
    barrier();
    if (counters[id] != 0) atomicAdd(counts.at[id], counters[id]);
#endif
}
