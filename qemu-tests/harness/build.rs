//! `include_dir!` notices edits, but not files that come and go.

fn main() {
    for embedded in ["../probe", "../kernel", "../kunit", "src/suite"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
