//! The conformance cases. A group of them is a module with a `CASES` table, listed in [`GROUPS`]
//! or, if only one architecture has it, in its module of `arch`.

mod collect;
pub mod contexts;
pub mod live;
pub mod masks;
pub mod records;
mod rings;
pub mod skid;
mod stack;
mod tasks;
pub mod values;
pub mod vectors;

pub use collect::{Budget, collect, collect_few};

use crate::case::{Case, Context, Observed};

pub const GROUPS: &[&[Case]] = &[
    masks::CASES,
    values::CASES,
    contexts::CASES,
    tasks::CASES,
    stack::CASES,
    live::CASES,
    records::CASES,
    rings::CASES,
    skid::CASES,
    vectors::REQUESTS,
];

const PLANTED: &str = "the planted values";
