//! Where compiled plugins are kept. They are native code that is loaded unchecked, so only the user may write there.

use std::fs::DirBuilder;
use std::io::{Error, Result};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::Mode;
use wasmtime::{Cache, CacheConfig};

/// Without a cache, plugins are only slower to start.
pub fn private() -> Option<Cache> {
    let open = |folder| Cache::new(CacheConfig::new().with_directory(folder).clone()).map_err(Error::other);
    folder().and_then(open).inspect_err(|error| log::warn!("plugins are compiled at each start: {error}")).ok()
}

fn folder() -> Result<PathBuf> {
    let caches = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let caches = caches.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = caches.ok_or_else(|| Error::other("set HOME or XDG_CACHE_HOME"))?.join("tailrace/compiled");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|error| {
        Error::other(format!("cannot create {}: {error}; set XDG_CACHE_HOME to a folder of yours", folder.display()))
    })?;
    let folder = folder.canonicalize()?;
    for step in folder.ancestors() {
        let metadata = step.metadata()?;
        let mode = Mode::from_bits_truncate(metadata.mode() as _);
        let is_ours = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
        // The umask decides what others may do with the files, so they must not reach them. Nobody can replace
        // another's entry in a sticky folder.
        let is_closed = match step == folder {
            true => !mode.intersects(Mode::RWXG | Mode::RWXO),
            false => !mode.intersects(Mode::WGRP | Mode::WOTH) || mode.contains(Mode::SVTX),
        };
        if !is_ours || !is_closed {
            return Err(Error::other(format!(
                "{} is open to other users; close it with chmod, or set XDG_CACHE_HOME to a folder of yours alone",
                step.display()
            )));
        }
    }
    Ok(folder)
}
