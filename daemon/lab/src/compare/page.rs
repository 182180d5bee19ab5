//! A comparison as one HTML page that needs no script and no other file.

use super::experiment::Experiment;
use super::row::Row;
use super::table::{self, figure};
use rowband_scheduler::report::{Outcome, Phase};

/// How every page starts.
pub const START: &str =
    "<!doctype html>\n<html lang=\"en\"><meta name=\"generator\" content=\"rowband\">";

/// The width of a timeline in its own units. Lists closer together than one are drawn as one.
const WIDTH: f64 = 1000.0;

/// The whole page.
pub fn html(experiment: &Experiment, rows: &[Row]) -> String {
    let subject = match experiment.count {
        Some(count) => format!("a batch of {count} systems"),
        None => experiment.operation.clone(),
    };
    let title = escape(if experiment.title.is_empty() { &subject } else { &experiment.title });
    let mut page = format!(
        "{START}<meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title}</title>\
         <style>{}</style>\n<h1>{title}</h1>\n<p>Times for {subject}, transfers included.",
        include_str!("page.css")
    );
    if rows.iter().any(|row| row.is_simulated || row.predicted.is_some()) {
        page += " <b>Figures marked as simulated come from a model, and were not measured.</b>";
    }
    page += "</p>\n";
    for row in distinct(rows, |row| &row.set) {
        page += &format!(
            "<p><b>{}</b> ({}): {}</p>\n",
            escape(&row.set),
            row.source(),
            escape(&row.hardware)
        );
    }
    if let Some(plot) = plot(rows) {
        page += &format!("<h2>Speed-up by size</h2>\n<div class=\"plot\">{plot}</div>\n");
    }
    page.extend(rows.chunk_by(|a, b| a.size == b.size).map(section));
    page += "<h2>All figures</h2>\n<table>\n";
    for (index, line) in table::cells(rows).iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String =
            line.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        page += &format!("<tr>{cells}</tr>\n");
    }
    page + "</table>\n</html>\n"
}

