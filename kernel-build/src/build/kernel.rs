//! One kernel: what was asked for, the build, and the check that it is what was asked for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::build::config::{Config, Flavor};
use crate::build::make::BuildFolder;
use crate::build::{debian_config, source_copy, tools};
use crate::host::cache::{Cache, Key};
use crate::host::files;
use crate::host::process::{command, output};
use crate::patch::overlay::Overlay;
use crate::patch::own_files;
use crate::source::Source;
use crate::target::Target;

/// In an output folder, names what its `.config` was made from.
const CONFIGURED: &str = ".configured";

/// What a debugger needs, which is kept beside the image.
const SYMBOL_FILES: [&str; 2] = ["System.map", "vmlinux"];

/// Whose `perf_reg_*` functions a kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Ours.
    Rust,
    /// The kernel's own.
    Stock,
}

impl Backend {
    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Stock => "stock",
        }
    }
}

/// Test-only code for a kernel.
#[derive(Clone, Default)]
pub struct Tests {
    /// Its files and patches, which join the backends' and may replace them.
    pub overlay: Overlay,
    /// The options that turn it on.
    pub config: Config,
}

/// A kernel to build.
#[derive(Clone)]
pub struct Kernel<'a> {
    /// What it runs on.
    pub target: &'static Target,
    /// What it is built from.
    pub source: &'a Source,
    /// Whose register sampling it has.
    pub backend: Backend,
    /// Options of ours beyond the target's.
    pub flavor: Option<Flavor>,
    /// The user's options, which have the last word.
    pub fragment: Config,
    /// Test-only code. Users' images have none.
    pub tests: Option<Tests>,
}

/// A kernel in the cache.
#[derive(Clone, Debug)]
pub struct Image {
    /// The file that QEMU boots.
    pub path: PathBuf,
}

impl Image {
    /// Its `.config`.
    pub fn config(&self) -> Result<Config> {
        Config::read(&self.path.with_file_name("config"))
    }

    /// The object file that gave it `perf_reg_value`.
    pub fn backend_object(&self) -> PathBuf {
        self.path.with_file_name("backend.o")
    }
}

