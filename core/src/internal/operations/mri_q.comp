// An invocation sums for two voxels, so that loading a sample takes less time than using it.
layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments { View sums, voxels, samples; };

// (cos, sin)(2 pi turns). Whole turns come off exactly, so no accuracy is lost to a large angle.
Real2 phasor(Real turns) {
    turns -= roundEven(turns);
#if DOUBLE
    // Taylor's series at a quarter of the angle, which is then doubled twice.
    double angle = turns * 1.5707963267948966LF, square = angle * angle;
    dvec2 series = dvec2(1);
    UNROLL(step, 8) {
        double power = 16 - 2 * step;
        series = 1 - series * square * dvec2(1 / (power * (power - 1)), 1 / (power * (power + 1)));
    }
    series.y *= angle;
    UNROLL(step, 2) series = dvec2(1 - 2 * series.y * series.y, 2 * series.x * series.y);
    return series;
#else
    return vec2(cos(6.2831853 * turns), sin(6.2831853 * turns));
#endif
}

void main() {
    uint first = GROUP * 256 + gl_LocalInvocationIndex;
    if (first >= voxels.height) return;
    Real3 place[2];
    Real2 sum[2] = {Real2(0), Real2(0)};
    UNROLL(own, 2) UNROLL(axis, 3) {
        place[own][axis] = AT(Reals, voxels, min(first + 128 * own, voxels.height - 1), axis);
    }
    for (uint index = 0; index < samples.height; index++) {
        Real4 source = Sources(samples.address).at[index];
        UNROLL(own, 2) sum[own] += source.w * phasor(dot(source.xyz, place[own]));
    }
    UNROLL(own, 2) UNROLL(part, 2) {
        if (first + 128 * own < voxels.height) AT(Reals, sums, first + 128 * own, part) += sum[own][part];
    }
}
