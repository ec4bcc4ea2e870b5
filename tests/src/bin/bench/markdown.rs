//! The results as tables.

use std::collections::BTreeSet;

use crate::figures::{Figure, number};
use crate::parts::{Bound, DETAILS, Goal, HEADLINES};
use crate::results::{Contender, Section, machines, scores};

pub fn section(section: &Section) -> String {
    let runs = section.contenders.iter().flat_map(|contender| &contender.runs);
    let figures: BTreeSet<Figure> = runs.flat_map(|run| run.keys().copied()).collect();
    let spread = if figures.contains(&Figure::P99Ms) { Figure::P99Ms } else { Figure::Seconds };
    let headings = figures.iter().map(|figure| figure.heading().into());
    let header = ["Median".into()].into_iter().chain(headings).chain([format!("{}, by run", spread.heading())]);
    let row = |contender: &Contender| {
        let name = format!("{}{}", contender.name, if contender.is_earlier { " (earlier)" } else { "" });
        let medians = figures.iter().map(|&figure| contender.median(figure).map(number).unwrap_or_default());
        let by_run: Vec<_> = contender.values(spread).into_iter().map(number).collect();
        [name].into_iter().chain(medians).chain([by_run.join(" / ")]).collect()
    };

    let Section { part, title, work, note, .. } = section;
    let mut text = format!("## {}: {title}\n\n{}\n\n", part.title(), format!("Work: {work}. {note}").trim_end());
    text += &table(header.collect(), section.contenders.iter().map(row));
    let verdict = |goal: &Goal| {
        let score = section.score(goal)?;
        let verdict = if goal.bound.admits(score) { "met" } else { "MISSED" };
        Some(vec![goal.label.into(), number(score) + unit(goal), target(goal), verdict.into()])
    };
    let verdicts: Vec<_> = HEADLINES.iter().chain(DETAILS).filter_map(verdict).collect();
    if !verdicts.is_empty() {
        text += &format!("\n{}", table(["Aim", "Result", "Target", "Verdict"].map(String::from).into(), verdicts));
    }
    text
}

/// Shapes by goals.
pub fn summary(sections: &[Section]) -> String {
    let is_scored = |goal: &&Goal| sections.iter().any(|section| section.score(goal).is_some());
    let goals: Vec<_> = HEADLINES.iter().filter(is_scored).collect();
    let header = ["Shape"].into_iter().chain(goals.iter().map(|goal| goal.label)).map(String::from).collect();
    let targets = ["Target".into()].into_iter().chain(goals.iter().map(|goal| target(goal))).collect();
    let cell = |(score, goal): (Option<f64>, &&Goal)| match score {
        Some(score) => number(score) + unit(goal) + if goal.bound.admits(score) { "" } else { " MISSED" },
        None => String::new(),
    };
    let row = |(title, scores): (&str, Vec<_>)| {
        [title.into()].into_iter().chain(scores.into_iter().zip(&goals).map(cell)).collect()
    };
    let rows = [targets].into_iter().chain(scores(sections, &goals).into_iter().map(row));
    format!("## Summary\n\nOn {}.\n\n{}", machines(sections), table(header, rows))
}

fn unit(goal: &Goal) -> &'static str {
    if goal.over.is_some() { "x" } else { "" }
}

fn target(goal: &Goal) -> String {
    match goal.bound {
        Bound::AtLeast(least) => format!("≥ {least}{}", unit(goal)),
        Bound::AtMost(most) => format!("≤ {most}{}", unit(goal)),
    }
}

/// Padded, so that it reads in a terminal too.
fn table(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap();
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let rule = |(column, &width): (usize, &usize)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" };
    rows.insert(1, widths.iter().enumerate().map(rule).collect());
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!(" {cell:>width$} |"));
        format!("| {:1$} |{2}\n", row[0], widths[0], padded.collect::<String>())
    };
    rows.iter().map(line).collect()
}
