//! The modules in `dist/` are committed, so nothing else notices when they fall behind their sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn names_in(folder: &str) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(in_workspace(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap())
}

/// The lines that `build.sh` would write for this file or folder.
fn digests(path: &str) -> Vec<String> {
    let file = in_workspace(path);
    if file.is_symlink() {
        Vec::new()
    } else if file.is_dir() {
        let sources = names_in(path).filter(|name| name != "tests" && name != "target");
        sources.flat_map(|name| digests(&format!("{path}/{name}"))).collect()
    } else if [".rs", ".toml", ".lock", ".sh", ".wit", ".wasm"].iter().any(|ending| path.ends_with(ending)) {
        vec![format!("{:x}  {path}", Sha256::digest(fs::read(file).unwrap()))]
    } else {
        Vec::new()
    }
}

#[test]
fn the_modules_were_built_from_these_sources() {
    let crates = names_in(".").filter(|name| in_workspace(name).join("Cargo.toml").exists());
    let roots = ["Cargo.toml", "Cargo.lock", "build.sh", "../wit", "dist"].map(String::from).into_iter().chain(crates);
    let present: BTreeSet<String> = roots.flat_map(|root| digests(&root)).collect();
    let record = fs::read_to_string(in_workspace("dist/SOURCES.sha256")).unwrap();
    let recorded: BTreeSet<String> = record.lines().map(String::from).collect();
    let changed: BTreeSet<_> =
        present.symmetric_difference(&recorded).filter_map(|line| line.split(' ').next_back()).collect();
    assert!(changed.is_empty(), "{changed:?} changed since the modules were built; run plugins/build.sh");
}

#[test]
fn the_modules_describe_their_world_and_not_the_machine() {
    for plugin in names_in("dist").filter(|name| name.ends_with(".wasm")) {
        let module = fs::read(in_workspace(&format!("dist/{plugin}"))).unwrap();
        assert!(module.starts_with(b"\0asm\x01\0\0\0"), "{plugin} is no core module");
        let text = String::from_utf8_lossy(&module);
        assert!(text.contains("component-type"), "{plugin} has lost its component-type section");
        for path in ["/home/", "/Users/", "/root/", ".cargo/"] {
            assert!(!text.contains(path), "{plugin} holds a path with {path}");
        }
    }
}
