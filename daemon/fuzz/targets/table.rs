//! Tables in every encoding, as found and under the flags that the last two bytes pick.

#![no_main]

use rowband_fuzz::{Decimal, Delimiter, Expected, Layout, ReadOptions, check};

fn pick<T: Copy>(bits: u8, choices: &[T]) -> Option<T> {
    choices.get(usize::from(bits) % (choices.len() + 1)).copied()
}

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    check("a.txt", content, ReadOptions::default());
    if let [content @ .., first, second] = content {
        let delimiters = [Delimiter::Comma, Delimiter::Semicolon, Delimiter::Tab, Delimiter::Space];
        let options = ReadOptions {
            delimiter: pick(first & 7, &delimiters),
            decimal: pick(first >> 3 & 3, &[Decimal::Point, Decimal::Comma]),
            layout: pick(first >> 5, &[Layout::Table, Layout::Sized, Layout::Coordinate]),
            header: pick(second & 3, &[true, false]),
            row_labels: pick(second >> 2 & 3, &[true, false]),
            skip_lines: usize::from(second >> 4 & 3),
            expected: pick(
                second >> 6,
                &[Expected::Square, Expected::Augmented, Expected::Rows(2)],
            )
            .unwrap_or_default(),
            ..ReadOptions::default()
        };
        check("a.txt", content, options);
    }
});
