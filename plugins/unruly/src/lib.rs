//! Passes each row with a new column `note`, and does what `misdeed` names on meeting the row whose `id` is 2.

mod outside;

use std::hint::black_box;

use tailrace_plugin::{Batch, Cells, Failure, FanOut, Output, Plan, Rows, Scalar, Schema, Table, Transform, log};

#[derive(serde::Deserialize)]
pub struct Config {
    misdeed: String,
}

pub struct Unruly(Plan, String);

impl Transform for Unruly {
    type Config = Config;

    fn prepare(Config { misdeed }: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        assert!(misdeed != "panic-early", "not even one row");
        let table = match &*misdeed {
            "multiply" => Table::like(input).fan_out(FanOut::Many).compute_key("note", Scalar::Text),
            _ => Table::like(input).fan_out(FanOut::AtMostOne).compute("note", Scalar::Text),
        };
        Ok(Self(Plan::new([table]).reading([input.require("id")?]), misdeed))
    }

    fn plan(&self) -> Plan {
        self.0.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let notes = |note: &str, rows| -> Cells { std::iter::repeat_n(Some(note), rows).collect() };
        let all = || Rows::from_sources((0..batch.rows() as u32).collect());
        let noting = |note: &str| all().with(notes(note, batch.rows()));
        let Some(row) = batch.column(0)?.int32s()?.position(|id| id == Some(2)) else { return Ok(noting("").into()) };
        let rows = match &*self.1 {
            "panic" => panic!("two is \x1b[31mtoo many"),
            "panic-in-company" if batch.rows() > 1 => panic!("a crowd"),
            "trap" => std::process::abort(),
            "loop" => loop {
                black_box(());
            },
            "recurse" => noting(&descend(black_box(0)).to_string()),
            "hoard" => loop {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            },
            "connect" => noting(&outside::connect()),
            "look-around" => noting(&outside::look_around()),
            "chatter" => {
                (0..100_000).for_each(|_| log::info("chatter ".repeat(1000)));
                noting("")
            }
            "flood" => Rows::from_sources(uninitialised(140 << 20)),
            "multiply" => Rows::from_sources(vec![row as u32; 10_000]).with(notes("", 10_000)),
            "wild-pointer" => Rows::from_sources(wild()),
            "stray-row" => Rows::from_sources(vec![batch.rows() as u32]).with(notes("", 1)),
            "short-column" => all().with(notes("", batch.rows() - 1)),
            "bad-text" => all().with(std::iter::repeat_n(Some(&b"\xff"[..]), batch.rows()).collect()),
            _ => noting(""),
        };
        Ok(rows.into())
    }
}

fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(descend as fn(u64) -> u64)(depth + 1) ^ depth }
}

/// Touches none of the memory, which keeps the test quick.
#[expect(clippy::uninit_vec, reason = "only the host reads it, and WebAssembly's memory is always defined")]
fn uninitialised(length: usize) -> Vec<u32> {
    let mut values = Vec::with_capacity(length);
    // SAFETY: see above.
    unsafe { values.set_len(length) };
    values
}

fn wild() -> Vec<u32> {
    // SAFETY: none, on purpose. The address is far past the end of the guest's memory.
    unsafe { Vec::from_raw_parts(std::ptr::without_provenance_mut(0xf000_0000), 16, 16) }
}

tailrace_plugin::export!(Unruly);
