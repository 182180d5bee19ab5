//! Reports as users see them.

use rowband_scheduler::report::Report;
use serde::Serialize;
use serde_json::{Value, json};

/// How a value is spelt in configs and reports.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

/// A report as users see it, with an operation's own fields among the rest.
pub fn report_json(report: &Report, ran_in: &str) -> Value {
    let mut value = json!(Report { fields: Default::default(), ..report.clone() });
    value["ran_in"] = ran_in.into();
    report.fields.iter().for_each(|(name, field)| value[name] = field.as_str().into());
    value
}
