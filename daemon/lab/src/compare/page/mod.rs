//! A comparison as one HTML page that needs no script and no other file.
//!
//! It goes from the answer to the reasons: the winners, small charts of all, and then each size's
//! ranking with its timelines.

mod ranking;
mod text;
mod timeline;

use super::row::Row;
use super::study::Study;
use super::table::{self, figure};
use ranking::{Contest, Standings};
use text::escape;
use timeline::Usage;

/// How every page starts.
pub const START: &str =
    "<!doctype html>\n<html lang=\"en\"><meta name=\"generator\" content=\"rowband\">";

/// The whole page.
pub fn html(study: &Study, rows: &[Row]) -> String {
    let subject = study.subject();
    let title = escape(if study.title.is_empty() { &subject } else { &study.title });
    let mut page = format!(
        "{START}<meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title}</title>\
         <style>{}</style>\n<h1>{title}</h1>\n<p>Times for {subject}, transfers included.",
        include_str!("style.css")
    );
    if rows.len() < study.cases() {
        page += &format!(" <b>Only {} of {} cases were finished.</b>", rows.len(), study.cases());
    }
    if rows.iter().any(|row| row.is_simulated || row.predicted.is_some()) {
        page += " <b>Figures marked as simulated come from a model, and were not measured.</b>";
    }
    page += "</p>\n";
    let all = [false, true].map(|is_simulated| Standings::new(rows, is_simulated));
    page.extend(all.iter().filter_map(verdict));
    page += "<h2>By size and set</h2>\n<p>A longer bar is faster. The winner at each size fills its cell.</p>\n";
    page.extend(all.iter().map(charts));
    page.extend(all.iter().flat_map(|standings| &standings.contests).map(ranked_table));
    page += "<details><summary>All figures</summary>\n<table>\n";
    for (index, line) in table::cells(rows).iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String =
            line.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        page += &format!("<tr>{cells}</tr>\n");
    }
    page + "</table></details>\n</html>\n"
}

/// Which is best, over all sizes and at each.
fn verdict(standings: &Standings) -> Option<String> {
    let best = standings.overall.first()?;
    let winners: String = standings.contests.iter().filter_map(winner).collect();
    let scope = if standings.contests.len() > 1 {
        "by the geometric mean over the sizes"
    } else {
        "of all"
    };
    let source = best.source();
    Some(format!(
        "<section class=\"verdict\"><p>Best {scope}, {source}</p><h2>{} <small>on {}</small></h2>\n\
         <table><tr><th>size<th>winner<th>ms<th>lead<th>its devices' time<th>and the slowest case's\n\
         {winners}</table><p><small>{}</small></p></section>\n",
        escape(&best.strategy),
        escape(&best.set),
        legend(&["computing", "transferring", "waiting"])
    ))
    .filter(|_| !winners.is_empty())
}

fn winner(contest: &Contest) -> Option<String> {
    let timed = Vec::from_iter(
        contest.ranked.iter().filter_map(|&row| Some((row, row.timed.as_ref().ok()?))),
    );
    let &(best, own) = timed.first()?;
    let behind = |row: &Row| 1.0 / contest.speed(row);
    let lead = timed.get(1).map_or(String::new(), |&(row, second)| {
        let doubt = match second.range[0] <= own.range[1] {
            true if own.runs > 1 => ", within the spread",
            true => ", a tie",
            false => "",
        };
        format!("{:.1}% on the next{doubt}", 100.0 * (behind(row) - 1.0))
    });
    let &(slowest, last) = timed.last()?;
    Some(format!(
        "<tr><td>{}<td>{}<td>{}<td>{lead}<td>{}<td>{} <small>{:.2}&times; as long</small>\n",
        contest.size,
        name(best),
        figure(best.milliseconds()?),
        Usage::of_all(&own.median).html(),
        Usage::of_all(&last.median).html(),
        behind(slowest)
    ))
}

/// For each set, a chart for each size, side by side. Strategies come in their overall order.
fn charts(standings: &Standings) -> String {
    let mut contenders = standings.overall.clone();
    contenders.sort_by_key(|row| row.contender.0);
    let sizes: String =
        standings.contests.iter().map(|it| format!("<th>size {}", it.size)).collect();
    let mut text = String::new();
    for set in contenders.chunk_by(|a, b| a.contender.0 == b.contender.0) {
        let Row { set: name, hardware, .. } = set[0];
        let [name, hardware] = [name, hardware].map(|text| escape(text));
        let source = set[0].source();
        text += &format!(
            "<h3>{name} <small>{hardware}; {source} ms</small></h3>\n<table class=\"charts\"><tr><th>{sizes}\n"
        );
        for contender in set {
            text += &format!("<tr><td>{}", escape(&contender.strategy));
            for contest in &standings.contests {
                let row = contest.ranked.iter().find(|row| row.contender == contender.contender);
                text += &format!("<td>{}", row.map(|row| bar(contest, row)).unwrap_or_default());
            }
            text += "\n";
        }
        text += "</table>\n";
    }
    text
}

fn bar(contest: &Contest, row: &Row) -> String {
    let Some(time) = row.milliseconds() else { return "<small>failed</small>".into() };
    let speed = contest.speed(row);
    let class = if speed == 1.0 { "bar best" } else { "bar" };
    format!("<div class=\"{class}\" style=\"--speed:{:.1}%\">{}</div>", 100.0 * speed, figure(time))
}

/// The cases of one size from the fastest down, with timelines on one scale.
fn ranked_table(contest: &Contest) -> String {
    let longest = contest.ranked.iter().filter_map(|row| row.milliseconds()).fold(1e-6, f64::max);
    let mut text = format!(
        "<h2>Size {}, {}</h2>\n<table class=\"cases\">\n<tr><th><th>case<th>ms\
         <th>timeline, 0 to {} ms <small>{}</small>\n",
        contest.size,
        contest.ranked[0].source(),
        figure(longest),
        legend(&["computing", "factoring", "transferring", "waiting"])
    );
    for (rank, row) in (1..).zip(&contest.ranked) {
        text += &format!("<tr><td>{rank}<td>{}<td>{}", name(row), bar(contest, row));
        let mut remarks = vec![table::note(row)];
        let mut lanes = String::new();
        if let Ok(timed) = &row.timed {
            if timed.runs > 1 {
                let [least, most] = timed.range.map(figure);
                text += &format!("<small>{least} to {most} in {} runs</small>", timed.runs);
            }
            lanes = timeline::lanes(&timed.median, longest);
            remarks.extend(
                row.strategy.starts_with("auto").then(|| timed.median.report.reason.clone()),
            );
        }
        text += &format!("<td>{lanes}<small>{}</small>\n", escape(remarks.join(" ").trim()));
    }
    text + "</table>\n"
}

/// A key to the colours of these classes.
fn legend(classes: &[&str]) -> String {
    classes.iter().map(|name| format!("<span class=\"key {name}\"></span>{name}")).collect()
}

fn name(row: &Row) -> String {
    format!("<b>{}</b><br><small>{}</small>", escape(&row.strategy), escape(&row.set))
}
