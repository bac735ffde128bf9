//! The recorded tasks: their names, and the code that each has mapped.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use perf_regs_perf_data::{Change, Mmap, Task};

use super::modules::Modules;
use super::space::Space;

/// A task is still sampled after its exit record, so the last few to go are remembered.
const REMEMBERED_EXITS: usize = 256;

pub struct Thread {
    pub name: Arc<str>,
    /// The threads of a process share it.
    space: Arc<Mutex<Space>>,
    pub has_exited: bool,
}

impl Thread {
    pub fn space(&self) -> MutexGuard<'_, Space> {
        self.space.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Tasks {
    threads: HashMap<u32, Thread>,
    exits: VecDeque<u32>,
    last_version: u64,
    /// The name of the first program that any task started.
    pub first_program: Option<Arc<str>>,
}

impl Tasks {
    /// A thread that no record announced gets its process's memory and, as in perf, the name
    /// `:TID`.
    pub fn thread(&mut self, task: Task) -> &mut Thread {
        let unknown = |tid: u32, space| {
            let name = if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() };
            Thread { name, space, has_exited: false }
        };
        let mut space = None;
        if !self.threads.contains_key(&task.tid) {
            let leader = self.threads.entry(task.pid);
            space = Some(leader.or_insert_with(|| unknown(task.pid, Arc::default())).space.clone());
        }
        self.threads.entry(task.tid).or_insert_with(|| unknown(task.tid, space.unwrap_or_default()))
    }

    pub fn apply(&mut self, change: Change, modules: &mut Modules) {
        match change {
            Change::Comm { task, name, is_exec } => self.rename(task, name, is_exec),
            Change::Fork { task, parent, is_old } => self.fork(task, parent, is_old),
            Change::KernelCode { start, len, name } => modules.set_kernel_code(start, len, name),
            Change::Exit(task) => self.exit(task),
            Change::Mmap(mmap) => self.map(&mmap, modules),
        }
    }

    fn map(&mut self, mmap: &Mmap, modules: &mut Modules) {
        self.last_version += 1;
        let version = self.last_version;
        let module = mmap.is_code.then(|| modules.add(mmap));
        let code = module.map(|module| (module, modules.get(module).backing));
        let addresses = mmap.start..mmap.start.saturating_add(mmap.len);
        self.thread(mmap.task).space().map(addresses, mmap.offset, code, version);
    }

    fn rename(&mut self, task: Task, name: &[u8], is_exec: bool) {
        let thread = self.thread(task);
        thread.name = String::from_utf8_lossy(name).into();
        if is_exec {
            // A thread that calls exec takes the id of its leader, which has exited by then.
            (thread.space, thread.has_exited) = (Arc::default(), false);
            let name = thread.name.clone();
            self.first_program.get_or_insert(name);
        }
    }

    fn fork(&mut self, task: Task, parent: Task, is_old: bool) {
        let parent_thread = self.thread(parent);
        let space = match is_old {
            _ if task.pid == parent.pid => parent_thread.space.clone(),
            true => Arc::default(),
            false => Arc::new(Mutex::new(parent_thread.space().clone())),
        };
        let thread = Thread { name: parent_thread.name.clone(), space, has_exited: false };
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