/// The first row with each key.
fn distinct<'a, K: PartialEq>(rows: &'a [Row], key: impl Fn(&'a Row) -> K) -> Vec<&'a Row> {
    let is_first = |&(index, row): &(usize, &'a Row)| {
        rows[..index].iter().all(|earlier| key(earlier) != key(row))
    };
    rows.iter().enumerate().filter(is_first).map(|entry| entry.1).collect()
}

/// The cases of one size: a bar for each speed-up, and timelines on one scale.
fn section(rows: &[Row]) -> String {
    let longest = rows.iter().filter_map(Row::milliseconds).fold(1e-6, f64::max);
    let best = rows.iter().filter_map(|row| row.speed_up).fold(1.0, f64::max);
    let keys = ["compute", "transfer", "idle"]
        .map(|name| format!("<span class=\"key {name}\"></span>{name}"));
    let mut text = format!(
        "<h2>Size {}</h2>\n<table class=\"cases\">\n<tr><th>case</th><th>speed-up</th>\
         <th>timeline, 0 to {} ms <small>{}</small></th></tr>\n",
        rows[0].size,
        figure(longest),
        keys.concat()
    );
    for row in rows {
        let set = escape(&row.set);
        let strategy = escape(&row.strategy);
        let source = row.source();
        text += &format!("<tr><td>{set}<br><b>{strategy}</b></td><td>");
        if let Some((speed_up, time)) = row.speed_up.zip(row.milliseconds()) {
            text += &format!(
                "<span class=\"bar {source}\" style=\"width:{:.1}%\"></span>{speed_up:.2}&times;\
                 <br><small>{} ms, {source}</small>",
                70.0 * speed_up / best,
                figure(time)
            );
        }
        text += "</td><td>";
        let mut remarks = vec![table::note(row)];
        if let Ok(outcome) = &row.outcome {
            text.extend(
                (0..outcome.trace.devices.len())
                    .filter_map(|device| lane(outcome, device, longest)),
            );
            remarks.extend(row.strategy.starts_with("auto").then(|| outcome.report.reason.clone()));
        }
        text += &format!("<small>{}</small></td></tr>\n", escape(remarks.join(" ").trim()));
    }
    text + "</table>\n"
}

/// One device's timeline, if it worked, on a scale that ends at `longest` milliseconds.
fn lane(outcome: &Outcome, device: usize, longest: f64) -> Option<String> {
    let total = outcome.report.time_ms.total;
    let mut busy = 0.0;
    let mut blocks: Vec<(&str, f64, f64)> = Vec::new();
    for span in outcome.trace.timeline(device) {
        let [start, end] = [span.start, span.end].map(|time| time.as_secs_f64() * 1e3);
        busy += end - start;
        let class = if span.phase == Phase::Compute { "compute" } else { "transfer" };
        let [start, end] = [start, end].map(|time| WIDTH * time / longest);
        match blocks.iter_mut().rfind(|block| block.0 == class) {
            Some(last) if start - last.2 < 1.0 && start - last.1 < 1.0 => last.2 += end - start,
            Some(last) if start - last.2 < 0.01 => last.2 = end,
            _ => blocks.push((class, start, end)),
        }
    }
    blocks.first()?;
    let rectangle = |&(class, start, end): &(&str, f64, f64)| {
        format!(
            "<rect class=\"{class}\" x=\"{start:.2}\" width=\"{:.2}\" height=\"1\"/>",
            end - start
        )
    };
    let rectangles: String =
        [("idle", 0.0, WIDTH * total / longest)].iter().chain(&blocks).map(rectangle).collect();
    Some(format!(
        "<div class=\"lane\">{}<svg viewBox=\"0 0 {WIDTH} 1\" preserveAspectRatio=\"none\">{rectangles}</svg>\
         idle {:.0}%</div>",
        escape(&outcome.trace.devices[device]),
        100.0 * (1.0 - busy / total).max(0.0)
    ))
}

/// A line for each set and strategy, if there are several sizes.
fn plot(rows: &[Row]) -> Option<String> {
    let mut sizes: Vec<_> = distinct(rows, |row| row.size).iter().map(|row| row.size).collect();
    sizes.sort_unstable();
    sizes.get(1)?;
    let best = rows.iter().filter_map(|row| row.speed_up).fold(1.0, f64::max);
    let x = |place: usize| 50.0 + 620.0 * place as f64 / (sizes.len() - 1) as f64;
    let y = |speed_up: f64| 290.0 - 280.0 * speed_up / best;
    let mut svg = String::from("<svg viewBox=\"0 0 700 320\">");
    let mut legend = String::new();
    let step = (best / 8.0).log2().ceil().exp2();
    for tick in (0..=8).map(|count| f64::from(count) * step).filter(|&tick| tick <= best) {
        svg += &format!(
            "<path d=\"M50 {0:.1}H670\"/><text x=\"22\" y=\"{0:.1}\" dy=\"4\">{tick}&times;</text>",
            y(tick)
        );
    }
    for (place, size) in sizes.iter().enumerate() {
        svg += &format!("<text x=\"{:.1}\" y=\"310\">{size}</text>", x(place));
    }
    for (index, case) in distinct(rows, |row| (&row.set, &row.strategy)).into_iter().enumerate() {
        let point = |(place, size): (usize, &usize)| {
            let key = (&case.set, &case.strategy, size);
            let row = rows.iter().find(|row| (&row.set, &row.strategy, &row.size) == key)?;
            Some(format!("{:.1},{:.1} ", x(place), y(row.speed_up?)))
        };
        let points: String = sizes.iter().enumerate().filter_map(point).collect();
        // Steps of the golden angle keep any number of hues apart.
        let colour = format!("hsl({} 70% 42%)", (215 + 137 * index) % 360);
        let source = case.source();
        svg += &format!("<polyline class=\"{source}\" stroke=\"{colour}\" points=\"{points}\"/>");
        let name = escape(&format!("{}, {} ({source})", case.set, case.strategy));
        legend += &format!("<span class=\"key\" style=\"background:{colour}\"></span>{name}<br>");
    }
    Some(format!("{svg}</svg><div>{legend}</div>"))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
