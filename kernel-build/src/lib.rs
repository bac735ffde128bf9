//! From kernel source to a bootable image: source, patches, config, then the kernel's own `make`.
//!
//! Everything that goes into a kernel is embedded in this crate, so it works without a checkout.
//! This is the inside of the `perf-regs` command, not a stable interface.

#![forbid(unsafe_code)]

pub mod archive;
pub mod cache;
pub mod config;
mod debian;
pub mod files;
mod hunk;
mod kernel;
mod make;
mod mirror;
mod obstacles;
mod overlay;
mod own_files;
mod perf;
pub mod process;
mod record;
pub mod rust;
mod series;
mod source;
pub mod target;
pub mod tools;
pub mod user_tree;
mod version;

pub use cache::Cache;
pub use kernel::{Backend, Image, Kernel, Tests};
pub use overlay::Overlay;
pub use perf::Perf;
pub use process::BuildFailed;
pub use source::Source;
pub use target::Target;
pub use version::{Release, Version};

/// The candidate that is spelt most like `word`.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.trim().to_lowercase();
    let distance = |candidate: &&str| {
        let candidate = candidate.to_lowercase();
        let shared = word.chars().zip(candidate.chars()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(&word, &candidate), std::cmp::Reverse(shared))
    };
    candidates.into_iter().min_by_key(distance)
}
