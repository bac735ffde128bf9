//! `include_dir!` notices edits, but not files that come and go.

fn main() {
    for embedded in ["../uapi/src", "../core/src", "../arch"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
    for embedded in ["configs", "kbuild", "leaf/src", "patches", "released"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
