//! The recorder's entry. With `--cfg freestanding` it needs no C library, which is how `perf-regs`
//! builds it. Without that it is an ordinary program, so that cargo can check it with the rest.

#![cfg_attr(freestanding, no_std, no_main)]

#[cfg(freestanding)]
use perf_regs_recorder as _;

#[cfg(not(freestanding))]
fn main() -> std::process::ExitCode {
    use std::ffi::{CString, OsString};
    use std::os::unix::ffi::OsStringExt;

    let keep = |text: OsString| CString::new(text.into_vec()).map(|it| &*Box::leak(it.into()));
    let variables = std::env::vars_os().map(|(name, value)| [name, value].join("=".as_ref()));
    let arguments: Vec<_> = std::env::args_os().flat_map(keep).collect();
    perf_regs_recorder::run(&arguments, &variables.flat_map(keep).collect::<Vec<_>>()).into()
}
