//! The cache: finished entries named by their content, and work folders under locks.
//!
//! An entry is made in a scratch folder and renamed into place, so one that exists is whole.
//! Locks are `flock`s, which end with their holder however it ends.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use sha2::{Digest, Sha256};

/// The folders' names are distinctive because `PERF_REGS_CACHE` may hold the user's own files too.
const ENTRIES: &str = "perf-regs-entries";
const WORK: &str = "perf-regs-work";
const SCRATCH: &str = "perf-regs-scratch";
const LOCKS: &str = "perf-regs-locks";

/// The open cache. While it lives, [`Cache::clean`] in another process is refused.
pub struct Cache {
    root: PathBuf,
    in_use: File,
}

/// A folder that is kept between builds, and the lock that makes it ours.
pub struct Work {
    /// The folder.
    pub path: PathBuf,
    /// A child process that inherits this keeps the folder locked if it outlives us.
    pub lock: File,
}

/// A name for content: the hash of everything that went into it.
#[derive(Clone, Default)]
pub struct Key(Sha256);

impl Key {
    /// Adds one input.
    #[must_use]
    pub fn with(mut self, input: impl AsRef<[u8]>) -> Self {
        self.0.update((input.as_ref().len() as u64).to_le_bytes());
        self.0.update(input);
        self
    }

    /// Adds a file's content.
    pub fn with_file(mut self, path: &Path) -> Result<Self> {
        let mut file = BufReader::with_capacity(1 << 20, fs::File::open(path)?);
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            self.0.update(bytes);
            file.consume(length);
        }
        Ok(self)
    }

    /// The hash, in 20 hexadecimal digits.
    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..10])
    }
}

impl Cache {
    /// Opens `$PERF_REGS_CACHE`, or else `perf-regs` in the user's cache folder.
    pub fn open() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let users =
            || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = variable("PERF_REGS_CACHE").or_else(|| Some(users()?.join("perf-regs")));
        Self::at(&root.context("there is no home folder for the cache: set PERF_REGS_CACHE")?)
    }

    /// Opens the cache in `root`.
    pub fn at(root: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            fs::create_dir_all(root.join(LOCKS))?;
            let root = fs::canonicalize(root)?;
            let in_use = File::create(root.join(LOCKS).join("cache"))?;
            in_use.lock_shared()?;
            Ok(Self { root, in_use })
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
            fs::rename(&scratch, &entry)?;
        }
        Ok(entry)
    }

    /// Locks the work folder `name`, waiting for another run that has it.
    pub fn work(&self, name: &str) -> Result<Work> {
        let lock = self.lock(&format!("work-{name}"))?;
        let path = self.root.join(WORK).join(name);
        fs::create_dir_all(&path)?;
        Ok(Work { path, lock })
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
        for folder in [ENTRIES, WORK] {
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

fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}
