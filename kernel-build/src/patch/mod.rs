//! What we add to a kernel tree and change in it, and how that is taken out again.

pub mod export;
mod hunk;
mod installed;
pub(crate) mod overlay;
pub(crate) mod own_files;
mod series;
pub mod user_tree;
