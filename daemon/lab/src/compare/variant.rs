//! The strategies that a set runs: each of the experiment's, under every combination of its sweep.

use ron::value::RawValue;
use rowband_client::message::Overrides;
use rowband_client::report::word;
use rowband_scheduler::job::{Options, Precision, Strategy};
use rowband_scheduler::report::Error;
use rowband_setup::config::Config;
use rowband_setup::document::{explain, from_ron};
use serde_json::json;
use std::collections::BTreeMap;

/// The fields that can be swept, in the order in which they are laid over a strategy.
const FIELDS: &str = "strategy bands dealing band_height weights pattern tail teams look_ahead \
                      precision experimental";

/// A strategy, ready to run.
#[derive(Clone, Debug)]
pub struct Variant {
    /// What tables call it.
    pub label: String,
    /// What a job gets.
    pub options: Options,
}

impl From<Options> for Variant {
    fn from(options: Options) -> Self {
        Self { label: options.name.clone().unwrap_or_else(|| describe(&options)), options }
    }
}

/// One value of one field.
struct Setting {
    field: &'static str,
    text: String,
    value: Overrides,
    /// Whether some strategy has taken it, or else why the first did not.
    fate: Option<Result<(), Error>>,
}

/// The settings of each field that is swept.
pub struct Sweep(Vec<Vec<Setting>>);

impl Sweep {
    /// Each value is RON, in quotes or not.
    pub fn new(given: &BTreeMap<String, Vec<Box<RawValue>>>) -> Result<Self, Error> {
        let fields = || FIELDS.split(' ');
        for (field, values) in given {
            if fields().all(|known| known != field) {
                let known = Vec::from_iter(fields()).join(", ");
                return Err(refusal(field, &format!("is not one of {known}")));
            } else if values.is_empty() {
                return Err(refusal(field, "needs at least one value"));
            }
        }
        let axis = |field| {
            Some(given.get(field)?.iter().map(|value| Setting::new(field, value)).collect())
        };
        fields().filter_map(axis).collect::<Result<_, _>>().map(Self)
    }

    /// How many there are.
    pub fn combinations(&self) -> usize {
        self.0.iter().map(Vec::len).fold(1, usize::saturating_mul)
    }

    /// Lays every combination over `base`. A setting that does not pass `check` there is left out, so
    /// that a baseline on one device can stand beside a sweep of what only several have.
    pub fn over(
        &mut self,
        base: Options,
        check: impl Fn(&Options) -> Result<(), Error>,
    ) -> Result<Vec<Variant>, Error> {
        let mut variants = vec![Variant::from(base)];
        for axis in &mut self.0 {
            let mut grown = Vec::<Variant>::new();
            for variant in &variants {
                let first = grown.len();
                for setting in axis.iter_mut() {
                    let options = setting.value.over(&variant.options)?;
                    let fate = check(&options);
                    let next = if fate.is_ok() {
                        setting.label(variant, options)
                    } else {
                        variant.clone()
                    };
                    if grown[first..].iter().all(|earlier| earlier.options != next.options) {
                        grown.push(next);
                    }
                    if fate.is_ok() || setting.fate.is_none() {
                        setting.fate = Some(fate);
                    }
                }
            }
            variants = grown;
        }
        Ok(variants)
    }

    /// Fails if some setting suited no strategy.
    pub fn finish(self) -> Result<(), Error> {
        let mut settings = self.0.into_iter().flatten();
        settings
            .try_for_each(|it| it.fate.unwrap_or(Ok(())).map_err(|why| why.in_fields(&[it.field])))
    }
}

impl Setting {
    fn new(field: &'static str, value: &RawValue) -> Result<Self, Error> {
        let text = value.into_rust().unwrap_or_else(|_| value.trim().get_ron().to_owned());
        let config = RawValue::from_ron(&text)
            .and_then(|text| from_ron::<Config>(&format!("({field}: {text}\n)")))
            .map_err(|why| {
                refusal(field, &format!("cannot be {text:?}: {}", explain(&why.code)))
            })?;
        let options = config.options();
        options.check(None)?;
        let mut value = Overrides::default();
        value.set(field, &json!(options)[field]);
        Ok(Self { field, text, value, fate: None })
    }

    /// The variant with these `options`, which are those of `before` with this setting.
    fn label(&self, before: &Variant, options: Options) -> Variant {
        let label = match options.name {
            Some(_) => format!("{}, {} {}", before.label, self.field, self.text),
            None => describe(&options),
        };
        Variant { label, options }
    }
}

fn refusal(field: &str, why: &str) -> Error {
    Error::bad_input(format!("{field:?} in the sweep {why}")).in_fields(&[field])
}

/// A strategy in a few words, such as `sfr adaptive`.
pub fn describe(options: &Options) -> String {
    fn joined(values: &[impl ToString], by: &str) -> String {
        Vec::from_iter(values.iter().map(ToString::to_string)).join(by)
    }
    let is_assigned = options.assigning_field().is_some();
    let words = [
        (options.strategy != Strategy::Auto || !is_assigned).then(|| word(options.strategy)),
        options.bands.map(word),
        (options.strategy == Strategy::Afr && !is_assigned).then(|| word(options.dealing)),
        options.teams.map(|teams| format!("teams {teams}")),
        options.weights.as_ref().map(|weights| format!("weights {}", joined(weights, ":"))),
        options.pattern.as_ref().map(|pattern| format!("pattern {}", joined(pattern, "-"))),
        options.tail.map(|tail| format!("tail {} on {}", tail.bands, tail.device)),
        options.band_height.map(|height| format!("height {height}")),
        options.look_ahead.map(|bands| format!("look_ahead {bands}")),
        (options.precision != Precision::Auto).then(|| word(options.precision)),
        options.experimental.pivot_group.map(|group| format!("group {group}")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
