//! Deferred call chains, from Linux 7 on.
//!
//! Such a sample has a cookie in the place of its user chain. The kernel walks the user stack once,
//! when the thread next leaves the kernel, and writes a record with the cookie and the chain. So
//! the sample waits here, and other threads' later samples overtake it.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use perf_regs_uapi::sample::{Sample, context};

use crate::bytes::Bytes;
use crate::group::Share;

/// When this much waits, all of it goes on without its chains.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// A recording need not have thread ids.
type Tid = Option<u32>;

/// A copy of a sample's record.
pub struct Held {
    pub time: u64,
    pub misc: u16,
    pub body: Box<[u8]>,
    pub shares: Option<Vec<Share>>,
    pub cookie: u64,
    pub chain: Option<Arc<[u64]>>,
}

impl Held {
    fn size(&self) -> usize {
        size_of::<Self>() + self.body.len()
    }
}

/// The cookie at the end of a sample's call chain.
pub fn cookie(sample: &Sample) -> Option<u64> {
    let words = sample.callchain?;
    let marker = words.len().checked_sub(2)?;
    words.get(marker + 1).filter(|_| words.get(marker) == Some(context::USER_DEFERRED))
}

#[derive(Default)]
pub struct Deferred {
    waiting: HashMap<Tid, Vec<Held>>,
    waiting_bytes: usize,
    /// Each thread's last cookie and chain. A sample between the walk and the return to user space
    /// gets that cookie too, but no second record.
    last: HashMap<Tid, (u64, Arc<[u64]>)>,
    ready: VecDeque<Held>,
}

impl Deferred {
    /// The next sample that waits no longer.
    #[inline]
    pub fn pop(&mut self) -> Option<Held> {
        self.ready.pop_front()
    }

    pub fn hold(&mut self, tid: Tid, held: Held) {
        let is_late = self.last.get(&tid).is_some_and(|&(cookie, _)| cookie == held.cookie);
        self.waiting_bytes += held.size();
        self.waiting.entry(tid).or_default().push(held);
        if is_late {
            self.release(tid);
        } else if self.waiting_bytes > MAX_WAITING_BYTES {
            self.give_up();
        }
    }

    /// Takes a `CALLCHAIN_DEFERRED` record: the cookie, a count, and the addresses.
    pub fn complete(&mut self, tid: Tid, mut body: Bytes) -> Option<()> {
        let cookie = body.u64()?;
        let chain = (0..body.u64()?).map(|_| body.u64()).collect::<Option<_>>()?;
        self.last.insert(tid, (cookie, chain));
        self.release(tid);
        Some(())
    }

    /// A thread that has exited gets no more chains.
    pub fn forget(&mut self, tid: Tid) {
        self.release(tid);
        self.last.remove(&tid);
    }

    /// Lets every sample go without its chain, and says whether there was any.
    pub fn give_up(&mut self) -> bool {
        let mut all: Vec<Held> = self.waiting.drain().flat_map(|(_, held)| held).collect();
        all.sort_by_key(|held| (held.time, held.cookie));
        self.waiting_bytes = 0;
        self.ready.extend(all);
        !self.ready.is_empty()
    }

    /// A sample with an older cookie than the thread's last has lost its record.
    fn release(&mut self, tid: Tid) {
        for mut held in self.waiting.remove(&tid).into_iter().flatten() {
            let last = self.last.get(&tid).filter(|&&(cookie, _)| cookie == held.cookie);
            held.chain = last.map(|(_, chain)| chain.clone());
            self.waiting_bytes -= held.size();
            self.ready.push_back(held);
        }
    }
}
