//! The engine's view of a guest.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use arrow_array::ArrayRef;
use tailrace_core::{Error, Output, Plan, Plugin, Rejection, Result, Table, Transformer, Type, fatal};
use wasmtime::component::ResourceAny;

use crate::bindings::tailrace::plugin::types as wit;
use crate::convert::{self, Input};
use crate::guest::Guest;
use crate::messages::one_line;

pub struct WasmPlugin {
    pub name: String,
    pub digest: String,
    pub config: Rc<str>,
    pub guest: Rc<RefCell<Guest>>,
}

impl Plugin for WasmPlugin {
    fn name(&self) -> &str {
        &self.name
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn config(&self) -> &str {
        &self.config
    }

    fn may_quote_values(&self) -> bool {
        crate::standard::STANDARD.iter().all(|(name, ..)| *name != self.name)
    }

    fn prepare(&self, input: &Table, discovered: Option<&str>) -> Result<(Plan, Box<dyn Transformer>)> {
        let order = Order { config: self.config.clone(), input: input.clone(), discovered: discovered.map(Into::into) };
        let prepared = order.prepare(&mut self.guest.borrow_mut())?;
        let plan = prepared.plan.clone();
        let reads = plan.reads.iter().filter_map(|&column| input.columns.get(column)).map(|column| column.ty).collect();
        Ok((plan, Box::new(WasmTransformer { guest: self.guest.clone(), order, prepared, reads })))
    }
}

/// All that it takes to prepare the same transformer in another instance.
struct Order {
    config: Rc<str>,
    input: Table,
    discovered: Option<String>,
}

struct Prepared {
    handle: ResourceAny,
    plan: Plan,
    /// The guest's, when the handle was made.
    traps: u64,
}

impl Order {
    fn prepare(&self, guest: &mut Guest) -> Result<Prepared> {
        let discovered = self.discovered.as_deref();
        let prepared = convert::with_schema(&self.input, |schema| {
            guest.call(0, |exports, store| exports.call_prepare(store, &self.config, schema, discovered))
        })?;
        let handle = prepared.map_err(|message| fatal!("{}", one_line(&message)))?;
        let plan = convert::plan(guest.call(0, |exports, store| exports.call_plan(store, handle))?)?;
        Ok(Prepared { handle, plan, traps: guest.traps })
    }
}

struct WasmTransformer {
    guest: Rc<RefCell<Guest>>,
    order: Order,
    prepared: Prepared,
    reads: Vec<Type>,
}

impl WasmTransformer {
    /// The outer error is one that the plugin did not mean to give.
    fn attempt(&mut self, rows: usize, columns: &[ArrayRef]) -> Result<Result<Output, Rejection>> {
        let guest = &mut *self.guest.borrow_mut();
        if self.prepared.traps != guest.traps {
            self.prepared = self.order.prepare(guest)?;
        }
        let inputs: Vec<_> = columns.iter().zip(&self.reads).map(|(values, &ty)| Input::new(values, ty)).collect();
        let cells: Vec<_> = inputs.iter().map(Input::cells).collect();
        let output = match guest
            .call(rows, |exports, store| exports.call_apply(store, self.prepared.handle, rows as u32, &cells))?
        {
            Ok(output) => output,
            Err(wit::Failure { message, row }) => {
                return Ok(Err(Rejection { message: one_line(&message), row: row.map(|row| row as usize) }));
            }
        };
        let output = convert::output(output, &mut self.prepared.plan, rows);
        output.map(Ok).map_err(|error| error.within("its output is invalid"))
    }

    /// Finds the row at fault by showing the rows singly. Unlike halving, that waits out only one more endless loop.
    fn blame(&mut self, rows: usize, columns: &[ArrayRef], error: Error) -> Rejection {
        if rows == 1 {
            return Rejection { message: error.to_string(), row: Some(0) };
        }
        let (started, patience) = (Instant::now(), self.guest.borrow().limits.time_for(rows));
        self.guest.borrow_mut().messages().is_muted = true;
        let culprit = (0..rows).take_while(|_| started.elapsed() < patience).find_map(|row| {
            // A slice of a string column would still take all of its bytes along.
            let index = arrow_array::UInt32Array::from(vec![row as u32]);
            let cells = columns.iter().map(|values| Ok(arrow_select::take::take(values, &index, None)?));
            let outcome = cells.collect::<Result<Vec<_>>>().and_then(|cells| self.attempt(1, &cells));
            outcome.err().map(|error| Rejection { message: error.to_string(), row: Some(row) })
        });
        let guest = &mut *self.guest.borrow_mut();
        guest.messages().is_muted = false;
        // Those rows may have revised the plan, of which the engine has not heard.
        self.prepared.release(guest);
        let message = format!("in a batch of {rows} rows, none of which was seen to fail alone: {error}");
        culprit.unwrap_or(Rejection { message, row: None })
    }
}

impl Transformer for WasmTransformer {
    fn apply(&mut self, rows: usize, columns: &[ArrayRef]) -> Result<Output, Rejection> {
        let output = self.attempt(rows, columns).unwrap_or_else(|error| Err(self.blame(rows, columns, error)))?;
        if let Some((_, discovered)) = &output.revision {
            self.order.discovered = Some(discovered.clone());
        }
        Ok(output)
    }
}

impl Prepared {
    fn release(&mut self, guest: &mut Guest) {
        if std::mem::replace(&mut self.traps, u64::MAX) == guest.traps {
            _ = guest.call(0, |_, store| self.handle.resource_drop(store));
        }
    }
}

impl Drop for WasmTransformer {
    fn drop(&mut self) {
        self.prepared.release(&mut self.guest.borrow_mut());
    }
}
