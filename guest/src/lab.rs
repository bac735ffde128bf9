//! Turns the user's choice of kernel into images and guest programs.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use perf_regs_kernel_build::config::{Config, Flavor};
use perf_regs_kernel_build::{
    Backend, Cache, Image, Kernel, Perf, Release, Source, Target, Version, tools,
};

use crate::{Guest, programs};

/// Which kernel to use.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Whose register sampling it has.
    pub backend: Backend,
    /// A kernel that is already built, in place of one of ours.
    pub image: Option<PathBuf>,
    /// A source folder or tarball, in place of Debian's.
    pub source: Option<PathBuf>,
    /// The user's options.
    pub fragment: Config,
    /// Options of ours beyond the target's.
    pub flavor: Option<Flavor>,
}

impl Default for Choice {
    fn default() -> Self {
        Self {
            backend: Backend::Rust,
            image: None,
            source: None,
            fragment: Config::default(),
            flavor: None,
        }
    }
}

impl Choice {
    /// Only the finished config can tell, since an architecture or another option may select
    /// `JUMP_LABEL`. A user's image comes without one.
    fn may_have_static_keys(&self, image: &Image) -> Result<bool> {
        Ok(self.image.is_some() || image.config()?.get("JUMP_LABEL") == "y")
    }
}

/// The cache, and a choice of kernel. Everything is built when it is first asked for.
pub struct Lab {
    /// The cache.
    pub cache: Cache,
    /// The choice.
    pub choice: Choice,
    release: Release,
    source: OnceCell<Source>,
}

impl Lab {
    /// Opens the user's cache.
    pub fn open(choice: Choice) -> Result<Self> {
        if let Some(image) = &choice.image {
            let file = fs_err::metadata(image).context("--image must name a kernel image")?;
            ensure!(
                file.is_file(),
                "{} is not a file: --image must name a kernel image",
                image.display()
            );
        }
        let release = Release::from(&Version::ALL[0]);
        Ok(Self { cache: Cache::open()?, choice, release, source: OnceCell::new() })
    }

    /// Takes Debian's source of `release` in place of the default, unless the choice has a source.
    #[must_use]
    pub fn with_release(self, release: Release) -> Self {
        Self { release, source: OnceCell::new(), ..self }
    }

    /// The same, with another choice of kernel.
    pub fn with_choice(&self, choice: Choice) -> Result<Self> {
        Ok(Self::open(choice)?.with_release(self.release))
    }

    /// The chosen kernel source.
    pub fn source(&self) -> Result<&Source> {
        if let Some(source) = self.source.get() {
            return Ok(source);
        }
        let source = match &self.choice.source {
            Some(path) => Source::at(&self.cache, path)?,
            None => Source::release(&self.cache, self.release)?,
        };
        Ok(self.source.get_or_init(|| source))
    }

    /// The chosen kernel as users get it.
    pub fn kernel(&self, target: &'static Target) -> Result<Kernel<'_>> {
        tools::require(&tools::for_kernel(target))?;
        let Choice { backend, flavor, fragment, .. } = self.choice.clone();
        Ok(Kernel { target, source: self.source()?, backend, flavor, fragment, tests: None })
    }

    /// The chosen image.
    pub fn image(&self, target: &'static Target) -> Result<PathBuf> {
        match &self.choice.image {
            Some(image) => Ok(image.clone()),
            None => Ok(self.kernel(target)?.build(&self.cache)?.path),
        }
    }

    /// A guest that boots the chosen image.
    pub fn guest(&self, target: &'static Target) -> Result<Guest> {
        self.guest_of(target, || self.image(target))
    }

    /// A guest that boots the image that `image` gives. Missing tools are noticed before that
    /// builds.
    pub fn guest_of(
        &self,
        target: &'static Target,
        image: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Guest> {
        if let Some(image) = &self.choice.image {
            crate::image::check(image, target)?;
        }
        tools::require(
            &[tools::for_booting(target), tools::for_programs(&target.abis[..1])].concat(),
        )?;
        let image = Image { path: image()? };
        let patches_itself = self.choice.may_have_static_keys(&image)?;
        let mut guest = Guest::new(target, image.path, programs::init(&self.cache, target)?);
        guest.patches_itself = patches_itself;
        Ok(guest)
    }

    /// The real `perf`, from the chosen source.
    pub fn perf(&self, target: &'static Target) -> Result<PathBuf> {
        Perf { target, source: self.source()?, patched: true }.build(&self.cache)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn static_keys_count_even_if_nobody_asked_for_them() {
        let folder = tempfile::tempdir().unwrap();
        let image = Image { path: folder.path().join("Image") };
        let users = Choice { image: Some(image.path.clone()), ..Choice::default() };
        assert!(users.may_have_static_keys(&image).unwrap());

        let built_with = |config| {
            fs_err::write(folder.path().join("config"), config).unwrap();
            Choice::default().may_have_static_keys(&image).unwrap()
        };
        assert!(built_with("CONFIG_JUMP_LABEL=y\n"));
        assert!(!built_with("# CONFIG_JUMP_LABEL is not set\n"));
    }
}
