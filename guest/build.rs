//! `include_dir!` notices edits, but not files that come and go.

fn main() {
    for embedded in ["../uapi/src", "init"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
