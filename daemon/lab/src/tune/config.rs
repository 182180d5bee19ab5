//! The winner of a search as a config, with a comment on each field.

use super::Tuned;
use crate::compare::Study;
use ron::extensions::Extensions;
use ron::ser::PrettyConfig;
use rowband_scheduler::job::Options;
use rowband_setup::config::DeviceConfig;
use serde::Serialize;

impl Tuned {
    /// The text of the file.
    pub fn config(&self, study: &Study) -> String {
        let sizes = Vec::from_iter(study.sizes.iter().map(usize::to_string)).join(", ");
        // A line break in the user's text would end the comment.
        let [set, hardware] =
            [&self.set, &self.hardware].map(|it| it.replace(char::is_control, " "));
        let mut comment = format!(
            "Written by `rowband tune`: the best of {} strategies for {} at size {sizes},\n\
             on {set} ({hardware}). With several sizes, a time is the geometric mean.\n\n{}",
            self.tried,
            study.subject(),
            self.table()
        );
        if self.devices.is_empty() {
            comment += "\nThose devices were simulated. Add `devices` with the real ones, in the same order.\n";
        }
        let comment = comment.lines().map(|line| format!("// {line}").trim_end().to_owned() + "\n");

        format!("{}(\n{})\n", String::from_iter(comment), self.fields())
    }

    fn fields(&self) -> String {
        let best = &self.finalists[0].options;
        let plain = Options::default();
        let devices = Vec::from_iter(self.devices.iter().map(device)).join(", ");
        let devices = (!devices.is_empty()).then(|| format!("[{devices}]"));
        let mut text = String::new();
        let mut add = |name, value: Option<String>, why| {
            text.extend(value.map(|value| format!("    // {why}\n    {name}: {value},\n")));
        };
        add("name", Some(ron(&"tuned")), "What reports call this strategy.");
        add("devices", devices, "Other fields count these from 0.");
        add("strategy", Some(ron(&best.strategy)), "How the devices share a job.");
        add("bands", best.bands.as_ref().map(ron), "How its rows are cut.");
        add("dealing", changed(&best.dealing, &plain.dealing), "How frames are given out.");
        add("band_height", best.band_height.as_ref().map(ron), "The rows in a band.");
        add("weights", best.weights.as_ref().map(ron), "Each device's share.");
        add("pattern", best.pattern.as_ref().map(ron), "The device of each band, over and over.");
        add("tail", best.tail.as_ref().map(ron), "The last bands all go to one device.");
        add("teams", best.teams.as_ref().map(ron), "Teams take frames in turn, and split them.");
        add("look_ahead", best.look_ahead.as_ref().map(ron), "Bands factored ahead of an update.");
        add("precision", changed(&best.precision, &plain.precision), "The first factors to try.");
        add("experimental", changed(&best.experimental, &plain.experimental), "As it was given.");
        text
    }
}

/// With no injected fault.
fn device(DeviceConfig { select, memory_mib, f64, tensor, experimental }: &DeviceConfig) -> String {
    let slowdown = changed(&experimental.slowdown, &1.0).map(|it| format!("(slowdown: {it})"));
    let fields = [
        ("select", Some(ron(select))),
        ("memory_mib", memory_mib.as_ref().map(ron)),
        ("f64", changed(f64, &true)),
        ("tensor", changed(tensor, &true)),
        ("experimental", slowdown),
    ];
    let given = fields.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    format!("({})", Vec::from_iter(given).join(", "))
}

fn changed<T: Serialize + PartialEq>(value: &T, default: &T) -> Option<String> {
    (value != default).then(|| ron(value))
}

/// On one line.
fn ron<T: Serialize>(value: &T) -> String {
    let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
    let line = PrettyConfig::new().depth_limit(0);
    options.to_string_pretty(value, line).expect("these types have a form in RON")
}
