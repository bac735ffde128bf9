// SPDX-License-Identifier: GPL-2.0-only

//! Declares a module for each folder that has a `backend.rs`, so that the host tests get them all.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=.");
    let mut modules = Vec::new();
    for entry in fs::read_dir(env::current_dir()?)? {
        let entry = entry?;
        let (name, file) = (entry.file_name(), entry.path().join("backend.rs"));
        if file.exists() {
            modules.push(format!("#[path = {file:?}] pub mod {};\n", name.display()));
        }
    }
    modules.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("architectures_generated.rs"), modules.concat())
}
