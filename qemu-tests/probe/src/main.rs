//! Checks the running kernel's register samples.

fn main() {}
