//! From a file's bytes to native code whose imports are all resolved.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine, Result, bail, ensure, format_err};

use crate::guest::Host;
use crate::{bindings, cache, limits, wasi};

const EXPORT: &str = "tailrace:plugin/transform@";
/// Of `wit/plugin.wit`. Wasmtime links any version that is compatible with it.
const VERSION: &str = "0.1.0";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

static ENGINE: LazyLock<Result<Engine>> = LazyLock::new(|| {
    let mut config = Config::new();
    // NaNs and relaxed SIMD would otherwise differ between machines.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    let engine = Engine::new(config.cache(cache::private()).epoch_interruption(true))?;
    limits::keep_time(engine.clone());
    Ok(engine)
});

#[derive(Clone)]
pub struct Description {
    pub bytes: usize,
    pub sha256: String,
    pub is_core_module: bool,
    pub api_version: String,
    pub imports: Vec<(String, Access)>,
}

/// What a plugin gets when it calls an interface that it imports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Provided,
    StandIn,
    Refused,
}

pub fn link(bytes: &[u8]) -> Result<(bindings::PluginPre<Host>, Description)> {
    ensure!(bytes.starts_with(&CORE_MODULE[..4]), "the file is not WebAssembly; make it with `tailrace plugin build`");
    let engine = ENGINE.as_ref().map_err(|error| format_err!("{error:#}"))?;
    let is_core_module = bytes.starts_with(CORE_MODULE);
    let wrapped = is_core_module.then(|| wrap(bytes)).transpose()?;
    let component = Component::from_binary(engine, wrapped.as_deref().unwrap_or(bytes))?;
    let shape = component.component_type();

    let Some(api_version) = shape.exports(engine).find_map(|(name, _)| name.strip_prefix(EXPORT)) else {
        bail!("it does not export {EXPORT}{VERSION}; start from `tailrace plugin new`, whose SDK does");
    };
    let mut linker = Linker::new(engine);
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
    let mut imports = Vec::new();
    for (name, import) in shape.imports(engine) {
        let access = match import.ty {
            ComponentItem::ComponentInstance(interface) if name.starts_with("wasi:") => {
                wasi::define(&mut linker, name, &interface)?
            }
            _ if name.starts_with("tailrace:plugin/") => Access::Provided,
            _ => bail!("it imports {name}, and a plugin can import only tailrace:plugin and WASI"),
        };
        imports.push((name.into(), access));
    }
    let linked = linker.instantiate_pre(&component).and_then(bindings::PluginPre::new).map_err(|error| {
        error.context(format!(
            "it was built for version {api_version} of the contract, which does not fit this Tailrace's {VERSION}; \
             rebuild it with the SDK from `tailrace plugin new`"
        ))
    })?;
    let (sha256, api_version) = (format!("{:x}", Sha256::digest(bytes)), api_version.into());
    Ok((linked, Description { bytes: bytes.len(), sha256, is_core_module, api_version, imports }))
}

/// Makes a component of what `cargo build` leaves.
fn wrap(module: &[u8]) -> Result<Vec<u8>> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder
        .and_then(|encoder| {
            encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)
        })
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| {
            format_err!("{error:#}; a plugin is built with the SDK, and can import only tailrace:plugin and WASI")
        })
}
