//! Which binaries the samples lead into, and copies of those that this machine lacks.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use object::{Object, ReadCache};
use perf_regs_perf_data::{Change, FileHash, FileHashes, KernelFolder, Staged};
use perf_regs_stream::Garbled;

/// The recorder's own limits.
const MOST_BINARIES: usize = 2048;
const LONGEST_PATH: usize = 4096 + " (deleted)".len();
/// A larger binary is not fetched.
const LARGEST: usize = 1 << 30;
/// With more mappings in view than this, all of their binaries count as sampled.
const MOST_WATCHED: usize = 1 << 20;

/// Where this machine may have the recorded machine's files.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The recorded machine's root, in which a reader of the recording will look too.
    pub root: Option<PathBuf>,
    /// Folders from which a copy is taken, so that it need not come over the link.
    pub sysroots: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unsampled,
    Sampled,
    Asked,
    /// A reader of the recording will find it.
    Here,
}

struct Binary {
    path: Vec<u8>,
    build_id: Vec<u8>,
    hash: Option<FileHash>,
    state: State,
}

impl Binary {
    /// Where it would be below `root`, if it is there. Its path leads nowhere else.
    fn copy_in(&self, root: &Path) -> Option<PathBuf> {
        let path = Path::new(OsStr::from_bytes(&self.path)).strip_prefix("/").ok()?;
        let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
        // The kernel's own files have no size, and reading some of them never ends.
        let is_plain =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let path = Some(root.join(path)).filter(|path| is_below && is_plain(path))?;
        let file = ReadCache::new(File::open(&path).ok()?);
        let id = object::File::parse(&file).ok()?.build_id().ok().flatten();
        let is_it = match self.hash {
            Some(hash) => File::open(&path).and_then(FileHash::of).is_ok_and(|own| own == hash),
            None => id.is_some_and(|id| id[..id.len().min(20)] == self.build_id),
        };
        is_it.then_some(path)
    }
}

pub struct Binaries {
    files: Files,
    all: Vec<Binary>,
    /// For each process, the mappings of binaries that have no sample yet: by start, the end and
    /// the number.
    watched: HashMap<u32, BTreeMap<u64, (u64, usize)>>,
    watched_count: usize,
    hashes: FileHashes,
    /// The binary that is arriving.
    part: (u32, Vec<u8>),
    /// How many have arrived, and their bytes.
    pub fetched: (usize, u64),
}

impl Binaries {
    pub fn new(files: Files) -> Self {
        let (all, watched, watched_count, hashes, part, fetched) = Default::default();
        Self { files, all, watched, watched_count, hashes, part, fetched }
    }

    pub fn add(&mut self, path: &[u8], build_id: &[u8]) -> Result<(), Garbled> {
        if self.all.len() == MOST_BINARIES || path.len() > LONGEST_PATH || build_id.len() > 20 {
            return Err(Garbled);
        }
        self.all.push(Binary {
            path: path.into(),
            build_id: build_id.into(),
            hash: None,
            state: State::Unsampled,
        });
        Ok(())
    }

    pub fn set_hash(&mut self, number: u32, sha256: &[u8]) -> Result<(), Garbled> {
        let hash = FileHash(sha256.try_into().map_err(|_| Garbled)?);
        self.all.get_mut(number as usize).map(|binary| binary.hash = Some(hash)).ok_or(Garbled)
    }

    /// Follows a change to a process. A mapping is of the binary with this `number`.
    pub fn follow(&mut self, change: &Change, number: Option<u32>) {
        let is_unsampled =
            |number: usize| self.all.get(number).is_some_and(|it| it.state == State::Unsampled);
        match (change, number) {
            (Change::Mmap(mmap), Some(number)) if is_unsampled(number as usize) => {
                let new = (mmap.start.saturating_add(mmap.len), number as usize);
                let old = self.watched.entry(mmap.task.pid).or_default().insert(mmap.start, new);
                self.watched_count += usize::from(old.is_none());
            }
            (Change::Fork { task, parent, .. }, _) if task.pid != parent.pid => {
                let mut inherited = self.watched.get(&parent.pid).cloned().unwrap_or_default();
                inherited.retain(|_, mapping| is_unsampled(mapping.1));
                self.replace(task.pid, inherited);
            }
            (Change::Comm { task, is_exec: true, .. }, _) => {
                self.replace(task.pid, BTreeMap::new())
            }
            _ => {}
        }
        if self.watched_count > MOST_WATCHED {
            for (_, number) in self.watched.drain().flat_map(|(_, mappings)| mappings.into_values())
            {
                self.all[number].state = State::Sampled;
            }
            self.watched_count = 0;
        }
    }

