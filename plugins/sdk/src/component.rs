//! Joins a [`Transform`] to the bindings generated from the contract.

use std::cell::RefCell;

use bindings::exports::tailrace::plugin::transform::{Guest, GuestTransformer, Transformer};

use crate::{Batch, Cells, Failure, Plan, Rows, Schema, Transform, log, wit};

pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        additional_derives: [PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_world",
    });
}

pub struct Component<T>(RefCell<T>);

impl<T: Transform> Guest for Component<T> {
    type Transformer = Self;
}

impl<T: Transform> GuestTransformer for Component<T> {
    fn prepare(config: String, input: Schema, discovered: Option<String>) -> Result<Transformer, String> {
        // A trap carries no message, so the host shows the last error that was logged.
        std::panic::set_hook(Box::new(|panic| log::error(panic)));
        let transform: T = crate::prepare(&config, &input, discovered.as_deref())?;
        Ok(Transformer::new(Self(RefCell::new(transform))))
    }

    fn plan(&self) -> Plan {
        self.0.borrow().plan()
    }

    fn apply(&self, rows: u32, columns: Vec<wit::Cells>) -> Result<wit::Output, Failure> {
        let batch = Batch::new(rows as usize, columns.into_iter().map(Cells).collect());
        let output = self.0.borrow_mut().apply(&batch)?;
        Ok(wit::Output { revision: output.revision, tables: output.tables.into_iter().map(lower).collect() })
    }
}

fn lower(rows: Rows) -> wit::OutputRows {
    wit::OutputRows { sources: rows.sources, computed: rows.computed.into_iter().map(|cells| cells.0).collect() }
}
