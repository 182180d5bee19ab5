//! Small files that claim to be huge. This is the only test in its process, so that the peak of
//! the process's memory is its own.

#[expect(dead_code, reason = "the `formats` tests use the rest")]
#[path = "formats/build.rs"]
mod build;

use rowband_formats::{self as formats, ReadOptions};

fn refusal(content: Vec<u8>, max_size: Option<usize>) -> String {
    let options = ReadOptions { max_size, ..ReadOptions::default() };
    let shape = |loaded: formats::Loaded| loaded.array.shape().to_vec();
    formats::read_bytes("a", content.into(), &options).map(shape).unwrap_err().to_string()
}

#[test]
fn a_huge_size_or_expansion_is_refused_in_little_memory() {
    let market = |rest: &str| format!("%%MatrixMarket matrix {rest}").into_bytes();
    let npy = |shape: &[usize]| build::npy("<f8", false, shape, &[0; 8]);
    let mut lying_variable = build::mat_dense("A", &[1, 1], &[0.0]);
    lying_variable[4..8].copy_from_slice(&(3u32 << 30).to_le_bytes());
    let zeros = build::gzip(&b"0 0 0 0\n".repeat(1 << 17));
    for (content, message) in [
        (market("coordinate real general\n9999999 9999999 1\n1 1 1"), "--max-size"),
        (market("coordinate real general\n20000 20000 1\n1 1 1"), "--max-size"),
        (market("coordinate real general\n2 2 99999999999\n1 1 1"), "promised"),
        (market("array real general\n8000 8000\n1"), "promised"),
        (market("array real general\n9999999999999 9999999999999\n1"), "larger than any memory"),
        (b"1000000001 1000000000\n1 2 3".to_vec(), "expected 1000000001 values"),
        (npy(&[1 << 24, 1 << 24]), "--max-size"),
        (npy(&[1 << 50, 0]), "--max-size"),
        (npy(&[8000, 8000]), "cut short"),
        (build::npz(&[("A", npy(&[8000, 8000]))]), "cut short"),
        (build::scipy("coo", [1 << 24; 2], &[0], &[], &[("row", &[]), ("col", &[])]), "--max-size"),
        (build::mat(&[build::mat_dense("A", &[8000, 8000], &[0.0])]), "cannot fill"),
        (build::mat(&[build::mat_sparse("A", &[1 << 30, 1], [&[], &[0, 0]], &[])]), "--max-size"),
        (build::mat(&[build::mat_compressed(&lying_variable)]), "--max-"),
        (zeros.repeat(1000), "--max-expansion"),
    ] {
        let refusal = refusal(content, None);
        assert!(refusal.contains(message), "{refusal}");
    }
    assert!(refusal(zeros, Some(1000)).contains("limit of 1000 bytes; --max-size"));

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<usize>().unwrap() * 1024 < 100_000_000, "the peak was {peak} KiB");
}
