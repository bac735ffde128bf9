//! The recorded tasks: their names, and the code that each has mapped.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use rpds::RedBlackTreeMap;

use crate::code::UserAbi;
use crate::modules::{Backing, ModuleId, Modules};
use crate::recording::{Change, Mmap, Task};

/// A task is still sampled after its exit record, so the last few to go are remembered.
const REMEMBERED_EXITS: usize = 256;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Where `start` is in the file.
    pub offset: u64,
    pub module: ModuleId,
}

impl Mapping {
    pub fn contains(&self, address: u64) -> bool {
        self.start <= address && address < self.end
    }

    pub fn file_offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// Addresses from `first` to `last`. Spans that overlap count as equal, so a look-up among disjoint
/// ones finds any that it touches.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    last: u64,
}

impl Ord for Span {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.last < other.first {
            Ordering::Less
        } else if other.last < self.first {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

impl PartialOrd for Span {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Span {}

/// The executable part of an address space.
#[derive(Clone, Default)]
pub struct Space {
    /// Disjoint. A child shares the tree with its parent, and a change copies only one path in it.
    mappings: RedBlackTreeMap<Span, Mapping>,
    /// Two spaces with the same version have the same mappings.
    pub version: u64,
    /// Where the vDSO starts.
    pub vdso: Option<u64>,
    /// The ABI of its last sample, until the mappings change.
    pub abi: Option<&'static UserAbi>,
}

impl Space {
    /// Lowest first.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values()
    }

    /// The highest address that has code, or 0.
    pub fn highest(&self) -> u64 {
        self.mappings.last().map_or(0, |(span, _)| span.last)
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<Mapping> {
        self.mappings.get(&Span { first: address, last: address }).copied()
    }

    fn has_code_in(&self, start: u64, end: u64) -> bool {
        start < end && self.mappings.contains_key(&Span { first: start, last: end - 1 })
    }

    /// Puts `new`, or nothing, in the place of whatever lies from `start` to `end`.
    pub fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>) {
        if start >= end {
            return;
        }
        let covered = Span { first: start, last: end - 1 };
        while let Some((&span, &old)) = self.mappings.get_key_value(&covered) {
            self.mappings.remove_mut(&span);
            self.abi = None;
            if old.start < start {
                self.insert(Mapping { end: start, ..old });
            }
            if old.end > end {
                self.insert(Mapping { start: end, offset: old.file_offset(end), ..old });
            }
        }
        if let Some(new) = new {
            self.insert(new);
        }
    }

    fn insert(&mut self, mapping: Mapping) {
        self.mappings.insert_mut(Span { first: mapping.start, last: mapping.end - 1 }, mapping);
        self.abi = None;
    }
}

pub struct Thread {
    pub name: Rc<str>,
    pub space: Rc<RefCell<Space>>,
    has_exited: bool,
}

#[derive(Default)]
pub struct Tasks {
    threads: HashMap<u32, Thread>,
    exits: VecDeque<u32>,
    last_version: u64,
    /// The name of the first program that any task started.
    pub first_program: Option<Rc<str>>,
}

impl Tasks {
    /// A thread that no record announced gets its process's memory and, as in perf, the name `:TID`.
    pub fn thread(&mut self, task: Task) -> &mut Thread {
        let unknown = |tid: u32, space| {
            let name = if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() };
            Thread { name, space, has_exited: false }
        };
        let mut space = None;
        if !self.threads.contains_key(&task.tid) {
            let leader = self.threads.entry(task.pid);
            space = Some(leader.or_insert_with(|| unknown(task.pid, Rc::default())).space.clone());
        }
        self.threads.entry(task.tid).or_insert_with(|| unknown(task.tid, space.unwrap_or_default()))
    }

    pub fn apply(&mut self, change: Change, modules: &mut Modules) {
        match change {
            Change::Comm { task, name, is_exec } => self.rename(task, name, is_exec),
            Change::Fork { task, parent, is_old } => self.fork(task, parent, is_old),
            Change::Exit(task) => self.exit(task),
            Change::Mmap(mmap) => self.map(&mmap, modules),
        }
    }

    fn map(&mut self, mmap: &Mmap, modules: &mut Modules) {
        let Mmap { task, start, len, mut offset, .. } = *mmap;
        self.last_version += 1;
        let version = self.last_version;
        let (mut space, end) = (self.thread(task).space.borrow_mut(), start.saturating_add(len));
        let module = mmap.is_code.then(|| modules.add(mmap));
        match module.map(|module| modules.get(module).backing) {
            Some(Backing::Vdso) => (space.vdso, offset) = (Some(start), 0),
            // Code without a file is known by its address.
            Some(Backing::Anonymous) => offset = start,
            _ => {}
        }
        // Most records are of data, and a new version would void every shortcut.
        if mmap.is_code || space.has_code_in(start, end) {
            space.version = version;
        }
        space.replace(start, end, module.map(|module| Mapping { start, end, offset, module }));
    }

    fn rename(&mut self, task: Task, name: &[u8], is_exec: bool) {
        let thread = self.thread(task);
        thread.name = String::from_utf8_lossy(name).into();
        if is_exec {
            // A thread that calls exec takes the id of its leader, which has exited by then.
            (thread.space, thread.has_exited) = (Rc::default(), false);
            let name = thread.name.clone();
            self.first_program.get_or_insert(name);
        }
    }

    fn fork(&mut self, task: Task, parent: Task, is_old: bool) {
        let Thread { name, space, .. } = self.thread(parent);
        let space = match is_old {
            _ if task.pid == parent.pid => space.clone(),
            true => Rc::default(),
            false => Rc::new(RefCell::clone(space)),
        };
        let thread = Thread { name: name.clone(), space, has_exited: false };
        self.threads.insert(task.tid, thread);
    }

    fn exit(&mut self, task: Task) {
        self.thread(task).has_exited = true;
        self.exits.push_back(task.tid);
        if self.exits.len() > REMEMBERED_EXITS
            && let Some(tid) = self.exits.pop_front()
            && self.threads.get(&tid).is_some_and(|thread| thread.has_exited)
        {
            self.threads.remove(&tid);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Against a model that keeps the file offset of every byte.
        #[test]
        fn a_mapping_hides_exactly_what_it_covers(
            changes in prop::collection::vec((0..32u64, 0..32u64, any::<Option<u16>>()), 0..12),
        ) {
            let (mut space, mut model) = (Space::default(), [None; 64]);
            for (start, len, offset) in changes {
                let (end, offset) = (start + len, offset.map(u64::from));
                let module = ModuleId::default();
                space.replace(start, end, offset.map(|offset| Mapping { start, end, offset, module }));
                for address in start..end {
                    model[address as usize] = offset.map(|offset| offset + address - start);
                }
            }
            for (address, offset) in (0..).zip(model) {
                prop_assert_eq!(space.find(address).map(|m| m.file_offset(address)), offset);
            }
        }
    }
}
