//! Who wins at each size, and over all of them. Measured and simulated cases never compete.

use crate::compare::row::Row;
use std::collections::BTreeMap;

/// The cases of one size.
pub struct Contest<'a> {
    pub size: usize,
    /// The fastest first, and those that failed last.
    pub ranked: Vec<&'a Row>,
}

impl Contest<'_> {
    /// As a fraction of the winner's. That of a case which failed is 0.
    pub fn speed(&self, row: &Row) -> f64 {
        let times = self.ranked[0].milliseconds().zip(row.milliseconds());
        times.map_or(0.0, |(best, own)| if own > best { best / own } else { 1.0 })
    }
}

pub struct Standings<'a> {
    pub contests: Vec<Contest<'a>>,
    /// A row of each contender. Those with times at most sizes come first, in the order of the
    /// geometric means of their speeds.
    pub overall: Vec<&'a Row>,
}

impl<'a> Standings<'a> {
    /// Those of `rows`, which are grouped by size.
    pub fn new(rows: &'a [Row], is_simulated: bool) -> Self {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.is_simulated == is_simulated));
        let contest = |rows: &[&'a Row]| {
            let time = |row: &Row| row.milliseconds().unwrap_or(f64::INFINITY);
            let mut ranked = rows.to_vec();
            ranked.sort_by(|a, b| time(a).total_cmp(&time(b)));
            Contest { size: rows[0].size, ranked }
        };
        let contests = Vec::from_iter(rows.chunk_by(|a, b| a.size == b.size).map(contest));
        let mut scores = BTreeMap::new();
        for contest in &contests {
            for &row in &contest.ranked {
                let (_, sizes, logarithm) = scores.entry(row.contender).or_insert((row, 0, 0.0));
                if row.timed.is_ok() {
                    *sizes += 1;
                    *logarithm += contest.speed(row).ln();
                }
            }
        }
        let mut scores = Vec::from_iter(scores.into_values());
        scores.sort_by(|a, b| b.1.cmp(&a.1).then(f64::total_cmp(&b.2, &a.2)));
        Self { contests, overall: scores.into_iter().map(|score| score.0).collect() }
    }
}
