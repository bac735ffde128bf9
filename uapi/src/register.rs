// SPDX-License-Identifier: MIT OR Apache-2.0

use crate::RegMask;

/// One row of an architecture's register table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Register {
    /// Its bit in a mask; the lowest one if it has several.
    pub number: u32,
    /// How many bits of a mask, and so how many words of a dump, it takes.
    pub words: u32,
    /// The name in the kernel's `asm/perf_regs.h`, in lower case.
    pub name: &'static str,
    /// The name as `perf script` prints it.
    pub perf_name: &'static str,
    /// Other names in common use.
    pub aliases: &'static [&'static str],
    /// Its number in DWARF unwind tables, if it has one.
    pub dwarf: Option<u16>,
}

impl Register {
    /// The mask that asks for this register alone.
    pub const fn mask(&self) -> RegMask {
        RegMask::range(self.number, self.number + self.words - 1)
    }

    /// Every name that it goes by.
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name, self.perf_name].into_iter().chain(self.aliases.iter().copied())
    }
}

/// Declares a module's `Reg` enum, and `table`, which gives the rows for one DWARF column.
///
/// A row is `Variant = number [x words], name, perf's name, [aliases], [DWARF numbers];`, with one
/// DWARF number for each numbering that the architecture has, and `-` for none.
macro_rules! registers {
    ($(#[$doc:meta])* $(
        $variant:ident = $number:literal $(x $words:literal)?, $name:literal, $perf:literal,
        [$($alias:literal),*], [$($dwarf:tt),+];
    )+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Reg {
            $(#[doc = concat!("`", $name, "`")] $variant = $number,)+
        }

        impl Reg {
            /// Every register, lowest number first.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The register whose lowest bit in a mask is `number`.
            #[inline(always)]
            pub const fn from_number(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)+
                    _ => None,
                }
            }

            /// Its bit in a mask; the lowest one if it has several.
            pub const fn number(self) -> u32 {
                self as u32
            }

            /// The name in the kernel's `asm/perf_regs.h`, in lower case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The mask that asks for this register alone.
            pub const fn mask(self) -> $crate::RegMask {
                $crate::RegMask::range(self.number(), self.number() + self.words() - 1)
            }

            const fn words(self) -> u32 {
                match self {
                    $(Self::$variant => registers!(@words $($words)?),)+
                }
            }
        }

        const fn table(column: usize) -> [$crate::Register; Reg::ALL.len()] {
            [$($crate::Register {
                number: $number,
                words: Reg::$variant.words(),
                name: $name,
                perf_name: $perf,
                aliases: &[$($alias),*],
                dwarf: [$(registers!(@dwarf $dwarf)),+][column],
            }),+]
        }
    };
    (@words) => { 1 };
    (@words $words:literal) => { $words };
    (@dwarf -) => { None };
    (@dwarf $dwarf:literal) => { Some($dwarf) };
}
