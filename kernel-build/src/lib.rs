//! From kernel source to a bootable image: source, patches, config, then the kernel's own `make`.
//!
//! Everything that goes into a kernel is embedded in this crate, so it works without a checkout.
//! This is the inside of the `perf-regs` command, not a stable interface. Each folder uses only
//! those above it:
//!
//! | Folder | Job |
//! |---|---|
//! | `host` | The cache, files, processes, tools and rustc |
//! | `target` | Each architecture's toolchains and QEMU machines |
//! | `source` | Kernel versions, Debian's archive and tarballs |
//! | `patch` | The series, its hunks, and a patched tree's record |
//! | `build` | Configs, `make`, the patched copy of a source, and `perf` |

#![forbid(unsafe_code)]

mod build;
mod host;
mod patch;
mod source;
pub mod target;

pub use build::kernel::{Backend, Image, Kernel, Tests, remove_other_builds};
pub use build::obstacles::obstacles;
pub use build::perf::Perf;
pub use build::{config, tools};
pub use host::cache::Cache;
pub use host::process::BuildFailed;
pub use host::{cache, files, nearest, process, rust};
pub use patch::overlay::Overlay;
pub use patch::{export, user_tree};
pub use source::{Release, Source, Version, archive};
pub use target::Target;
