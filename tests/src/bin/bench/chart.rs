//! The ratios against the peers as an SVG: a panel for each goal, and in it a bar for each shape.

use crate::parts::{Bound, Goal, HEADLINES, TAILRACE};
use crate::results::{Section, machines, scores};

// The background is the page's, so each colour must show on both white and black.
const INK: &str = "#768390";
const MET: &str = "#2f81f7";
const MISSED: &str = "#db6d28";

const ACROSS: usize = 4;
const LABELS: f64 = 190.0;
const PANEL: f64 = 180.0;
const LONGEST_BAR: f64 = 125.0;
const ROW: f64 = 20.0;
const TOP: f64 = 62.0;

pub fn draw(sections: &[Section]) -> String {
    let has_bars = |goal: &&Goal| least(goal).is_some() && sections.iter().any(|part| part.score(goal).is_some());
    let goals: Vec<_> = HEADLINES.iter().filter(has_bars).collect();
    let rows = scores(sections, &goals);
    let band = 58.0 + ROW * rows.len() as f64;
    let (width, height) = (LABELS + PANEL * ACROSS as f64, TOP + band * goals.len().div_ceil(ACROSS) as f64);

    let mut body = text(8.0, 20.0, "font-size='16' font-weight='bold'", "How many times better Tailrace is");
    body += &text(
        8.0,
        40.0,
        "",
        &format!("Medians, on {}. A dashed line is the target; bars end at three times that.", machines(sections)),
    );
    for (x, colour, meaning) in [(width - 230.0, MET, "target met"), (width - 130.0, MISSED, "target missed")] {
        body += &(bar(x, 9.0, 13.0, colour) + &text(x + 18.0, 20.0, "", meaning));
    }
    for (index, goal) in goals.iter().enumerate() {
        let (x, y) = (LABELS + PANEL * (index % ACROSS) as f64, TOP + band * (index / ACROSS) as f64);
        if index % ACROSS == 0 {
            for (row, (title, _)) in rows.iter().enumerate() {
                body += &text(x - 10.0, y + 49.0 + ROW * row as f64, "text-anchor='end'", title);
            }
        }
        body += &panel(x, y, goal, &rows.iter().map(|(_, scores)| scores[index]).collect::<Vec<_>>());
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='Helvetica, Arial, sans-serif' font-size='12' fill='{INK}'>\n{body}</svg>\n"
    )
}

fn least(goal: &Goal) -> Option<f64> {
    if let Bound::AtLeast(least) = goal.bound { Some(least) } else { None }
}

fn panel(x: f64, y: f64, goal: &Goal, scores: &[Option<f64>]) -> String {
    let (target, peer) = (least(goal).unwrap(), goal.over.filter(|_| goal.of == TAILRACE).unwrap_or(goal.of));
    // One outlier must not flatten the rest, so bars end at three times the target.
    let longest = scores.iter().flatten().fold(target, |most, &score| most.max(score)).min(3.0 * target);
    let length = |score: f64| score.min(longest) / longest * LONGEST_BAR;
    let mut svg = text(x, y + 12.0, "font-weight='bold'", goal.label);
    svg += &text(x, y + 28.0, "font-size='11'", &format!("vs {peer}; target {target}×"));
    for (row, score) in scores.iter().enumerate().filter_map(|(row, score)| Some((row, (*score)?))) {
        let top = y + 38.0 + ROW * row as f64;
        svg += &bar(x, top, length(score), if goal.bound.admits(score) { MET } else { MISSED });
        let label = format!("{score:.*}×", if score < 1.0 { 2 } else { 1 });
        svg += &text(x + length(score.max(target)) + 5.0, top + 11.0, "", &label);
    }
    let (at, from, down) = (x + length(target), y + 34.0, ROW * scores.len() as f64);
    svg + &format!("<path d='M{at:.1} {from}v{down}' stroke='{INK}' stroke-width='1.5' stroke-dasharray='3 2'/>\n")
}

fn bar(x: f64, y: f64, length: f64, colour: &str) -> String {
    format!("<rect x='{x}' y='{y}' width='{length:.1}' height='13' rx='2' fill='{colour}'/>\n")
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {attributes}>{}</text>\n", words.replace('&', "&amp;").replace('<', "&lt;"))
}
