//! Continuous mode's statements, prepared once and sent without waiting for their replies.

use std::collections::HashMap;
use std::ffi::CString;
use std::rc::Rc;

use tailrace_core::{Error, Result};
use tailrace_libpq::libpq::Parameters;
use tailrace_sql::{Call, Pipeliner};

use crate::failure::{explain, unfit};
use crate::{PostgresTarget, encode, types};

/// Each takes memory in the server.
const MOST_STATEMENTS: usize = 4096;

/// A plan is kept, so one that was made while a table was small must not scan it.
const SETTINGS: &str = "SET CONSTRAINTS ALL DEFERRED; SET LOCAL enable_seqscan = off";

/// By text and the types of the parameters.
pub type Statements = HashMap<(Rc<str>, Vec<u32>), Rc<Prepared>>;

pub struct Prepared {
    name: CString,
    /// For each parameter. The others are sent as NULL.
    is_used: Vec<bool>,
}

impl PostgresTarget {
    fn prepared(&mut self, call: &Call) -> Result<Rc<Prepared>> {
        let key = (call.sql.clone(), call.parameters.iter().map(|cell| types::oid(cell.ty)).collect::<Vec<_>>());
        if let Some(prepared) = self.statements.get(&key) {
            return Ok(prepared.clone());
        }
        let name = CString::new(format!("tailrace_{}", self.statements.len())).unwrap_or_default();
        self.connection.prepare(&name, &key.0, &key.1).map_err(explain)?;
        let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok();
        let used: Vec<_> = call.sql.split('$').filter_map(number).collect();
        let is_used = (1..=call.parameters.len()).map(|number| used.contains(&number)).collect();
        Ok(self.statements.entry(key).or_insert(Rc::new(Prepared { name, is_used })).clone())
    }

    fn prepare_all(&mut self, calls: &[Call]) -> Result<Vec<Rc<Prepared>>, (usize, Error)> {
        if self.statements.len() > MOST_STATEMENTS {
            self.run("DEALLOCATE ALL").map_err(|error| (0, error))?;
            self.statements.clear();
        }
        let mut by_address = HashMap::<_, Rc<Prepared>>::new();
        let find = |(place, call): (usize, &Call)| {
            let address = Rc::as_ptr(&call.sql).addr();
            if let Some(prepared) = by_address.get(&address) {
                return Ok(prepared.clone());
            }
            let prepared = self.prepared(call).map_err(|error| (place, error))?;
            Ok(by_address.entry(address).or_insert(prepared).clone())
        };
        calls.iter().enumerate().map(find).collect()
    }

    fn enqueue(&mut self, call: &Call, prepared: &Prepared, parameters: &mut Parameters) -> Result<()> {
        for (place, (cell, &is_used)) in call.parameters.iter().zip(&prepared.is_used).enumerate() {
            let start = parameters.bytes.len() + size_of::<u32>();
            let has_value = is_used
                && encode::cell(&cell.column, cell.ty, cell.row, &mut parameters.bytes)
                    .map_err(|what| unfit(&format!("c{place}"), what))?;
            parameters.places.push(has_value.then_some(start..parameters.bytes.len()));
        }
        self.connection.enqueue(&prepared.name, parameters).map_err(explain)
    }
}

impl Pipeliner for PostgresTarget {
    /// Each partition numbers its rows for itself.
    fn delete_one(&self, table: &str, condition: &str) -> String {
        format!(
            "DELETE FROM {table} WHERE (tableoid, ctid) = (SELECT t.tableoid, t.ctid FROM {table} t WHERE {condition} LIMIT 1)"
        )
    }

    fn run_each(&mut self, calls: &[Call]) -> Result<Vec<u64>, (usize, Error)> {
        let prepared = self.prepare_all(calls)?;
        self.run(SETTINGS)
            .and_then(|_| self.connection.begin_pipeline().map_err(explain))
            .map_err(|error| (0, error))?;
        let (mut parameters, mut counts) = (Parameters::default(), Vec::with_capacity(calls.len()));
        let queued =
            calls.iter().zip(&prepared).try_for_each(|(call, prepared)| self.enqueue(call, prepared, &mut parameters));
        // Whichever failed, the server or the encoding, all calls before that one have been counted.
        match self.connection.end_pipeline(&mut counts).map_err(explain).and(queued) {
            Ok(()) => Ok(counts),
            Err(error) => Err((counts.len().min(calls.len().saturating_sub(1)), error)),
        }
    }
}
