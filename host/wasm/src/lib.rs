//! Runs plugins in wasmtime, with no file, network, clock or entropy, and within limits.

mod cache;
mod compile;
mod convert;
mod guest;
mod limits;
mod messages;
mod standard;
mod transformer;
mod wasi;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use sha2::{Digest, Sha256};
use tailrace_core::{Plugin, Result, fatal, nearest};

pub use crate::compile::{Access, Description};
use crate::guest::{Guest, Host};
pub use crate::limits::Limits;
use crate::limits::MOST_MODULE_BYTES;
use crate::standard::STANDARD;
use crate::transformer::WasmPlugin;

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin", ownership: Borrowing { duplicate_if_necessary: true } });
}

/// A compiled plugin, from which any thread can make instances.
#[derive(Clone)]
pub struct Module {
    name: String,
    identity: Vec<u8>,
    linked: bindings::PluginPre<Host>,
    pub description: Description,
}

impl Module {
    /// `name` is a standard plugin's, or the path of a `.wasm` file from `folder`.
    pub fn load(name: &str, folder: &Path) -> Result<Self> {
        let (identity, bytes) = match STANDARD.iter().find(|(standard, ..)| *standard == name) {
            Some((name, version, bytes)) => (format!("{name} {version}").into_bytes(), bytes.to_vec()),
            None if name.ends_with(".wasm") => {
                read(&folder.join(name)).map(|bytes| (Sha256::digest(&bytes).to_vec(), bytes))?
            }
            None => {
                let hint = nearest(name, &STANDARD.map(|(name, ..)| name));
                return Err(fatal!("plugin {name} is neither a standard plugin nor the path of a .wasm file{hint}"));
            }
        };
        let (linked, description) =
            compile::link(&bytes).map_err(|cause| fatal!("{name} is not a plugin: {cause:#}"))?;
        Ok(Self { name: name.into(), identity, linked, description })
    }

    /// `config` is JSON.
    pub fn instantiate(&self, config: String) -> Result<Box<dyn Plugin>> {
        self.instantiate_within(Limits::default(), config)
    }

    pub fn instantiate_within(&self, limits: Limits, config: String) -> Result<Box<dyn Plugin>> {
        let digest = format!("{:x}", Sha256::new().chain_update(&self.identity).chain_update(&config).finalize());
        let guest = Guest::start(&self.name, self.linked.clone(), limits)
            .map_err(|error| error.within(format_args!("plugin {} cannot start", self.name)))?;
        Ok(Box::new(WasmPlugin {
            name: self.name.clone(),
            digest,
            config: config.into(),
            guest: Rc::new(guest.into()),
        }))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_MODULE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| fatal!("cannot read plugin {}: {error}; build it, or correct the path", path.display()))?;
    match bytes.len() > MOST_MODULE_BYTES {
        true => Err(fatal!(
            "plugin {} is over the limit of {} MB; build it for release, without debug information",
            path.display(),
            MOST_MODULE_BYTES >> 20
        )),
        false => Ok(bytes),
    }
}
