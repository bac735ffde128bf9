//! `include_dir!` notices edits, but not files that come and go.

fn main() {
    for embedded in ["../uapi/src", "../recorder/events", "init"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
