//! The recorded tasks: their names, and the code that each has mapped.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use crate::abi::UserAbi;
use crate::modules::ModuleId;
use crate::recording::Task;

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

/// The executable part of an address space.
#[derive(Clone, Default)]
pub struct Space {
    /// In order and disjoint. A child shares them until either side changes.
    mappings: Rc<Vec<Mapping>>,
    /// Where the vDSO starts.
    pub vdso: Option<u64>,
    /// The ABI of its last sample, until the mappings change.
    pub abi: Option<&'static UserAbi>,
}

impl Space {
    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.contains(address)).copied()
    }

    /// Puts `new`, or nothing, in the place of whatever lies from `start` to `end`.
    pub fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>) {
        let first = self.mappings.partition_point(|mapping| mapping.end <= start);
        let count = self.mappings[first..].partition_point(|mapping| mapping.start < end);
        if start >= end || (count == 0 && new.is_none()) {
            return;
        }
        let old = &self.mappings[first..first + count];
        let below = old.first().filter(|m| m.start < start).map(|&m| Mapping { end: start, ..m });
        let above = old.last().filter(|m| m.end > end);
        let above = above.map(|&m| Mapping { start: end, offset: m.file_offset(end), ..m });
        let pieces = [below, new, above].into_iter().flatten();
        Rc::make_mut(&mut self.mappings).splice(first..first + count, pieces);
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

    pub fn rename(&mut self, task: Task, name: &[u8], is_exec: bool) {
        let thread = self.thread(task);
        thread.name = String::from_utf8_lossy(name).into();
        if is_exec {
            // A thread that calls exec takes the id of its leader, which has exited by then.
            (thread.space, thread.has_exited) = (Rc::default(), false);
        }
    }

    pub fn fork(&mut self, task: Task, parent: Task, is_old: bool) {
        let Thread { name, space, .. } = self.thread(parent);
        let space = match is_old {
            _ if task.pid == parent.pid => space.clone(),
            true => Rc::default(),
            false => Rc::new(RefCell::clone(space)),
        };
        let thread = Thread { name: name.clone(), space, has_exited: false };
        self.threads.insert(task.tid, thread);
    }

    pub fn exit(&mut self, task: Task) {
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
