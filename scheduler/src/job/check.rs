//! Whether the fields of a strategy are in range, and agree with each other.

use super::{Bands, Dealing, Options, Strategy};
use crate::error::Error;

/// A device holds a copy of one band for each step of look-ahead.
const MOST_LOOK_AHEAD: usize = 16;

const LONGEST_NAME: usize = 100;
const LONGEST_PATTERN: usize = 4096;

impl Options {
    /// The fields that are given, among those that not every routine heeds.
    pub fn schedule_fields(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("weights", self.weights.is_some()),
            ("pattern", self.pattern.is_some()),
            ("tail", self.tail.is_some()),
            ("teams", self.teams.is_some()),
            ("look_ahead", self.look_ahead.is_some()),
        ];
        fields.into_iter().filter_map(|(name, is_given)| is_given.then_some(name))
    }

    /// The first field that says which device gets what.
    pub fn assigning_field(&self) -> Option<&'static str> {
        self.schedule_fields().find(|&name| name != "look_ahead")
    }

    /// Checks them for so many `devices`, if that is known. An error names the fields at fault.
    pub fn check(&self, devices: Option<usize>) -> Result<(), Error> {
        let faults = [self.out_of_range(), devices.and_then(|count| self.misfit(count))];
        if let Some((field, why)) = faults.into_iter().flatten().next() {
            return Err(Error::bad_input(format!("`{field}` {why}")).in_fields(&[field]));
        }
        let Some((field, other, shown)) = self.contradiction() else { return Ok(()) };
        let message = format!("`{field}` contradicts {shown}; leave one of them out");
        Err(Error::bad_input(message).in_fields(&[field, other]))
    }

    fn out_of_range(&self) -> Option<(&'static str, String)> {
        let is_bad_name = |name: &String| {
            name.trim().is_empty()
                || name.chars().count() > LONGEST_NAME
                || name.contains(char::is_control)
        };
        let are_bad_weights = |weights: &Vec<f64>| {
            weights.is_empty() || !weights.iter().all(|weight| (1e-9..=1e15).contains(weight))
        };
        Some(if self.name.as_ref().is_some_and(is_bad_name) {
            ("name", format!("is one line of 1 to {LONGEST_NAME} characters"))
        } else if self.weights.as_ref().is_some_and(are_bad_weights) {
            ("weights", "has a positive number, from 1e-9 to 1e15, for each device".into())
        } else if self.pattern.as_ref().is_some_and(|it| !(1..=LONGEST_PATTERN).contains(&it.len()))
        {
            ("pattern", format!("has from 1 to {LONGEST_PATTERN} entries"))
        } else if self.look_ahead > Some(MOST_LOOK_AHEAD) {
            ("look_ahead", format!("is from 0 to {MOST_LOOK_AHEAD}"))
        } else if self.teams == Some(0) {
            ("teams", "is at least 1".into())
        } else {
            return None;
        })
    }

    fn misfit(&self, devices: usize) -> Option<(&'static str, String)> {
        let there = if devices == 1 {
            "there is 1 device".into()
        } else {
            format!("there are {devices} devices")
        };
        let absent = |field, device: Option<usize>| {
            let device = device.filter(|&device| device >= devices)?;
            Some((field, format!("names device {device}, but {there}, counted from 0")))
        };
        let weights = self.weights.as_ref().map(Vec::len).filter(|&count| count != devices);
        let teams = self.teams.filter(|&count| !devices.is_multiple_of(count));
        weights
            .map(|count| {
                ("weights", format!("needs one entry a device: it has {count}, but {there}"))
            })
            .or(absent("pattern", self.pattern.iter().flatten().copied().max()))
            .or(absent("tail", self.tail.map(|tail| tail.device)))
            .or(teams.map(|count| ("teams", format!("asks for {count} equal teams, but {there}"))))
    }

    /// A field, another that it contradicts, and words for that one.
    fn contradiction(&self) -> Option<(&'static str, &'static str, &'static str)> {
        let field = self.assigning_field()?;
        let has = |name| self.schedule_fields().any(|field| field == name);
        let bands = |bands| self.bands == Some(bands);
        let clashes = [
            (field, "strategy", "`strategy: single`", self.strategy == Strategy::Single),
            (field, "strategy", "`strategy: samples`", self.strategy == Strategy::Samples),
            ("weights", "bands", "`bands: equal`", bands(Bands::Equal)),
            ("pattern", "weights", "`weights`", has("weights")),
            ("pattern", "bands", "`bands`", self.bands.is_some() && !bands(Bands::Interleaved)),
            ("pattern", "dealing", "`dealing`", self.dealing == Dealing::RoundRobin),
            ("tail", "bands", "`bands: adaptive`", bands(Bands::Adaptive)),
            ("teams", "pattern", "`pattern`", has("pattern")),
            ("teams", "tail", "`tail`", has("tail")),
        ];
        let found = clashes.into_iter().find(|&(field, .., clashes)| clashes && has(field));
        found.map(|(field, other, shown, _)| (field, other, shown))
    }
}
