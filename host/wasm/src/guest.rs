//! A running plugin. One instance serves all of a transform's tables; any trap stops the stage, so none is used after.

use std::cell::RefCell;
use std::rc::Rc;

use arrow_array::ArrayRef;
use tailrace_core::{Output, Plan, Plugin, Rejection, Result, Table, Transformer, Type, fatal};
use wasmtime::Store;
use wasmtime::component::ResourceAny;

use crate::bindings::tailrace::plugin::{log as guest_log, types};
use crate::{bindings, convert};

pub struct Host {
    name: String,
    /// The SDK logs a panic's message just before the trap.
    last_error: Option<String>,
}

impl types::Host for Host {}

impl guest_log::Host for Host {
    fn log(&mut self, level: guest_log::Level, message: String) {
        let level = match level {
            guest_log::Level::Debug => log::Level::Debug,
            guest_log::Level::Info => log::Level::Info,
            guest_log::Level::Warn => log::Level::Warn,
            guest_log::Level::Error => log::Level::Error,
        };
        log::log!(level, "plugin {}: {}", self.name, message.replace(char::is_control, " "));
        if level == log::Level::Error {
            self.last_error = Some(message);
        }
    }
}

pub struct Guest {
    store: Store<Host>,
    instance: bindings::Plugin,
}

type Exports<'a> = bindings::exports::tailrace::plugin::transform::GuestTransformer<'a>;

impl Guest {
    pub fn start(name: &str, linked: &bindings::PluginPre<Host>) -> Result<Self> {
        let mut store = Store::new(linked.engine(), Host { name: name.into(), last_error: None });
        // What a guest returns is bounded by its memory, and one row may be as large as the source allows.
        store.set_hostcall_fuel(usize::MAX);
        let instance =
            linked.instantiate(&mut store).map_err(|error| fatal!("plugin {name} cannot start: {error:#}"))?;
        Ok(Self { store, instance })
    }

    fn call<T>(&mut self, call: impl FnOnce(Exports, &mut Store<Host>) -> wasmtime::Result<T>) -> Result<T> {
        self.store.data_mut().last_error = None;
        call(self.instance.tailrace_plugin_transform().transformer(), &mut self.store).map_err(|trap| {
            let said = self.store.data_mut().last_error.take().map(|said| format!(": {said}")).unwrap_or_default();
            fatal!("it crashed ({}){said}", trap.root_cause())
        })
    }
}

pub struct WasmPlugin {
    pub name: String,
    pub digest: String,
    pub config: String,
    pub guest: Rc<RefCell<Guest>>,
}

impl Plugin for WasmPlugin {
    fn name(&self) -> &str {
        &self.name
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn prepare(&self, input: &Table, discovered: Option<&str>) -> Result<(Plan, Box<dyn Transformer>)> {
        let mut guest = self.guest.borrow_mut();
        let schema = convert::schema(input);
        let prepared = guest.call(|exports, store| exports.call_prepare(store, &self.config, &schema, discovered))?;
        let handle = prepared.map_err(|message| fatal!("{message}"))?;
        let plan = convert::plan(guest.call(|exports, store| exports.call_plan(store, handle))?)?;
        let reads = plan.reads.iter().filter_map(|&column| input.columns.get(column)).map(|column| column.ty).collect();
        Ok((plan.clone(), Box::new(WasmTransformer { guest: self.guest.clone(), handle, plan, reads })))
    }
}

struct WasmTransformer {
    guest: Rc<RefCell<Guest>>,
    handle: ResourceAny,
    plan: Plan,
    reads: Vec<Type>,
}

impl Transformer for WasmTransformer {
    fn apply(&mut self, rows: usize, columns: &[ArrayRef]) -> Result<Output, Rejection> {
        let reject = |message| Rejection { message, row: None };
        let cells: Vec<_> = columns.iter().zip(&self.reads).map(|(values, &ty)| convert::cells(values, ty)).collect();
        let called =
            self.guest.borrow_mut().call(|exports, store| exports.call_apply(store, self.handle, rows as u32, &cells));
        let output = called
            .map_err(|trap| reject(trap.to_string()))?
            .map_err(|failure| Rejection { message: failure.message, row: failure.row.map(|row| row as usize) })?;
        convert::output(output, &mut self.plan, rows).map_err(|error| reject(format!("its output is invalid: {error}")))
    }
}

impl Drop for WasmTransformer {
    fn drop(&mut self) {
        // This fails only after a trap, when the whole instance is about to go.
        _ = self.handle.resource_drop(&mut self.guest.borrow_mut().store);
    }
}
