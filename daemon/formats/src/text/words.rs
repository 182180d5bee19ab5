//! Lines of words, and plain finite numbers among them.

use super::number::{Notation, Number, Numbers};
use crate::error::{Fault, Result, quoted};

pub(super) fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The first `COUNT` of `words` as numbers. `what` names them, should there be too few.
pub(super) fn numbers<'a, const COUNT: usize>(
    words: impl IntoIterator<Item = &'a [u8]>,
    what: &str,
) -> Result<[f64; COUNT]> {
    let mut parser = Numbers::new(Notation::PLAIN);
    let mut words = words.into_iter();
    let mut values = [0.0; COUNT];
    for value in &mut values {
        let word = words.next().ok_or_else(|| Fault::invalid(format!("expected {what}")))?;
        match parser.parse(word) {
            Ok(Number { real, imaginary: None, .. }) if real.is_finite() => *value = real,
            _ => return Err(Fault::invalid(format!("{} is not a finite number", quoted(word)))),
        }
    }
    Ok(values)
}
