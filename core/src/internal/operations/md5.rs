//! A search of all short strings for one with a given MD5 digest: the integer benchmark.
//!
//! A string is a head, within the first word of the message, and a tail. Heads come from a table,
//! so an invocation spells one tail and then only hashes. Tails are numbered through all lengths,
//! shortest first, and a unit is a run of them. The search ends at the first match.

use crate::internal::array::{Array, Dtype};
use crate::internal::device::{DeviceInfo, DeviceKind};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::random::Random;
use alloc::{boxed::Box, format, string::String, sync::Arc, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;
use md5::{Digest, Md5};

pub static OPERATION: Operation = Operation {
    name: "md5",
    summary: "Search short strings for one with a given MD5 digest",
    inputs: "",
    parameters: &[
        Parameter::value("digest", "32 hexadecimal digits"),
        Parameter::value("alphabet", "The ASCII characters that a string may hold"),
        Parameter::value("max-length", "The most characters in a string"),
    ],
    prepare,
    example,
    tolerance: 0.0,
};

/// The longest message that fits one block.
const LONGEST: usize = 55;
/// Counts of strings are exact in `f64`, in which work is estimated.
const MOST_STRINGS: u64 = 1 << 53;
/// An invocation loops over the heads, and lavapipe ends its loops after 65,535 turns in all.
const MOST_HEADS: u64 = 2048;
/// Each has a [`Find`], so their results take 64 MiB at most.
const MOST_UNITS: u64 = 1 << 22;
/// Tails that are soon searched on any device: 2 million hashes at most.
const SMALL_UNIT: u64 = 1024;
/// 64 steps of about a dozen operations.
const HASH_OPERATIONS: usize = 800;

/// A result: the length plus one, the head, and the halves of the tail. Zeros mean no match.
type Find = [u32; 4];

struct Keyspace {
    digest: [u8; 16],
    alphabet: Vec<u8>,
    max_length: usize,
    /// Characters in a head, for strings of at least that length.
    head_length: usize,
}

impl Keyspace {
    fn strings(&self, length: usize) -> u64 {
        (self.alphabet.len() as u64).saturating_pow(length as u32)
    }

    fn heads(&self, length: usize) -> usize {
        self.strings(length.min(self.head_length)) as usize
    }

    fn tails(&self, length: usize) -> u64 {
        self.strings(length.saturating_sub(self.head_length))
    }

    /// Writes `number` with the alphabet for digits, the least significant first.
    fn spell(&self, mut number: u64, text: &mut [u8]) {
        for character in text {
            *character = self.alphabet[(number % self.alphabet.len() as u64) as usize];
            number /= self.alphabet.len() as u64;
        }
    }
}

struct Search {
    keyspace: Arc<Keyspace>,
    tails: u64,
    unit_tails: u64,
}

impl Search {
    /// Where units are large, this many at the start are not, so that a short string is soon found.
    fn ramp(&self) -> usize {
        self.unit_tails.div_ceil(SMALL_UNIT).ilog2() as usize
    }

    /// The first tail of a unit. The units of the ramp double in size.
    fn start_of(&self, unit: usize) -> u64 {
        match unit.checked_sub(self.ramp()) {
            Some(whole @ 1..) => whole as u64 * self.unit_tails,
            _ if unit == 0 => 0,
            _ => self.unit_tails >> (self.ramp() + 1 - unit),
        }
    }
}

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    if !inputs.is_empty() {
        return Err(BadInput("md5 takes no input, only flags".into()));
    }
    let text: String = parameters.require("digest")?;
    let is_digest = |hex: &&str| hex.len() == 32 && !hex.starts_with('+');
    let digest =
        Some(text.trim()).filter(is_digest).and_then(|hex| u128::from_str_radix(hex, 16).ok());
    let digest = digest
        .ok_or_else(|| BadInput(format!("--digest {text:?}: expected 32 hexadecimal digits")))?;
    let mut alphabet = parameters.require::<String>("alphabet")?.into_bytes();
    if alphabet.is_empty() || !alphabet.is_ascii() {
        return Err(BadInput("--alphabet must be one or more ASCII characters".into()));
    }
    alphabet.sort_unstable();
    alphabet.dedup();

    let max_length = parameters.bounded("max-length", 0..=LONGEST, None)?;
    let mut keyspace =
        Keyspace { digest: digest.to_be_bytes(), alphabet, max_length, head_length: 4 };
    if let Some(length) = (0..=max_length).find(|&length| keyspace.strings(length) > MOST_STRINGS) {
        let longest = length - 1;
        let why = format!("that is over 2^53 strings; this alphabet allows --max-length {longest}");
        return Err(BadInput(why));
    }
    while keyspace.strings(keyspace.head_length) > MOST_HEADS {
        keyspace.head_length -= 1;
    }
    let tails: u64 = (0..=max_length).map(|length| keyspace.tails(length)).sum();
    let unit_tails = tails.div_ceil(MOST_UNITS).max(tails.div_ceil(16).min(SMALL_UNIT));
    Ok(Box::new(Search { keyspace: Arc::new(keyspace), tails, unit_tails }))
}

