//! `include_dir!` notices edits, but not files that come and go.

fn main() {
    println!("cargo::rerun-if-changed=../recorder");
    println!("cargo::rerun-if-changed=../uapi");
}
