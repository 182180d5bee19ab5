//! What the readers of meshes and molecules share: lines of words, and plain finite numbers.

use super::number::{Notation, Number, Numbers};
use crate::error::{Fault, Result, quoted};
use crate::options::Decimal;

pub(super) fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The first `COUNT` of `words` as numbers. `what` names them, should there be too few.
pub(super) fn numbers<'a, const COUNT: usize>(
    words: impl IntoIterator<Item = &'a [u8]>,
    what: &str,
) -> Result<[f64; COUNT]> {
    let mut parser = Numbers::new(Notation { decimal: Decimal::Point, allows_groups: false });
    let (mut words, mut values) = (words.into_iter(), [0.0; COUNT]);
    for value in &mut values {
        let word = words.next().ok_or_else(|| Fault::invalid(format!("expected {what}")))?;
        match parser.parse(word) {
            Ok(Number { real, imaginary: None, .. }) if real.is_finite() => *value = real,
            _ => return Err(Fault::invalid(format!("{} is not a finite number", quoted(word)))),
        }
    }
    Ok(values)
}