    fn replace(&mut self, pid: u32, mappings: BTreeMap<u64, (u64, usize)>) {
        self.watched_count += mappings.len();
        self.watched_count -= self.watched.remove(&pid).map_or(0, |old| old.len());
        self.watched.extend(Some((pid, mappings)).filter(|(_, mappings)| !mappings.is_empty()));
    }

    /// A sample of `pid` has these values, any of which may be an address of code.
    pub fn sampled(&mut self, pid: u32, values: &[u64]) {
        let Some(mappings) = self.watched.get_mut(&pid) else { return };
        for value in values {
            let Some((_, &(highest, _))) = mappings.last_key_value() else { break };
            // arm64 signs a return address in the bits above any that the task uses.
            let address = value & u64::MAX >> (highest | 1).leading_zeros().min(25);
            if let Some((&start, &(end, number))) = mappings.range(..=address).next_back()
                && address <= end
            {
                self.all[number].state = State::Sampled;
                mappings.remove(&start);
                self.watched_count -= 1;
            }
        }
    }

    /// Looks here for each sampled binary, and gives the numbers of those that must be fetched.
    pub fn settle(&mut self, staged: &Staged) -> Vec<u32> {
        let mut lacking = Vec::new();
        for number in 0..self.all.len() {
            let binary = &self.all[number];
            // Nothing tells two files apart that had one path and have no build id.
            let is_same = |other: &Binary| other.path != binary.path || other.hash == binary.hash;
            let is_known = !binary.build_id.is_empty()
                || (binary.hash.is_some() && self.all.iter().all(is_same));
            binary
                .hash
                .filter(|_| is_known)
                .inspect(|&hash| self.hashes.insert(&binary.path, hash));
            if binary.state != State::Sampled || !is_known {
                continue;
            }
            let roots = [self.files.root.as_deref(), Some(Path::new("/"))];
            if roots.iter().flatten().any(|root| binary.copy_in(root).is_some()) {
                self.all[number].state = State::Here;
            } else if let Some(copy) =
                self.files.sysroots.iter().find_map(|root| fs::read(binary.copy_in(root)?).ok())
            {
                self.keep(number, &copy, staged);
            } else {
                self.all[number].state = State::Asked;
                lacking.push(number as u32);
            }
        }
        lacking
    }

    pub fn add_piece(&mut self, number: u32, bytes: &[u8], staged: &Staged) -> Result<(), Garbled> {
        self.all
            .get(number as usize)
            .filter(|binary| binary.state == State::Asked)
            .ok_or(Garbled)?;
        if self.part.0 != number {
            self.part = (number, Vec::new());
        }
        self.fetched.1 += bytes.len() as u64;
        if bytes.is_empty() {
            let whole = std::mem::take(&mut self.part.1);
            self.fetched.0 += 1;
            self.keep(number as usize, &whole, staged);
        } else if self.part.1.len() <= LARGEST {
            self.part.1.extend(bytes);
        }
        Ok(())
    }

    /// Puts a copy in the recording's folder, under the hash of its bytes.
    fn keep(&mut self, number: usize, bytes: &[u8], staged: &Staged) {
        let binary = &mut self.all[number];
        let hash =
            FileHash::of(bytes).ok().filter(|&own| binary.hash.is_none_or(|hash| hash == own));
        binary.state = State::Sampled;
        // The folder names one file for each path.
        if let Some(hash) =
            hash.filter(|&own| self.hashes.get(&binary.path).is_none_or(|hash| hash == own))
            && bytes.len() <= LARGEST
            && staged.add(Path::new(&KernelFolder::binary_name(hash)), bytes).is_ok()
        {
            self.hashes.insert(&binary.path, hash);
            binary.state = State::Here;
        }
    }

    pub fn hashes(&self) -> &FileHashes {
        &self.hashes
    }

    /// The paths and the build ids of the sampled ones, but for paths that had several files.
    pub fn build_ids(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let is_alone =
            |it: &Binary| self.all.iter().filter(|other| other.path == it.path).count() == 1;
        let sampled =
            self.all.iter().filter(|it| it.state != State::Unsampled && !it.build_id.is_empty());
        sampled.filter(move |it| is_alone(it)).map(|it| (it.path.clone(), it.build_id.clone()))
    }

    /// Names the sampled ones that a reader will not find.
    pub fn note(&self) -> Option<String> {
        let mut missing =
            self.all.iter().filter(|it| matches!(it.state, State::Sampled | State::Asked));
        let first = String::from_utf8_lossy(&missing.next()?.path);
        let more = Some(missing.count())
            .filter(|&count| count > 0)
            .map(|count| format!(" and {count} more"));
        Some(format!(
            "the recording has no copy of {first}{}: to read it, give --sysroot",
            more.unwrap_or_default()
        ))
    }
}
