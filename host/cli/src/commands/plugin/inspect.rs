use std::path::Path;

use tailrace_core::Result;
use tailrace_wasm::{Access, Description, Module};

use crate::commands::say;

pub fn inspect(plugin: &str) -> Result<()> {
    let Description { bytes, sha256, is_core_module, api_version, imports } =
        Module::load(plugin, Path::new(""))?.description;
    say(format_args!("api      tailrace:plugin@{api_version}"));
    say(format_args!("kind     {}", if is_core_module { "core module" } else { "component" }));
    say(format_args!("size     {bytes} bytes"));
    say(format_args!("sha256   {sha256}"));
    for (name, access) in imports {
        let note = match access {
            Access::Provided => "",
            Access::StandIn => " (a stand-in)",
            Access::Refused => " (a call is an error)",
        };
        say(format_args!("imports  {name}{note}"));
    }
    Ok(())
}