impl Kernel<'_> {
    /// The image, from the cache if it is there.
    pub fn build(&self, cache: &Cache) -> Result<Image> {
        self.require_tools()?;
        let overlay = self.overlay(cache)?;
        let image = Path::new(self.target.kbuild.image);
        let goal = image.file_name().and_then(|name| name.to_str()).context("no image name")?;

        let is_built = |path: &Path| {
            self.backend == Backend::Rust || !path.starts_with(Overlay::HOME) || is_kconfig(path)
        };
        let key = Key::default().with(self.key(&overlay, is_built)?);
        let key = key.with(SYMBOL_FILES.join(" ")).finish();
        let name = format!("kernel-{}-{}-{key}", self.target.name, self.backend.name());
        let entry = cache.entry(&name, |entry| {
            let folder = self.prepare(cache, &overlay)?;
            folder.build(&format!("Building {}", self.title()), &[goal])?;
            let backend = self.check_linked(&folder)?;
            check_no_objtool_warning(&folder)?;
            for (from, to) in
                [(image, goal), (Path::new(".config"), "config"), (&backend, "backend.o")]
            {
                fs::copy(folder.output().join(from), entry.join(to))?;
            }
            for name in SYMBOL_FILES {
                fs::copy(folder.output().join(name), entry.join(name))?;
            }
            Ok(())
        })?;
        Ok(Image { path: entry.join(goal) })
    }

    /// Runs `make` with `arguments` in this kernel's work folder, then lets `look` see the output
    /// folder before anybody else changes it.
    pub fn make<T>(
        &self,
        cache: &Cache,
        arguments: &[&str],
        look: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        self.require_tools()?;
        let folder = self.prepare(cache, &self.overlay(cache)?)?;
        folder.build(&format!("Making {} of {}", arguments.join(" "), self.title()), arguments)?;
        look(&folder.output())
    }

    /// Replaces `right` with `wrong` in one of our files, to see that a check notices.
    pub fn plant(&mut self, cache: &Cache, file: &str, right: &str, wrong: &str) -> Result<()> {
        let path = Path::new(Overlay::HOME).join(file);
        let files = self.overlay(cache)?.files;
        let text = String::from_utf8_lossy(
            files.0.get(&path).with_context(|| format!("there is no {file}"))?,
        );
        ensure!(text.contains(right), "{file} no longer has `{right}`");
        self.tests
            .get_or_insert_default()
            .overlay
            .files
            .add(path, text.replacen(right, wrong, 1).into_bytes());
        Ok(())
    }

    fn require_tools(&self) -> Result<()> {
        tools::require(&[tools::for_kernel(self.target), tools::for_flavor(self.flavor)].concat())
    }

    fn title(&self) -> String {
        let extras =
            self.flavor.map(Flavor::name).into_iter().chain(self.tests.as_ref().map(|_| "tests"));
        let traits: Vec<_> = [self.backend.name()].into_iter().chain(extras).collect();
        format!(
            "Linux {} for {} ({})",
            self.source.version.name,
            self.target.name,
            traits.join(", ")
        )
    }

    fn overlay(&self, cache: &Cache) -> Result<Overlay> {
        let mut overlay = match self.backend {
            Backend::Rust => Overlay::for_tree(cache, &self.source.root)?,
            Backend::Stock => Overlay::for_stock(cache, &self.source.root)?,
        };
        if let Some(tests) = self.tests.clone() {
            overlay.files.0.extend(tests.overlay.files.0);
            overlay.patches.0.extend(tests.overlay.patches.0);
        }
        Ok(overlay)
    }

    /// Our options, and those that go on top of them.
    fn configs(&self) -> Result<(Config, Config)> {
        let mut extra = self.tests.as_ref().map(|tests| tests.config.clone()).unwrap_or_default();
        let wanted = if self.backend == Backend::Rust { "y" } else { "n" };
        extra.set("PERF_REGS_RUST", wanted);
        extra.extend(&self.fragment);
        ensure!(
            extra.get("PERF_REGS_RUST") == wanted,
            "the fragment's CONFIG_PERF_REGS_RUST contradicts the backend: choose it with --backend"
        );
        Ok((Config::of(self.target, self.flavor)?, extra))
    }

    /// Names the source, patches, options and compilers, and the overlay's files that `matter`.
    /// Those of other architectures never do.
    fn key(&self, overlay: &Overlay, matter: impl Fn(&Path) -> bool) -> Result<String> {
        let mut files = overlay.files.clone();
        let foreign = own_files::foreign_to(self.target.kbuild.folder);
        files.0.retain(|path, _| matter(path) && !foreign.0.contains_key(path));
        let (ours, extra) = self.configs()?;
        let is_llvm = self.flavor == Some(Flavor::Llvm);
        let mut cc = if is_llvm { command("clang") } else { self.target.native().gcc() };
        let cc = output(cc.arg("--version"))?;
        let rust = tools::kernel_toolchain(self.target)?;
        let key = files.key().with(overlay.patches.key().finish()).with(&self.source.content);
        let key = key.with(ours.to_string()).with(extra.to_string()).with(cc).with(&rust.version);
        Ok(key.with(format!("{:?}", self.target.kbuild.variables)).finish())
    }

    /// Backends, tests and fragments share a work folder: Kbuild redoes only what they change.
    fn prepare(&self, cache: &Cache, overlay: &Overlay) -> Result<BuildFolder> {
        let work = cache.work(&work_name(self.target, self.flavor, self.source))?;
        source_copy::update(&work.path, self.source, overlay)?;
        let folder = BuildFolder { work, target: self.target, flavor: self.flavor };
        let (ours, extra) = self.configs()?;
        let key = self.key(overlay, is_kconfig)?;
        let configure = || {
            let is_debian = self.flavor == Some(Flavor::Debian);
            let base = is_debian.then(|| debian_config::config(cache, self.target, self.source));
            let ours = ours.known_to(&folder.work.path, self.target.kbuild.folder)?;
            folder.configure(base.transpose()?, &ours, &extra)
        };
        files::once(&folder.output().join(CONFIGURED), &key, configure)
            .with_context(|| format!("cannot configure {}", self.title()))?;
        Ok(folder)
    }

    /// Finds the linked object that defines the backend's symbols, and fails if it is the wrong
    /// one.
    fn check_linked(&self, folder: &BuildFolder) -> Result<PathBuf> {
        let tool = |name, arguments: &[&str]| {
            output(
                command(self.target.native().tool(name))
                    .args(arguments)
                    .current_dir(folder.output()),
            )
        };
        let members = tool("ar", &["t", "vmlinux.a"])?;
        let mut arguments = vec!["--defined-only", "--extern-only", "--print-file-name"];
        arguments.extend(members.lines().filter(|member| member.contains("perf_regs")));
        definer(&tool("nm", &arguments)?, self.backend).map(PathBuf::from)
    }
}

