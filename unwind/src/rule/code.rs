//! A binary with its unwind tables, each read when first needed.

use std::any::Any;
use std::ops::{Deref, Range};
use std::sync::OnceLock;

use super::dwarf::Table;
use super::exidx::Index;
use super::{Rule, Step};
use crate::binary::Binary;

pub struct Code {
    binary: Binary,
    eh_frame: OnceLock<Option<Table>>,
    debug_frame: OnceLock<Option<Table>>,
    exidx: OnceLock<Option<Index>>,
    notes: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Deref for Code {
    type Target = Binary;

    fn deref(&self) -> &Binary {
        &self.binary
    }
}

impl Code {
    pub fn new(binary: Binary) -> Self {
        let (eh_frame, debug_frame, exidx, notes) = Default::default();
        Self { binary, eh_frame, debug_frame, exidx, notes }
    }

    /// What the code reader has noted about the binary. Only the reader knows their type.
    pub fn notes<T: Any + Default + Send + Sync>(&self) -> &T {
        let notes = self.notes.get_or_init(|| Box::<T>::default());
        notes.downcast_ref().expect("the notes have one type")
    }

    /// What `.eh_frame`, or else `.debug_frame`, says about `address`.
    pub fn dwarf_step(&self, address: u64) -> Option<Step> {
        self.ask_dwarf(|table| table.step(address))
    }

    /// The addresses of the DWARF entry that covers `address`.
    pub fn dwarf_entry(&self, address: u64) -> Option<Range<u64>> {
        self.ask_dwarf(|table| table.function(address))
    }

    /// Whether one function's entry covers both `address` and the byte before it.
    pub fn has_dwarf_entry_across(&self, address: u64) -> bool {
        self.dwarf_entry(address).is_some_and(|range| range.start < address)
    }

    fn ask_dwarf<T>(&self, ask: impl Fn(&Table) -> Option<T>) -> Option<T> {
        let eh_frame = self.eh_frame.get_or_init(|| Table::eh_frame(&self.elf, self.abi));
        eh_frame.as_ref().and_then(&ask).or_else(|| {
            let read = || self.files().find_map(|elf| Table::debug_frame(elf, self.abi));
            ask(self.debug_frame.get_or_init(read).as_ref()?)
        })
    }

    /// What Arm's exception table says about `address`.
    pub fn exidx_rule(&self, address: u64) -> Option<Rule> {
        let index = self.exidx.get_or_init(|| Index::read(&self.elf));
        index.as_ref()?.rule(address, |at| self.u32(at))
    }
}
