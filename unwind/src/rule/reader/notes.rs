//! What the reader has learnt about a binary, so that it reads each function once.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::reading::Reading;
use super::search::Outcome;
use crate::rule::Code;

#[derive(Default)]
pub struct Notes {
    /// Where functions start, in order, for each value of the mode bit.
    pub starts: [OnceLock<Vec<u64>>; 2],
    /// The instructions that run before the first function is called.
    pub start_up: OnceLock<Vec<Range<u64>>>,
    /// By the address that follows a call, and by how deep its callees were read.
    pub calls: Memo<(u64, u8), Outcome, { 1 << 18 }>,
    /// The same by the address of a function.
    pub callees: Memo<(u64, u8), Outcome, { 1 << 18 }>,
    /// By the addresses that were read, and the mode bit.
    pub readings: Memo<(Range<u64>, bool), Arc<Reading>, 256>,
}

impl Notes {
    pub fn of(code: &Code) -> &Self {
        code.notes()
    }
}

/// It forgets everything when it has `MAX` answers.
pub struct Memo<K, V, const MAX: usize>(Mutex<HashMap<K, V>>);

impl<K, V, const MAX: usize> Default for Memo<K, V, MAX> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone, const MAX: usize> Memo<K, V, MAX> {
    /// `find` may come back here, so it runs without the lock.
    pub fn get_or(&self, key: K, find: impl FnOnce() -> V) -> V {
        self.0.lock().ok().and_then(|known| known.get(&key).cloned()).unwrap_or_else(|| {
            let answer = find();
            if let Ok(mut known) = self.0.lock() {
                if known.len() == MAX {
                    known.clear();
                }
                known.insert(key, answer.clone());
            }
            answer
        })
    }
}
