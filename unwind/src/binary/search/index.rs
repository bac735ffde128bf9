//! Every file in the user's sysroots, at any depth.
//!
//! A build folder can have a million files. So folders are listed only as far as a question needs,
//! the shallow ones first, and a file whose name promises nothing is opened only after all others.
//! No folder is listed twice, and no file's build id is read twice.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, iter};

use crate::binary::elf::{Elf, Source, is_same_id};

/// The endings of sources and of what builds make on their way. They are most of a build folder.
const NOT_LINKED: &str = "a am bb c cc cmake cmd cpp crate d deb dts dtsi go h hpp html in inc ipk \
                          java js json la lo m4 md mk mo o patch pc pl pm png po py pyc rlib rmeta \
                          rpm rs rst s sh siginfo svg txt xml yaml yml";

pub struct Index(Mutex<Listing>);

#[derive(Default)]
struct Listing {
    waiting: VecDeque<PathBuf>,
    folders: Vec<PathBuf>,
    files: Vec<File>,
}

struct File {
    folder: usize,
    name: Box<OsStr>,
    /// `None` until it has been read.
    build_id: Option<Option<Box<[u8]>>>,
}

impl Index {
    pub fn new(roots: &[PathBuf]) -> Self {
        let mut listing = Listing::default();
        for root in roots {
            match root.parent().zip(root.file_name()).filter(|_| root.is_file()) {
                Some((folder, name)) => {
                    listing.add(name);
                    listing.folders.push(folder.into());
                }
                // The whole machine is no build folder.
                None if root.canonicalize().is_ok_and(|real| real.parent().is_none()) => {}
                None => listing.waiting.push_back(root.clone()),
            }
        }
        Self(Mutex::new(listing))
    }

    /// The files whose names start as `name` does, up to its first dot: `app.debug` and
    /// `app_unstripped` for `app`, and `libz.so` for `libz.so.1`.
    pub fn named_like<'a>(&'a self, name: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.select(move |file, _| is_like(&file.name, name))
    }

    /// The files with this very name.
    pub fn named<'a>(&'a self, name: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.select(move |file, _| *file.name == *name.as_os_str())
    }

    /// The ELF files with this build id, those that are named like `name` first.
    pub fn with_id<'a>(
        &'a self,
        id: &'a [u8],
        name: &'a Path,
    ) -> impl Iterator<Item = PathBuf> + 'a {
        [true, false].into_iter().flat_map(move |alike| {
            self.select(move |file, folder| {
                let read = || Elf::open(Source::File(folder.join(&*file.name)))?.build_id;
                is_like(&file.name, name) == alike && {
                    let own = file.build_id.take().unwrap_or_else(|| read().map(Box::from));
                    file.build_id.insert(own).as_ref().is_some_and(|own| is_same_id(own, id))
                }
            })
        })
    }

    fn select<'a>(
        &'a self,
        is_wanted: impl Fn(&mut File, &Path) -> bool + 'a,
    ) -> impl Iterator<Item = PathBuf> + 'a {
        let mut indexes = 0..;
        iter::from_fn(move || {
            let listing = &mut *self.0.lock().ok()?;
            loop {
                let index = indexes.next()?;
                while listing.files.len() <= index {
                    listing.list_next_folder()?;
                }
                let file = &mut listing.files[index];
                let folder = &listing.folders[file.folder];
                if is_wanted(file, folder) {
                    return Some(folder.join(&*file.name));
                }
            }
        })
    }
}

impl Listing {
    /// Adds a file of the folder that comes next in `folders`.
    fn add(&mut self, name: &OsStr) {
        self.files.push(File { folder: self.folders.len(), name: name.into(), build_id: None });
    }

    /// A link to a folder is not followed, so no circle can form.
    fn list_next_folder(&mut self) -> Option<()> {
        let folder = self.waiting.pop_front()?;
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries.map(|it| (it.file_name(), it.file_type())).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let before = self.files.len();
        for (name, kind) in entries {
            match kind {
                Ok(kind) if kind.is_dir() && name != ".git" => {
                    self.waiting.push_back(folder.join(name));
                }
                Ok(kind) if (kind.is_file() || kind.is_symlink()) && may_be_linked(&name) => {
                    self.add(&name);
                }
                _ => {}
            }
        }
        self.folders.extend((self.files.len() > before).then_some(folder));
        Some(())
    }
}

fn may_be_linked(name: &OsStr) -> bool {
    let ending = Path::new(name).extension();
    ending.is_none_or(|ending| !NOT_LINKED.split(' ').any(|it| ending.eq_ignore_ascii_case(it)))
}

fn is_like(own: &OsStr, name: &Path) -> bool {
    own.as_bytes().starts_with(name.file_prefix().unwrap_or_default().as_bytes())
}
