//! Stand-ins for WASI, which language runtimes import whether or not a plugin uses it.
//!
//! Each gives the same answer every time, so that a replay gives the same rows. Whatever has none links too, and traps
//! when it is called.

use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut, bail, ensure};

use crate::Access;
use crate::guest::Host;

const MOST_RANDOM_BYTES: u64 = 1 << 20;
const RANDOM: u64 = 0x5851_f42d_4c95_7f2d;
const STANDARD_ERROR: u32 = 2;

/// Every resource. None has any state.
struct Thing;
type Handle = Resource<Thing>;
type Context<'a> = StoreContextMut<'a, Host>;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "the type must match WASI's")]
    LastOperationFailed(Handle),
    #[component(name = "closed")]
    Closed,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

pub fn define(linker: &mut Linker<Host>, import: &str, interface: &ComponentInstance) -> Result<Access> {
    let (engine, mut access) = (linker.engine().clone(), Access::Refused);
    let mut instance = linker.instance(import)?;
    let unversioned = import.split('@').next().unwrap_or(import);
    for (name, export) in interface.exports(&engine) {
        match export.ty {
            ComponentItem::Resource(_) => instance.resource(name, ResourceType::host::<Thing>(), |_, _| Ok(()))?,
            ComponentItem::ComponentFunc(_) if stand_in(&mut instance, unversioned, name)? => access = Access::StandIn,
            ComponentItem::ComponentFunc(_) => {
                let refusal = match unversioned {
                    "wasi:cli/exit" => "it exited".into(),
                    _ => format!("it called {unversioned}#{name}, and a plugin has no network or files"),
                };
                instance.func_new(name, move |_, _, _, _| bail!("{refusal}"))?;
            }
            _ => {}
        }
    }
    Ok(access)
}

/// Returns whether there is one.
fn stand_in(instance: &mut LinkerInstance<Host>, interface: &str, name: &str) -> Result<bool> {
    macro_rules! answer {
        (($($parameter:ty),*) => $($result:expr)?) => {
            instance.func_wrap(name, |_, _: ($($parameter,)*)| Ok(($($result,)?)))
        };
    }
    let defined = match (interface.trim_start_matches("wasi:"), name.rsplit('.').next().unwrap_or(name)) {
        ("cli/environment", "get-environment") => answer!(() => Vec::<(String, String)>::new()),
        ("cli/environment", "get-arguments") => answer!(() => Vec::<String>::new()),
        ("cli/environment", "initial-cwd") => answer!(() => None::<String>),
        ("cli/stdin" | "cli/stdout", _) => answer!(() => Handle::new_own(0)),
        ("cli/stderr", _) => answer!(() => Handle::new_own(STANDARD_ERROR)),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => answer!(() => None::<Handle>),
        ("filesystem/preopens", "get-directories") => answer!(() => Vec::<(Handle, String)>::new()),

        ("io/streams", "read" | "blocking-read") => answer!((Handle, u64) => Err::<Vec<u8>, _>(StreamError::Closed)),
        ("io/streams", "check-write") => answer!((Handle) => Ok::<_, StreamError>(1u64 << 16)),
        ("io/streams", "flush" | "blocking-flush") => answer!((Handle) => Ok::<_, StreamError>(())),
        ("io/streams", "subscribe") => answer!((Handle) => Handle::new_own(0)),
        ("io/streams", "write" | "blocking-write-and-flush") => instance.func_wrap(name, write),
        ("io/poll", "ready") => answer!((Handle) => true),
        ("io/poll", "block") => answer!((Handle) =>),
        ("io/poll", "poll") => {
            instance.func_wrap(name, |_, (all,): (Vec<Handle>,)| Ok((Vec::from_iter(0..all.len() as u32),)))
        }

        ("clocks/monotonic-clock", "now") => answer!(() => 0u64),
        ("clocks/monotonic-clock", "resolution") => answer!(() => 1u64),
        ("clocks/monotonic-clock", "subscribe-instant" | "subscribe-duration") => answer!((u64) => Handle::new_own(0)),
        ("clocks/wall-clock", "now") => answer!(() => Datetime { seconds: 0, nanoseconds: 0 }),
        ("clocks/wall-clock", "resolution") => answer!(() => Datetime { seconds: 0, nanoseconds: 1 }),

        (_, "get-random-u64" | "get-insecure-random-u64") => answer!(() => RANDOM),
        (_, "get-random-bytes" | "get-insecure-random-bytes") => instance.func_wrap(name, random_bytes),
        ("random/insecure-seed", _) => answer!(() => (RANDOM, RANDOM)),
        _ => return Ok(false),
    };
    defined.map(|()| true)
}

fn write(mut context: Context, (stream, bytes): (Handle, Vec<u8>)) -> Result<(Result<(), StreamError>,)> {
    context.data_mut().messages.print(stream.rep() == STANDARD_ERROR, &bytes);
    Ok((Ok(()),))
}

fn random_bytes(_: Context, (count,): (u64,)) -> Result<(Vec<u8>,)> {
    ensure!(count <= MOST_RANDOM_BYTES, "it asked for more than {MOST_RANDOM_BYTES} random bytes");
    Ok((RANDOM.to_le_bytes().into_iter().cycle().take(count as usize).collect(),))
}
