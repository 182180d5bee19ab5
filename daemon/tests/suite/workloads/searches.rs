//! `sad` and `md5`.

use super::{assert_refused, cpu, each_kind, run};
use crate::common::teams;
use rowband_core::internal::array::Array;
use rowband_core::internal::random::Random;

/// Noise with few levels, so that many sums tie.
fn frame(height: usize, width: usize, seed: u64) -> Array {
    let mut random = Random::new(seed);
    Array::new(&[height, width], (0..height * width).map(|_| 85 * random.below(4) as u8).collect())
}

#[test]
fn sad_finds_a_known_move() {
    let reference = frame(70, 67, 1);
    let mut moved = reference.values::<u8>().to_vec();
    moved.rotate_left(3 * 67 - 5);
    for options in each_kind() {
        let found = run(
            "sad range=5",
            &[Array::new(&[70, 67], moved.clone()), reference.clone()],
            &options,
        );
        assert_eq!(found.arrays[0].shape(), [4, 4, 3]);
        for row in found.arrays[0].values::<i32>().chunks(12) {
            assert_eq!(row[3..], [3, -5, 0].repeat(3));
            assert!(row[1] >= 0, "a match lies inside the reference");
        }
        let flat = Array::new(&[32, 32], vec![7u8; 1024]);
        assert_eq!(run("sad", &[flat.clone(), flat], &options).arrays[0].values::<i32>(), [0; 12]);
    }
}

#[test]
fn sad_agrees_at_every_block_and_range() {
    for (block, range, height, width) in
        [(1, 2, 7, 9), (5, 17, 41, 43), (16, 16, 83, 99), (32, 127, 65, 290)]
    {
        let line = format!("sad block={block} range={range}");
        let frames = [1, 2].map(|seed| frame(height, width, seed));
        let expected = run(&line, &frames, &cpu()).arrays;
        for options in teams(&["vk0", "vk0,cpu"]) {
            assert_eq!(run(&line, &frames, &options).arrays, expected, "{line}");
        }
    }
}

#[test]
fn sad_refuses_frames_that_do_not_match() {
    assert_refused(
        "sad",
        &[frame(32, 48, 1), frame(32, 40, 1)],
        "48 x 32, and REFERENCE is 40 x 32",
    );
    assert_refused("sad", &[frame(8, 48, 1), frame(8, 48, 1)], "holds no block of 16");
    assert_refused(
        "sad block=0",
        &[frame(8, 8, 1), frame(8, 8, 1)],
        "--block must be from 1 to 32",
    );
    assert_refused(
        "sad block=1",
        &[frame(1, 1, 1), Array::new(&[1, 1], vec![0.5])],
        "whole numbers",
    );
}

#[test]
fn md5_finds_known_strings() {
    // The digests are those of Python's hashlib.
    for (text, alphabet, digest) in [
        ("", "ab", "d41d8cd98f00b204e9800998ecf8427e"),
        ("z", "xyz", "fbade9e36a3f36d3d676c1b808451dd7"),
        ("zzz", "abcdefghijklmnopqrstuvwxyz", "f3abb86bd34cf4d52698f14c0da1dc60"),
        ("9071", "0123456789", "4271846620d203fd0511c422d483cdbd"),
        ("cabbaca", "abcc", "79fafb8c118acdd9dfd837274459601a"),
        ("1011011101111", "01", "7502684974ba28eaa7d8d75e6ede3088"),
        (&"a".repeat(55)[..], "a", "ef1772b6dff9a122358552954ad0df65"),
    ] {
        let line = format!("md5 digest={digest} alphabet={alphabet} max-length={}", text.len());
        for options in teams(&["cpu", "vk0", "vk0,vk0,cpu"]) {
            assert_eq!(run(&line, &[], &options).report.fields["found"], text);
        }
    }
}

/// The whole keyspace would take days on any device.
#[test]
fn md5_stops_at_the_match() {
    let line = "md5 digest=900150983cd24fb0d6963f7d28e17f72 alphabet=abcdefghijklmnopqrstuvwxyz max-length=11";
    for options in teams(&["cpu", "vk0", "vk0,vk0"]) {
        assert_eq!(run(line, &[], &options).report.fields["found"], "abc");
    }
}

#[test]
fn md5_says_when_nothing_matches() {
    let search = "md5 digest=900150983cd24fb0d6963f7d28e17f72";
    for options in each_kind() {
        let report = run(&format!("{search} alphabet=abc max-length=2"), &[], &options).report;
        assert!(report.fields.is_empty() && report.warnings[0].contains("no string"));
    }
    assert_refused(&format!("{search} alphabet=0123456789 max-length=20"), &[], "--max-length 15");
    assert_refused(&format!("{search} alphabet=é max-length=2"), &[], "ASCII");
    assert_refused("md5 digest=9001 alphabet=a max-length=2", &[], "32 hexadecimal digits");
}
