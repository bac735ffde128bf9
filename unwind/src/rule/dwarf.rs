//! Rules from `.eh_frame` and `.debug_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, RegisterRule,
    RunTimeEndian, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use perf_regs_uapi::UserAbi;

use super::{Cfa, Origin, Place, Rule, Step};
use crate::Stop;
use crate::binary::elf::{Elf, byte_order};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

pub struct Table {
    bytes: Vec<u8>,
    is_eh_frame: bool,
    endian: RunTimeEndian,
    abi: &'static UserAbi,
    bases: BaseAddresses,
    /// The addresses and the offset of each function's entry, in order. Static programs and
    /// `.debug_frame` come without such an index.
    entries: Vec<(Range<u64>, usize)>,
}

/// Evaluates `$body` with `$section` as the table's kind of section.
macro_rules! with_section {
    ($table:expr, $section:ident => $body:expr) => {
        if $table.is_eh_frame {
            with_section!(EhFrame, $table, $section => $body)
        } else {
            with_section!(DebugFrame, $table, $section => $body)
        }
    };
    ($kind:ident, $table:expr, $section:ident => $body:expr) => {{
        let mut $section = $kind::new(&$table.bytes, $table.endian);
        $section.set_address_size($table.abi.address_size);
        if $table.abi.signs_return_addresses {
            $section.set_vendor(Vendor::AArch64);
        }
        $body
    }};
}

impl Table {
    pub fn eh_frame(elf: &Elf, abi: &'static UserAbi) -> Option<Self> {
        Self::read(elf, ".eh_frame", true, abi)
    }

    pub fn debug_frame(elf: &Elf, abi: &'static UserAbi) -> Option<Self> {
        Self::read(elf, ".debug_frame", false, abi)
    }

    fn read(elf: &Elf, name: &str, is_eh_frame: bool, abi: &'static UserAbi) -> Option<Self> {
        let mut table = Self {
            bytes: elf.contents(name)?,
            is_eh_frame,
            endian: byte_order(elf.kind.endian),
            abi,
            bases: BaseAddresses::default().set_eh_frame(elf.section(name)?.addresses.start),
            entries: Vec::new(),
        };
        table.entries = with_section!(table, section => table.index(&section));
        Some(table)
    }

    /// `None` if no entry covers `address`.
    pub fn step(&self, address: u64) -> Option<Step> {
        let &(_, offset) = self.entry(address)?;
        let step = with_section!(self, section => self.translate(&section, offset, address));
        step.or(Some(Step::Stop(Stop::BadUnwindTable)))
    }

    /// The addresses of the entry that covers `address`.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|(range, _)| range.clone())
    }

    fn entry(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        let after = self.entries.partition_point(|(range, _)| range.start <= address);
        Some(&self.entries[after.checked_sub(1)?]).filter(|(range, _)| range.contains(&address))
    }

    fn index<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S) -> Vec<(Range<u64>, usize)> {
        let mut found = Vec::new();
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            // A linker leaves the entries of functions that it dropped at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
                && fde.initial_address() != 0
                && fde.len() != 0
            {
                found.push((fde.initial_address()..fde.end_address(), fde.offset()));
            }
        }
        found.sort_by_key(|(range, _)| range.start);
        found
    }

    fn translate<'a, S>(&self, section: &S, offset: usize, address: u64) -> Option<Step>
    where
        S: UnwindSection<Slice<'a>>,
    {
        let fde = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::<usize>::new();
        let row = fde.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;

        let number = |dwarf: gimli::Register| {
            self.abi.registers.register_from_dwarf(dwarf.0).map(|register| register.number)
        };
        let code = |code: &UnwindExpression<usize>| Some(code.get(section).ok()?.0.slice().into());
        let place = |own, rule: &RegisterRule<usize>| match rule {
            RegisterRule::SameValue => number(own).map(Place::Register),
            RegisterRule::Register(other) => number(*other).map(Place::Register),
            RegisterRule::Offset(offset) => Some(Place::Saved(*offset)),
            RegisterRule::ValOffset(offset) => Some(Place::Offset(*offset)),
            RegisterRule::Expression(expression) => code(expression).map(Place::SavedAt),
            RegisterRule::ValExpression(expression) => code(expression).map(Place::Expression),
            _ => None,
        };

        let column = fde.cie().return_address_register();
        let return_address = match row.register(column).unwrap_or(RegisterRule::SameValue) {
            RegisterRule::Undefined => return Some(Step::Outermost),
            rule => place(column, &rule)?,
        };
        let saves =
            row.registers().filter(|(dwarf, _)| *dwarf != column).filter_map(|(dwarf, rule)| {
                Some((number(*dwarf)?, place(*dwarf, rule).unwrap_or(Place::Lost)))
            });
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Register(number(*register)?, *offset)
            }
            CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
        };
        let origin = if fde.is_signal_trampoline() { Origin::DwarfSignal } else { Origin::Dwarf };
        Some(Step::Caller(Rule { cfa, return_address, saves: saves.collect(), origin }))
    }
}
