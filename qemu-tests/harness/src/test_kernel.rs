//! What a test kernel has beyond a user's: hardware models, and the KUnit cases.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use perf_regs_kernel_build::{Backend, Cache, Target, Tests, Version};

static MODELS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../kernel");

pub(crate) fn tests(
    _cache: &Cache,
    _target: &Target,
    version: &Version,
    _backend: Backend,
) -> Result<Tests> {
    let mut tests = Tests::default();
    for file in MODELS.files() {
        tests.overlay.files.add(
            std::path::Path::new("kernel/events/perf_regs_test").join(file.path()),
            file.contents(),
        );
    }
    if let Some(patches) = MODELS.get_dir("patches") {
        tests.overlay.add_patches(patches, version);
    }
    tests.config.set("PERF_REGS_TEST", "y");
    Ok(tests)
}
