// SPDX-License-Identifier: MIT OR Apache-2.0

use core::fmt;

use crate::bank::Bank;
use crate::{RegMask, Register};

/// A register numbering, and what a kernel serves of it.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arch {
    /// Its usual name.
    pub name: &'static str,
    /// Other names, `uname -m`'s among them.
    pub aliases: &'static [&'static str],
    /// Every register that has a number, lowest first. A kernel may refuse some.
    pub registers: &'static [Register],
    /// The registers that every kernel serves on every event.
    pub general: RegMask,
    /// `PERF_REG_EXTENDED_MASK`: registers that only some CPUs or PMUs serve.
    pub extended: RegMask,
    /// When the extended registers are served, as a phrase.
    pub extended_needs: &'static str,
    /// The program counter's number.
    pub pc: u32,
    /// The stack pointer's number.
    pub sp: u32,
    /// The number of the register that conventionally holds the frame pointer.
    pub fp: u32,
    /// The vector and predicate registers that can be sampled, narrowest first.
    pub vector_banks: &'static [Bank],
    pub(crate) absent: &'static str,
}

impl Arch {
    /// Looks a numbering up by its name or an alias, in any letter case.
    ///
    /// ```
    /// # use perf_regs_uapi::Arch;
    /// assert_eq!(Arch::from_name("AArch64").unwrap().name, "arm64");
    /// ```
    pub fn from_name(name: &str) -> Option<&'static Self> {
        let known = |arch: &&Self| arch.spellings().any(|s| s.eq_ignore_ascii_case(name.trim()));
        Self::ALL.iter().copied().find(known)
    }

    /// Every name that it goes by.
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    /// The register that owns bit `number` of a mask.
    pub fn register(&self, number: u32) -> Option<&'static Register> {
        self.registers.iter().find(|reg| reg.mask().contains(number))
    }

    /// Looks a register up by any of its names, in any letter case, with or without an
    /// assembler's `%` or `$` in front.
    pub fn register_named(&self, name: &str) -> Option<&'static Register> {
        let find = |name: &str| {
            let named = |reg: &&Register| reg.spellings().any(|s| s.eq_ignore_ascii_case(name));
            self.registers.iter().find(named)
        };
        find(name).or_else(|| find(name.strip_prefix(['%', '$'])?))
    }

    /// The register that unwind tables call `dwarf`.
    pub fn register_from_dwarf(&self, dwarf: u16) -> Option<&'static Register> {
        self.registers.iter().find(|reg| reg.dwarf == Some(dwarf))
    }

    /// Reads a mask from register names and numbers, separated by commas or spaces. A number is a
    /// whole mask: decimal, or hexadecimal after `0x`.
    pub fn parse_mask<'a>(&self, text: &'a str) -> Result<RegMask, ParseMaskError<'a>> {
        let mut items = text
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|item| !item.is_empty())
            .peekable();
        items.peek().ok_or(ParseMaskError::Empty)?;
        items.try_fold(RegMask::EMPTY, |mask, item| Ok(mask | self.parse_item(item)?))
    }

    fn parse_item<'a>(&self, item: &'a str) -> Result<RegMask, ParseMaskError<'a>> {
        if !item.starts_with(|c: char| c.is_ascii_digit()) {
            let register = self.register_named(item);
            return register.map(Register::mask).ok_or(ParseMaskError::UnknownRegister(item));
        }
        let bits = match item.strip_prefix("0x").or(item.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => item.parse(),
        };
        bits.map(RegMask::from_bits).map_err(|_| ParseMaskError::BadNumber(item))
    }

    /// Prints `mask` as names, in a form that [`Arch::parse_mask`] reads back. A bit that is not a
    /// whole register prints as a mask of its own.
    pub fn names(&self, mask: RegMask) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut separator = "";
            for number in mask.iter() {
                match self.register(number).filter(|reg| reg.mask().without(mask).is_empty()) {
                    Some(reg) if reg.number != number => continue,
                    Some(reg) => write!(f, "{separator}{}", reg.name)?,
                    None => write!(f, "{separator}{}", RegMask::bit(number))?,
                }
                separator = ",";
            }
            Ok(())
        })
    }

    /// Why `perf_event_open` answers `EINVAL` to `mask` on every machine: nothing if it may not.
    ///
    /// ```
    /// # use perf_regs_uapi::x86::{Reg, X86_64};
    /// let refusal = X86_64.refusals(Reg::Ip.mask() | Reg::Ds.mask()).next().unwrap();
    /// assert!(refusal.to_string().starts_with("ds (bit 12): "));
    /// ```
    pub fn refusals(&self, mask: RegMask) -> impl Iterator<Item = Refusal> {
        let unserved = mask.without(self.general | self.extended).iter();
        let bits = unserved.map(|number| match self.register(number) {
            Some(register) => Refusal::Absent { register, why: self.absent },
            None => Refusal::Reserved(number),
        });
        mask.is_empty().then_some(Refusal::Empty).into_iter().chain(bits)
    }
}

/// One reason for which a kernel refuses a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The mask asks for nothing.
    Empty,
    /// No register has this number.
    Reserved(u32),
    /// The register has a number, but not on this kernel.
    Absent {
        /// The register.
        register: &'static Register,
        /// What the kernel lacks, as a phrase.
        why: &'static str,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the mask is empty: it must name at least one register"),
            Self::Reserved(number) => write!(f, "bit {number}: reserved, no register has it"),
            Self::Absent { register, why } => {
                write!(f, "{} (bit {}): {why}", register.name, register.number)
            }
        }
    }
}

/// Why text is not a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParseMaskError<'a> {
    /// The text holds no name and no number.
    Empty,
    /// This item starts with a digit but is not a number of at most 64 bits.
    BadNumber(&'a str),
    /// No register has this name.
    UnknownRegister(&'a str),
}

impl fmt::Display for ParseMaskError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("no register name or mask was given"),
            Self::BadNumber(item) => {
                write!(f, "`{item}` is not a 64-bit mask: write it in decimal, or as 0xff0fff")
            }
            Self::UnknownRegister(item) => write!(f, "unknown register `{item}`"),
        }
    }
}

impl core::error::Error for ParseMaskError<'_> {}