/// About `size`^2 strings of six characters, with the one sought among the last.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let count = (libm::cbrt(size as f64) as usize).clamp(1, 94);
    let alphabet: String = ('!'..='~').take(count).collect();
    let mut random = Random::new(seed);
    let mut sought = [alphabet.as_bytes()[count - 1]; 6];
    sought[..4].fill_with(|| alphabet.as_bytes()[random.below(count)]);
    let digest = format!("{:032x}", u128::from_be_bytes(Md5::digest(sought).into()));
    let parameters = Parameters::default().with("digest", digest).with("alphabet", alphabet);
    (parameters.with("max-length", 6), Vec::new())
}

fn first_find(results: &[u8]) -> Option<Find> {
    let finds = results.chunks_exact(size_of::<Find>()).map(bytemuck::pod_read_unaligned::<Find>);
    finds.into_iter().find(|find| find[0] != 0)
}

impl Task for Search {
    fn shape(&self) -> TaskShape {
        let strings = self.unit_tails as usize * self.keyspace.heads(self.keyspace.max_length);
        TaskShape {
            units: self.ramp() + self.tails.div_ceil(self.unit_tails) as usize,
            granule: 1,
            has_frames: true,
            unit_cost: Cost::new(Dtype::U32, HASH_OPERATIONS * strings, 0),
            unit_input: 0,
            unit_scratch: 0,
            unit_results: vec![size_of::<Find>()],
            shared_input: 4 * (self.keyspace.heads(LONGEST) + self.keyspace.alphabet.len()),
        }
    }

    fn suits(&self, _: &DeviceInfo) -> bool {
        true
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        let head = |number| {
            let mut word = [0; 4];
            self.keyspace.spell(number as u64, &mut word[..self.keyspace.head_length]);
            u32::from_le_bytes(word)
        };
        let heads: Vec<_> = (0..self.keyspace.heads(LONGEST)).map(head).collect();
        let alphabet = self.keyspace.alphabet.iter().copied().map(u32::from).collect();
        let upload = |words: Vec<u32>| {
            let count = words.len();
            recorder.upload_rows(&Array::new(&[count], words), 0..1, count)
        };
        [heads, alphabet].map(upload).into()
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        units: Range<usize>,
    ) -> Vec<Region> {
        let finds = recorder.allocate(Dtype::U32, units.len(), 4);
        let [mut start, mut end] = [units.start, units.end].map(|unit| self.start_of(unit));
        // A unit of a huge keyspace can take minutes, and a dispatch should take a moment. The CPU
        // is where small jobs wait their turn.
        let device = recorder.device();
        let (seconds, least) =
            if device.kind == DeviceKind::Cpu { (0.005, 16) } else { (0.2, 256) };
        let at_once = (seconds * device.rates.plain) as usize / HASH_OPERATIONS;
        for length in 0..=self.keyspace.max_length {
            let count = self.keyspace.tails(length);
            let heads = self.keyspace.heads(length);
            let step = (at_once / heads).clamp(least, 1 << 30);
            for first in (start..end.min(count)).step_by(step) {
                recorder.run(TryTails {
                    find: finds.rows(..1),
                    heads: shared[0].columns(..heads),
                    alphabet: shared[1],
                    keyspace: self.keyspace.clone(),
                    length,
                    tails: first..end.min(count).min(first + step as u64),
                });
            }
            start = start.saturating_sub(count);
            end = end.saturating_sub(count);
        }
        vec![finds]
    }

