//! A running plugin. One instance serves all of a transform's tables. A trap poisons it, so the next call starts another.

use tailrace_core::{Error, MOST_OUTPUT_BYTES, Result, fatal};
use wasmtime::{Store, Trap};

use crate::bindings;
use crate::bindings::exports::tailrace::plugin::transform::GuestTransformer;
use crate::bindings::tailrace::plugin::{log as guest_log, types};
use crate::limits::{Allowance, Limits};
use crate::messages::{Messages, one_line};

pub struct Host {
    pub messages: Messages,
    allowance: Allowance,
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
        self.messages.log(level, &message);
    }
}

pub struct Guest {
    linked: bindings::PluginPre<Host>,
    pub limits: Limits,
    store: Store<Host>,
    instance: Option<bindings::Plugin>,
    /// A handle is good only until this changes.
    pub traps: u64,
}

impl Guest {
    pub fn start(name: &str, linked: bindings::PluginPre<Host>, limits: Limits) -> Result<Self> {
        let store = new_store(&linked, limits, Messages::new(name));
        let mut guest = Self { linked, limits, store, instance: None, traps: 0 };
        guest.call(0, |_, _| Ok(())).map(|()| guest)
    }

    pub fn messages(&mut self) -> &mut Messages {
        &mut self.store.data_mut().messages
    }

    /// `rows` sets the time that it may take.
    pub fn call<T>(
        &mut self,
        rows: usize,
        call: impl FnOnce(GuestTransformer, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        self.store.set_epoch_deadline(self.limits.ticks_for(rows));
        let instance = self.instance.take().map_or_else(|| self.linked.instantiate(&mut self.store), Ok);
        let outcome = instance.and_then(|instance| {
            let result = call(instance.tailrace_plugin_transform().transformer(), &mut self.store)?;
            self.instance = Some(instance);
            Ok(result)
        });
        let last_words = self.messages().end_call();
        outcome.map_err(|trap| {
            let messages = std::mem::replace(self.messages(), Messages::new(""));
            (self.store, self.traps) = (new_store(&self.linked, self.limits, messages), self.traps + 1);
            self.explain(&trap, &last_words)
        })
    }

    fn explain(&self, trap: &wasmtime::Error, last_words: &str) -> Error {
        let cause = one_line(&trap.root_cause().to_string());
        match trap.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => {
                fatal!("it ran for more than its {:?}; fix it, or raise `limits.time`", self.limits.time)
            }
            Some(Trap::StackOverflow) => fatal!("it overflowed its stack; look for a recursion that does not end"),
            Some(Trap::UnreachableCodeReached) if !last_words.is_empty() => fatal!("it crashed: {last_words}"),
            _ if !last_words.is_empty() => fatal!("it crashed ({cause}): {last_words}"),
            Some(_) => fatal!("it crashed ({cause})"),
            // Wasmtime has no public type for this error.
            None if cause.contains("fuel") => {
                fatal!("it returned more than the limit of {} MB a batch; return less", MOST_OUTPUT_BYTES >> 20)
            }
            None => fatal!("{cause}"),
        }
    }
}

fn new_store(linked: &bindings::PluginPre<Host>, limits: Limits, messages: Messages) -> Store<Host> {
    let mut store = Store::new(linked.engine(), Host { messages, allowance: Allowance::new(limits) });
    store.limiter(|host| &mut host.allowance);
    store.set_hostcall_fuel(MOST_OUTPUT_BYTES);
    store
}
