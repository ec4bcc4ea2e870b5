//! Runs plugins in wasmtime. A plugin can import nothing but logging, so it has no file, network, clock or entropy.

mod convert;
mod guest;

use std::path::Path;
use std::rc::Rc;

use sha2::{Digest, Sha256};
use tailrace_core::{Plugin, Result, fatal, nearest};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::guest::{Guest, Host, WasmPlugin};

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin" });
}

/// The number counts the changes to what a plugin makes of a row. Raising it has every user's tables copied again,
/// which merely rebuilding the module must not.
const STANDARD: [(&str, u32, &[u8]); 3] = [
    ("exclude-columns", 1, include_bytes!("../../../plugins/dist/exclude-columns.wasm")),
    ("filter", 1, include_bytes!("../../../plugins/dist/filter.wasm")),
    ("json-split", 1, include_bytes!("../../../plugins/dist/json-split.wasm")),
];

/// A compiled plugin, from which any thread can make instances.
#[derive(Clone)]
pub struct Module {
    name: String,
    identity: Vec<u8>,
    linked: bindings::PluginPre<Host>,
}

impl Module {
    /// `name` is a standard plugin's, or the path of a `.wasm` file from `folder`.
    pub fn load(name: &str, folder: &Path) -> Result<Self> {
        let (identity, bytes) = match STANDARD.iter().find(|(standard, ..)| *standard == name) {
            Some((name, version, bytes)) => (format!("{name} {version}").into_bytes(), bytes.to_vec()),
            None if name.ends_with(".wasm") => {
                let path = folder.join(name);
                let bytes =
                    std::fs::read(&path).map_err(|error| fatal!("cannot read plugin {}: {error}", path.display()))?;
                (Sha256::digest(&bytes).to_vec(), bytes)
            }
            None => {
                let hint = nearest(name, &STANDARD.map(|(name, ..)| name));
                return Err(fatal!("plugin {name} is neither a standard plugin nor the path of a .wasm file{hint}"));
            }
        };
        let linked = link(&bytes).map_err(|cause| {
            fatal!(
                "{name} is not a plugin ({cause}); a plugin is a WebAssembly component, or a module built with the \
                 SDK, that exports tailrace:plugin/transform@0.1.0 and imports at most tailrace:plugin/log@0.1.0"
            )
        })?;
        Ok(Self { name: name.into(), identity, linked })
    }

    /// `config` is JSON.
    pub fn instantiate(&self, config: String) -> Result<Box<dyn Plugin>> {
        let digest = Sha256::new().chain_update(&self.identity).chain_update(&config).finalize();
        let guest = Rc::new(Guest::start(&self.name, &self.linked)?.into());
        Ok(Box::new(WasmPlugin { name: self.name.clone(), digest: format!("{digest:x}"), config, guest }))
    }
}

fn link(bytes: &[u8]) -> Result<bindings::PluginPre<Host>, String> {
    const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";
    if !bytes.starts_with(&CORE_MODULE[..4]) {
        return Err("the file is not WebAssembly".into());
    }
    let component = match bytes.starts_with(CORE_MODULE) {
        true => {
            let encoder = wit_component::ComponentEncoder::default().validate(true).module(bytes);
            encoder.and_then(|mut encoder| encoder.encode()).map_err(|error| format!("{error:#}"))?
        }
        false => bytes.to_vec(),
    };
    let compile = || {
        let mut config = Config::new();
        // Without a cache folder, plugins are only slower to start.
        config.cache(Cache::new(CacheConfig::new()).ok()).cranelift_nan_canonicalization(true);
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        bindings::PluginPre::new(linker.instantiate_pre(&Component::from_binary(&engine, &component)?)?)
    };
    compile().map_err(|error| format!("{error:#}"))
}