    fn is_settled_by(&self, result: &[u8]) -> bool {
        first_find(result).is_some()
    }

    fn finish(&self, results: Vec<Bytes>) -> Output {
        let Some([mark, head, low, high]) = first_find(&results[0]) else {
            let longest = self.keyspace.max_length;
            let warning = format!("no string of up to {longest} characters has that digest");
            return Output { warnings: vec![warning], ..Output::default() };
        };
        let mut text = vec![0; mark as usize - 1];
        let tail = u64::from(high) << 32 | u64::from(low);
        self.keyspace
            .spell(tail * self.keyspace.heads(text.len()) as u64 + u64::from(head), &mut text);
        let found = text.into_iter().map(char::from).collect();
        Output { fields: [("found".into(), found)].into(), ..Output::default() }
    }
}

/// Hashes the strings of one length that have some tails, and writes a match to `find`.
struct TryTails {
    find: Region,
    heads: Region,
    alphabet: Region,
    keyspace: Arc<Keyspace>,
    length: usize,
    tails: Range<u64>,
}

impl TryTails {
    fn head_length(&self) -> usize {
        self.length.min(self.keyspace.head_length)
    }
}

impl Kernel for TryTails {
    fn name(&self) -> &'static str {
        "md5"
    }

    fn arguments(&self) -> Arguments {
        let tables = Arguments::default().reads(self.heads).reads(self.alphabet);
        let numbers =
            tables.address(self.find, true).value(self.tails.start).value(self.keyspace.digest);
        numbers.count(self.parts()).count(self.length).count(self.head_length())
    }

    fn cost(&self) -> Cost {
        Cost::new(Dtype::U32, HASH_OPERATIONS * self.parts() * self.heads.width, 0)
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let launch = Launch::new(&[include_str!("md5.comp")], self.parts().div_ceil(128));
        launch.define("WORDS", self.length / 4 + 1)
    }

    fn parts(&self) -> usize {
        (self.tails.end - self.tails.start) as usize
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        let mut text = vec![0; self.length];
        let split = self.head_length();
        let heads: Vec<u32> = memory.view(self.heads).row(0).collect();
        for tail in parts.map(|part| self.tails.start + part as u64) {
            self.keyspace.spell(tail, &mut text[split..]);
            for (head, word) in (0..).zip(&heads) {
                text[..split].copy_from_slice(&word.to_le_bytes()[..split]);
                // Only one part gets here, as no two strings this short are known to collide.
                if Md5::digest(&text)[..] == self.keyspace.digest {
                    let find = [self.length as u32 + 1, head, tail as u32, (tail >> 32) as u32];
                    memory.view(self.find).set_row(0, find.into_iter());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_start_small_and_leave_no_tail_out() {
        for (tails, unit_tails) in [(1, 1), (5000, 1024), (1 << 45, 1 << 23), (999_999, 2049)] {
            let keyspace =
                Keyspace { digest: [0; 16], alphabet: vec![0], max_length: 0, head_length: 0 };
            let search = Search { keyspace: Arc::new(keyspace), tails, unit_tails };
            let units = search.shape().units;
            assert!(search.start_of(0) == 0 && search.start_of(1) <= 2 * SMALL_UNIT);
            assert!((0..units).all(|unit| search.start_of(unit) < search.start_of(unit + 1)));
            assert!(search.start_of(units - 1) < tails && tails <= search.start_of(units));
        }
    }
}
