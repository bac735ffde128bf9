//! The cache: finished entries named by their content, and work folders under locks.
//!
//! An entry is made in a scratch folder and renamed into place, so one that exists is whole.
//! Locks are `flock`s, which end with their holder however it ends.

mod key;
mod usage;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use fs_err as fs;

pub use self::key::Key;
use self::usage::Usage;

/// The folders' names are distinctive because `PERF_REGS_CACHE` may hold the user's own files too.
const ENTRIES: &str = "perf-regs-entries";
const WORK: &str = "perf-regs-work";
const SCRATCH: &str = "perf-regs-scratch";
const LOCKS: &str = "perf-regs-locks";
const USAGE: &str = "perf-regs-usage";

/// How large the cache may grow, unless `PERF_REGS_CACHE_GIB` says otherwise.
const LIMIT_GIB: f64 = 20.0;

/// The open cache. While it lives, [`Cache::clean`] in another process is refused.
///
/// The last of its users to close it removes what was used longest ago, until it fits its limit.
pub struct Cache {
    root: PathBuf,
    in_use: File,
    opened: SystemTime,
    limit: u64,
}

/// A folder that is kept between builds, and the lock that makes it ours.
pub struct Work {
    /// The folder.
    pub path: PathBuf,
    /// A child process that inherits this keeps the folder locked if it outlives us.
    pub lock: File,
}

impl Cache {
    /// Opens `$PERF_REGS_CACHE`, or else `perf-regs` in the user's cache folder.
    pub fn open() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let users =
            || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = variable("PERF_REGS_CACHE").or_else(|| Some(users()?.join("perf-regs")));
        let gib = variable("PERF_REGS_CACHE_GIB").map_or(Some(LIMIT_GIB), |text| {
            text.to_str()?.trim().parse().ok().filter(|gib| *gib >= 0.0)
        });
        let gib = gib.context("PERF_REGS_CACHE_GIB must be a number, such as 20")?;
        let root = root.context("there is no home folder for the cache: set PERF_REGS_CACHE")?;
        Ok(Self::at(&root)?.with_limit(bytes(gib)))
    }

    /// Sets how many bytes it may keep. What this run uses is kept in any case.
    #[must_use]
    pub fn with_limit(mut self, bytes: u64) -> Self {
        self.limit = bytes;
        self
    }

    /// Opens the cache in `root`.
    pub fn at(root: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            fs::create_dir_all(root.join(LOCKS))?;
            let root = fs::canonicalize(root)?;
            let in_use = File::create(root.join(LOCKS).join("cache"))?;
            in_use.lock_shared()?;
            Ok(Self { root, in_use, opened: SystemTime::now(), limit: bytes(LIMIT_GIB) })
        };
        open().with_context(|| {
            format!(
                "cannot use {} as the cache: set PERF_REGS_CACHE to a writable folder",
                root.display()
            )
        })
    }

    /// Where it is.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of entry `name`. If there is none yet, `fill` makes its content, once.
    pub fn entry(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let entry = self.root.join(ENTRIES).join(name);
        if entry.exists() {
            self.usage().note(ENTRIES, name, false)?;
            return Ok(entry);
        }
        let _lock = self.lock(name)?;
        if !entry.exists() {
            let scratch = self.root.join(SCRATCH).join(name);
            remove_folder(&scratch)?;
            fs::create_dir_all(&scratch)?;
            if let Err(error) = fill(&scratch) {
                remove_folder(&scratch)?;
                return Err(error);
            }
            fs::create_dir_all(self.root.join(ENTRIES))?;
            self.usage().note(ENTRIES, name, true)?;
            fs::rename(&scratch, &entry)?;
        }
        Ok(entry)
    }

    /// Locks the work folder `name`, waiting for another run that has it.
    pub fn work(&self, name: &str) -> Result<Work> {
        let lock = self.lock(&format!("work-{name}"))?;
        let path = self.root.join(WORK).join(name);
        self.usage().note(WORK, name, true)?;
        fs::create_dir_all(&path)?;
        Ok(Work { path, lock })
    }

    /// Removes the work folders whose names are `unwanted`, each once no run has it.
    pub fn remove_work(&self, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        for name in self.usage().names(WORK)?.into_iter().filter(|name| unwanted(name)) {
            let _lock = self.lock(&format!("work-{name}"))?;
            self.remove(WORK, &name)?;
        }
        Ok(())
    }

    /// Empties the cache.
    pub fn clean(self) -> Result<()> {
        if self.in_use.try_lock().is_err() {
            bail!(
                "another perf-regs is using {}: try again when it has ended",
                self.root.display()
            );
        }
        // Whatever a kill leaves half removed must not look like an entry.
        let doomed = self.root.join(SCRATCH).join("doomed");
        remove_folder(&doomed)?;
        fs::create_dir_all(&doomed)?;
        for folder in [ENTRIES, WORK, USAGE] {
            if self.root.join(folder).exists() {
                fs::rename(self.root.join(folder), doomed.join(folder))?;
            }
        }
        remove_folder(&self.root.join(SCRATCH))?;
        for lock in fs::read_dir(self.root.join(LOCKS))? {
            let lock = lock?;
            if lock.file_name() != "cache" {
                fs::remove_file(lock.path())?;
            }
        }
        Ok(())
    }

    fn usage(&self) -> Usage<'_> {
        Usage { cache: &self.root, notes: self.root.join(USAGE) }
    }

    /// Nobody else may have the cache open.
    fn trim(&self) -> Result<()> {
        let mut items = self.usage().items(&[ENTRIES, WORK])?;
        items.sort_by_key(|item| item.used);
        let mut total: u64 = items.iter().map(|item| item.bytes).sum();
        for item in items.iter().take_while(|item| item.used < self.opened) {
            if total <= self.limit {
                break;
            }
            self.remove(item.folder, &item.name)?;
            total -= item.bytes;
        }
        Ok(())
    }

    /// Whatever a kill leaves half removed must not look whole.
    fn remove(&self, folder: &str, name: &str) -> Result<()> {
        let doomed = self.root.join(SCRATCH).join(format!("doomed-{name}"));
        remove_folder(&doomed)?;
        fs::create_dir_all(self.root.join(SCRATCH))?;
        fs::rename(self.root.join(folder).join(name), &doomed)?;
        self.usage().forget(folder, name);
        remove_folder(&doomed)
    }

    fn lock(&self, name: &str) -> Result<File> {
        let mut options = fs::OpenOptions::new();
        let options = options.read(true).write(true).create(true);
        let file = options.open(self.root.join(LOCKS).join(name))?.into_file();
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another perf-regs that is working on {name}");
                file.lock()?;
            }
            locked => locked?,
        }
        Ok(file)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if self.in_use.try_lock().is_ok()
            && let Err(error) = self.trim()
        {
            eprintln!("Warning: cannot trim the cache, which `perf-regs clean` empties: {error:#}");
        }
    }
}

fn bytes(gib: f64) -> u64 {
    (gib * f64::from(1 << 30)) as u64
}

fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}
