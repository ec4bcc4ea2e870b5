//! Draws a scenario at random, with Postgres as the oracle: tables of each kind, their transforms, changes and DDL.
//! A failure prints the scenario, which can be kept as a file.

mod changes;
mod table;
mod types;

use fastrand::Rng;

use crate::scenario::{Way, play, seed};
use table::{KINDS, Table};

const ROUNDS: usize = 4;

include!(concat!(env!("OUT_DIR"), "/random.rs"));

fn play_random(way: Way) {
    let seed = seed("random", way);
    let scenario = draw(&mut Rng::with_seed(seed));
    println!("# TAILRACE_SEED={seed}\n{scenario}");
    play("random", &scenario, way);
}

fn step(head: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().fold(format!("{head}\n"), |text, line| format!("{text}  {line}\n"))
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

fn draw(random: &mut Rng) -> String {
    let mut tables: Vec<_> = KINDS.iter().enumerate().map(|(at, &kind)| Table::draw(at, kind, random)).collect();
    let transforms: Vec<_> = tables.iter_mut().flat_map(|table| table.draw_transforms(random)).collect();
    let mut text = format!("needs-postgres 15\nconfig kafka.partitions = {}\n", random.u8(1..4));
    text += &step("config transforms = [", transforms.into_iter().chain(["]".into()]));
    text += &step("sql CREATE TYPE mood AS ENUM ('low', 'so so');", tables.iter().flat_map(|t| t.create(random)));
    text += "start\n";

    for round in 0..ROUNDS {
        random.shuffle(&mut tables);
        let mut script: Vec<_> = tables.iter_mut().flat_map(|table| table.draw_changes(random)).collect();
        if random.u8(..3) == 0 {
            let table = Table::draw(KINDS.len() + round, pick(random, &KINDS), random);
            script.extend(table.create(random));
            tables.push(table);
        }
        if random.u8(..4) == 0 && !tables[0].is_transformed() {
            script.push(format!("DROP TABLE {};", tables.remove(0).name));
        }
        let (before, after) = pick(random, &[("", ""), ("", ""), ("stop\n", "start\n")]);
        text += &format!("{before}{}{after}", step("sql", script));

        let (ours, theirs): (Vec<_>, Vec<_>) = tables.iter().flat_map(Table::comparisons).unzip();
        text += &step(&format!("equal {}", ours.join(" UNION ALL ")), [theirs.join(" UNION ALL ")]);
    }
    text
}
