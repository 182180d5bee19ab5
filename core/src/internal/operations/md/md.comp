// The stages of a step, of which STAGE names one. An invocation has one particle or one cell.
layout(local_size_x = 128) in;

struct Particle {
    uvec3 place; uint id;
    vec3 velocity; uint partner;
    vec3 force; uint neighbours;
    float potential, virial; uint overlap_step, padding;
};

layout(buffer_reference, buffer_reference_align = 16) buffer Places { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Particles { Particle at[]; };

struct Sums { int64_t force[3], energy, virial; uint partner, padding; };
layout(buffer_reference, buffer_reference_align = 8) buffer AllSums { Sums at[]; };

layout(push_constant) uniform Arguments {
    Places places;
    Particles particles;
    Places anchors;
    Uints heads, lists, stale_at;
    float grains[3];
    uint cell_counts[3], count, first, own, capacity, step;
    float cutoff, skin, overlap, time_step, keep, noise;
    uint seed, is_observed, layer;
};

#define GRAIN vec3(grains[0], grains[1], grains[2])
#define CELLS uvec3(cell_counts[0], cell_counts[1], cell_counts[2])
#define IS_STALE (stale_at.at[0] == step)
#define LAYER_OF(index) (IS_LAYERED != 0 ? (index) / LAYER : 0)
#define FIXED 16777216.0
#define NOBODY 0xffffffffu

vec3 gap(uvec4 to, uvec4 from) { return vec3(ivec3(to.xyz - from.xyz)) * GRAIN; }

uvec3 cell_of(uvec4 place) { return uvec3(u64vec3(place.xyz) * u64vec3(CELLS) >> 32); }

uint cell_index(uint of_layer, uvec3 cell) { return ((of_layer * CELLS.z + cell.z) * CELLS.y + cell.y) * CELLS.x + cell.x; }

uvec3 scramble(uvec3 bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    return bits ^ bits >> 16;
}

void md_move(uint mine) {
    if (mine >= own) return;
    uvec4 place = places.at[first + mine];
    uvec3 bits = scramble(scramble(3 * place.w + uvec3(0, 1, 2)) ^ scramble(seed ^ scramble(uvec3(step))));
    vec3 kicked = particles.at[mine].velocity + 0.5 * time_step * particles.at[mine].force;
    vec3 velocity = keep * kicked + noise * (vec3(ivec3(bits)) / 2147483648.0);
    vec3 way = clamp(0.5 * time_step * (kicked + velocity) / GRAIN, -2e9, 2e9);
    particles.at[mine].velocity = velocity;
    places.at[first + mine] = place + uvec4(ivec3(roundEven(way)), 0);
}

void md_watch(uint index) {
    if (index >= count) return;
    vec3 moved = gap(places.at[index], anchors.at[index]);
    if (4 * dot(moved, moved) > skin * skin) atomicExchange(stale_at.at[0], step);
}

void md_clear(uint cell) {
    if (cell <= cell_index(LAYER_OF(count - 1), CELLS - 1) && IS_STALE) heads.at[cell] = 0;
}

void md_link(uint index) {
    if (index >= count || !IS_STALE) return;
    uvec4 place = places.at[index];
    anchors.at[index] = uvec4(place.xyz, atomicExchange(heads.at[cell_index(LAYER_OF(index), cell_of(place))], index + 1));
}

// What the pairs of one particle add up to.
i64vec3 force = i64vec3(0);
i64vec2 energy_and_virial = i64vec2(0);
uint partner = NOBODY;

// 4 (r^-12 - r^-6) and r . F, from r^-2.
vec2 lennard_jones(float inverse_square) {
    float sixth = inverse_square * inverse_square * inverse_square;
    return sixth * vec2(4 * sixth - 4, 48 * sixth - 24);
}

void add_pair(uvec4 place, uvec4 other) {
    vec3 apart = gap(place, other);
    float square = dot(apart, apart);
    if (square >= cutoff * cutoff) return;
    if (square < overlap * overlap) {
        partner = min(partner, other.w);
        return;
    }
    float inverse = 1 / square;
    vec2 terms = lennard_jones(inverse);
    force += i64vec3(apart * (terms.y * inverse * FIXED));
    if (is_observed != 0) {
        terms.x -= lennard_jones(1 / (cutoff * cutoff)).x;
        energy_and_virial += i64vec2(terms * FIXED);
    }
}

// Lists all that were within reach when the cells were filled, and counts them. Those that the list
// has no room for are added at once.
uint walk_cells(uint mine, uvec4 place) {
    uvec4 anchor = anchors.at[first + mine];
    uvec3 before = cell_of(anchor) + CELLS - 1, spans = min(CELLS, 3);
    uint found = 0;
    for (uint z = 0; z < spans.z; z++) for (uint y = 0; y < spans.y; y++) for (uint x = 0; x < spans.x; x++) {
        for (uint link = heads.at[cell_index(layer, (before + uvec3(x, y, z)) % CELLS)]; link != 0;) {
            uint other = link - 1;
            uvec4 other_anchor = anchors.at[other];
            link = other_anchor.w;
            vec3 apart = gap(anchor, other_anchor);
            if (other == first + mine || dot(apart, apart) >= (cutoff + skin) * (cutoff + skin)) continue;
            if (found < capacity) lists.at[found * own + mine] = other;
            else add_pair(place, places.at[other]);
            found++;
        }
    }
    return found;
}

void md_force(uint mine) {
    if (mine >= own) return;
    uvec4 place = places.at[first + mine];
    uint neighbours = particles.at[mine].neighbours;
    if (IS_LAYERED != 0 || IS_STALE || neighbours > capacity) particles.at[mine].neighbours = neighbours = walk_cells(mine, place);
#if IS_LAYERED
    if (layer < LAYER_OF(count - 1)) {
        Sums before = AllSums(lists).at[mine];
        force += i64vec3(before.force[0], before.force[1], before.force[2]);
        energy_and_virial += i64vec2(before.energy, before.virial);
        partner = min(partner, before.partner);
    }
    if (layer > 0) {
        AllSums(lists).at[mine] = Sums(int64_t[](force.x, force.y, force.z), energy_and_virial.x, energy_and_virial.y, partner, 0);
        return;
    }
#endif

    // Four loads are in flight at once, since each waits for its index.
    uint listed = min(neighbours, capacity);
    for (uint slot = 0; slot < listed; slot += 4) {
        uvec4 others[4];
        UNROLL(next, 4) others[next] = places.at[lists.at[min(slot + next, listed - 1) * own + mine]];
        UNROLL(next, 4) if (slot + next < listed) add_pair(place, others[next]);
    }

    vec3 total = vec3(force) / FIXED;
    particles.at[mine].force = total;
    particles.at[mine].velocity += 0.5 * time_step * total;
    if (partner != NOBODY && particles.at[mine].partner == 0) {
        particles.at[mine].partner = partner + 1;
        particles.at[mine].overlap_step = step;
    }
    if (is_observed != 0) {
        particles.at[mine].place = place.xyz;
        particles.at[mine].potential = float(energy_and_virial.x) / (2 * FIXED);
        particles.at[mine].virial = float(energy_and_virial.y) / (2 * FIXED);
    }
}

void main() {
    STAGE(GROUP * 128 + gl_LocalInvocationIndex);
}
