//! What each device did when, and what that adds up to.

use super::text::escape;
use rowband_scheduler::report::{Outcome, Phase, Span, Step};

/// The width of a timeline in its own units. Lists closer together than one are drawn as one.
const WIDTH: f64 = 600.0;

/// The least width of a block that is named when it is pointed at.
const NAMED: f64 = 4.0;

/// The fractions of a job's time that some devices spent computing and transferring.
pub struct Usage([f64; 2]);

impl Usage {
    /// The mean over the devices that worked.
    pub fn of_all(outcome: &Outcome) -> Self {
        Self::of(outcome, &Vec::from_iter(timelines(outcome).map(|it| it.1)))
    }

    fn of(outcome: &Outcome, timelines: &[Vec<Span>]) -> Self {
        // A tiny system is solved on the calling thread.
        if timelines.is_empty() {
            return Self([1.0, 0.0]);
        }
        let whole = outcome.report.time_ms.total / 1e3 * timelines.len() as f64;
        let mut fractions = [0.0; 2];
        for span in timelines.iter().flatten() {
            let seconds = (span.end - span.start).as_secs_f64();
            fractions[usize::from(span.phase != Phase::Compute)] += seconds / whole;
        }
        Self(fractions)
    }

    /// A bar in three parts, each with its figure.
    pub fn html(&self) -> String {
        let [computing, transferring] = self.0;
        let waiting = (1.0 - computing - transferring).max(0.0);
        let parts =
            [("computing", computing), ("transferring", transferring), ("waiting", waiting)];
        let words = parts.map(|(name, part)| format!("{name} {:.0}%", 100.0 * part)).join(", ");
        let part = |(name, part): (&str, f64)| {
            let figure = if part < 0.14 { String::new() } else { format!("{:.0}%", 100.0 * part) };
            format!("<span class=\"{name}\" style=\"width:{:.1}%\">{figure}</span>", 100.0 * part)
        };
        format!("<div class=\"usage\" title=\"{words}\">{}</div>", parts.map(part).concat())
    }
}

/// The id and the lists of each device that worked.
fn timelines(outcome: &Outcome) -> impl Iterator<Item = (&String, Vec<Span>)> {
    let devices = outcome.trace.devices.iter().enumerate();
    devices.map(|(device, id)| (id, outcome.trace.timeline(device))).filter(|it| !it.1.is_empty())
}

struct Block {
    class: &'static str,
    name: String,
    start: f64,
    end: f64,
}

/// A timeline for each device, on a scale that ends at `longest` milliseconds.
pub fn lanes(outcome: &Outcome, longest: f64) -> String {
    let end = WIDTH * outcome.report.time_ms.total / longest;
    let lane = |(id, spans): (&String, Vec<Span>)| {
        let blocks: String = blocks(&spans, longest).iter().map(rectangle).collect();
        format!(
            "<div class=\"lane\">{}<svg viewBox=\"0 0 {WIDTH} 1\" preserveAspectRatio=\"none\">\
             <rect class=\"waiting\" width=\"{end:.1}\" height=\"1\"/>{blocks}</svg>{}</div>",
            escape(id),
            Usage::of(outcome, &[spans]).html()
        )
    };
    timelines(outcome).map(lane).collect()
}

fn blocks(spans: &[Span], longest: f64) -> Vec<Block> {
    let mut blocks = Vec::<Block>::new();
    for span in spans {
        let class = match (span.phase, span.label.step) {
            (Phase::Compute, Some(Step::Factor)) => "factoring",
            (Phase::Compute, _) => "computing",
            _ => "transferring",
        };
        let name = span.name();
        let [start, end] =
            [span.start, span.end].map(|it| WIDTH * it.as_secs_f64() * 1e3 / longest);
        match blocks.iter_mut().rfind(|block| block.class == class) {
            Some(last) if start - last.start < 1.0 => last.end += end - start,
            Some(last) if start - last.end < 0.01 && last.name == name => last.end = end,
            _ => blocks.push(Block { class, name, start, end }),
        }
    }
    blocks
}

fn rectangle(Block { class, name, start, end }: &Block) -> String {
    let width = end - start;
    let title = if width < NAMED { String::new() } else { format!("<title>{name}</title>") };
    format!(
        "<rect class=\"{class}\" x=\"{start:.2}\" width=\"{width:.2}\" height=\"1\">{title}</rect>"
    )
}
