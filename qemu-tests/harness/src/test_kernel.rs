//! What a test kernel has beyond a user's: hardware models, and the KUnit cases.

use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use perf_regs_kernel_build::{Backend, Cache, Overlay, Source, Target, Tests};

static MODELS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../kernel");
static KUNIT: [Dir; 2] = [
    include_dir!("$CARGO_MANIFEST_DIR/../kunit/src"),
    include_dir!("$CARGO_MANIFEST_DIR/../kunit/glue"),
];

/// How much test code a kernel gets. A stock kernel has no more than the models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extras {
    /// Test PMUs and hardware models. The Rust object is the one that users get.
    Models,
    /// Those, and everything that goes into the Rust object only to be tested.
    All,
}

/// Only the kernels that can have our LBR option get the model of its hardware.
pub(crate) fn has_lbr_model(target: &Target, source: &Source) -> Result<bool> {
    Ok(target.kbuild.folder == "x86" && Overlay::left_out(&source.root)?.is_empty())
}

pub(crate) fn tests(
    cache: &Cache,
    target: &Target,
    source: &Source,
    backend: Backend,
    extras: Extras,
) -> Result<Tests> {
    let mut tests = Tests::default();
    for file in MODELS.files() {
        tests
            .overlay
            .files
            .add(Path::new("kernel/events/perf_regs_test").join(file.path()), file.contents());
    }
    for patch in MODELS.get_dir("patches").into_iter().flat_map(Dir::files) {
        tests.overlay.patches.add(patch.path().file_name().unwrap_or_default(), patch.contents());
    }
    tests.config.set("PERF_REGS_TEST", "y");

    if backend == Backend::Rust && extras == Extras::All {
        for folder in &KUNIT {
            tests.overlay.files.add_embedded(Path::new(Overlay::HOME).join("kunit"), folder);
        }
        tests.overlay.add_crate(cache, "spin")?;
        tests.config.set("PERF_REGS_KUNIT_TEST", "y");
        if has_lbr_model(target, source)? {
            tests.config.set("PERF_REGS_RUST_LBR", "y");
        }
    }
    Ok(tests)
}