/// Removes the work folders of every kernel but the plain ones of `usual`. Their images stay.
pub fn remove_other_builds(cache: &Cache, usual: &Source) -> Result<()> {
    let kept: Vec<_> = Target::ALL.iter().map(|target| work_name(target, None, usual)).collect();
    cache.remove_work(|name| name.starts_with("linux-") && !kept.iter().any(|it| it == name))
}

fn work_name(target: &Target, flavor: Option<Flavor>, source: &Source) -> String {
    format!("linux-{}-{}-{}", target.name, flavor.map_or("plain", Flavor::name), source.lineage)
}

fn is_kconfig(path: &Path) -> bool {
    path.ends_with("Kconfig")
}

/// The one object in `nm`'s listing that defines the four entry points, if it is `backend`'s.
fn definer(listing: &str, backend: Backend) -> Result<&str> {
    let wanted = match backend {
        Backend::Rust => "perf_regs/rust.o",
        Backend::Stock => "/perf_regs.o",
    };
    let mut found = "";
    for symbol in ["perf_reg_value", "perf_reg_validate", "perf_reg_abi", "perf_get_regs_user"] {
        let line = listing.lines().find(|line| line.ends_with(&format!(" T {symbol}")));
        // Where the perf core has a weak default for this one, most stock backends leave it out.
        if backend == Backend::Stock && symbol == "perf_get_regs_user" && line.is_none() {
            continue;
        }
        found = line.and_then(|line| line.split(':').next()).unwrap_or("nowhere");
        ensure!(
            found.ends_with(wanted),
            "the {} backend was asked for, but the kernel has {symbol} from {found}",
            backend.name()
        );
    }
    Ok(found)
}

/// objtool only warns, and a warning about our code means a mitigation or the unwinder is broken.
fn check_no_objtool_warning(folder: &BuildFolder) -> Result<()> {
    let log = fs::read_to_string(folder.log())?;
    let ours = |line: &&str| {
        line.contains("objtool:") && (line.contains("perf_reg") || line.contains("perf_get_regs"))
    };
    if let Some(warning) = log.lines().find(ours) {
        // Without its object, the next build runs objtool again and fails again.
        fs::remove_file(folder.output().join(Overlay::HOME).join("rust.o")).ok();
        anyhow::bail!(
            "objtool objects to the backend: {warning}\nThe whole log is in {}",
            folder.log().display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wrong_backend_is_noticed() {
        let stock = "arch/mips/kernel/perf_regs.o";
        let listing = ["perf_reg_value", "perf_reg_validate", "perf_reg_abi", "perf_get_regs_user"]
            .map(|symbol| format!("{stock}:00000010 T {symbol}\n"));

        assert_eq!(definer(&listing.concat(), Backend::Stock).unwrap(), stock);
        let error = definer(&listing.concat(), Backend::Rust).unwrap_err().to_string();
        assert!(error.ends_with(&format!("perf_reg_value from {stock}")), "{error}");
        assert_eq!(definer(&listing[..3].concat(), Backend::Stock).unwrap(), stock);
        let ours = listing[..3].concat().replace(stock, "kernel/events/perf_regs/rust.o");
        let error = definer(&ours, Backend::Rust).unwrap_err().to_string();
        assert!(error.ends_with("perf_get_regs_user from nowhere"), "{error}");
    }
}
