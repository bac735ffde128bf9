//! A fast way through the callers that most samples share.
//!
//! The general way from a return address to the next one goes through the mapping, the location and
//! its rule, each in its own place in memory. The stack dumps that stream by keep pushing those out
//! of the CPU's cache. A shortcut has all that a plain frame needs in one cache line.

use super::locator::LocationId;
use crate::process::Space;
use crate::rule::UnwindAbi;
use crate::rule::{Cfa, Origin, Place, Rule};

/// The table has a slot for each value of this many bits of a hash.
const HASH_BITS: u32 = 11;
const MAX_SAVES: usize = 12;

/// What an address means depends on the task's mappings and on its ABI.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Context(u64);

impl Context {
    /// Never the default, which marks an empty slot.
    pub fn of(space: &Space, abi: &UnwindAbi) -> Self {
        Self(
            space.version << 16 | u64::from(abi.register_size()) << 8 | u64::from(abi.address_size),
        )
    }
}

/// A DWARF rule for a return address, whose CFA is a register plus an offset, and which has
/// everything else in slots below the CFA. A depth is a slot's distance from the CFA.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Shortcut {
    address: u64,
    context: Context,
    pub location: LocationId,
    pub cfa_register: u8,
    pub cfa_offset: u16,
    pub return_depth: u16,
    /// The greatest of the depths.
    pub max_depth: u16,
    saves: u8,
    registers: [u8; MAX_SAVES],
    depths: [u16; MAX_SAVES],
}

const _: () = assert!(size_of::<Shortcut>() == 64);

impl Shortcut {
    fn new(address: u64, context: Context, location: LocationId, rule: &Rule) -> Option<Self> {
        let (Origin::Dwarf, &Cfa::Register(register, offset)) = (rule.origin, &rule.cfa) else {
            return None;
        };
        let depth = |place: &Place| match place {
            Place::Saved(offset) => u16::try_from(offset.checked_neg()?).ok(),
            _ => None,
        };
        let return_depth = depth(&rule.return_address)?;
        let mut shortcut = Self {
            address,
            context,
            location,
            cfa_register: register.try_into().ok()?,
            cfa_offset: offset.try_into().ok()?,
            return_depth,
            max_depth: return_depth,
            saves: rule.saves.len().try_into().ok()?,
            ..Self::default()
        };
        for (index, (register, place)) in rule.saves.iter().enumerate() {
            *shortcut.registers.get_mut(index)? = u8::try_from(*register).ok()?;
            shortcut.depths[index] = depth(place)?;
            shortcut.max_depth = shortcut.max_depth.max(shortcut.depths[index]);
        }
        Some(shortcut)
    }

    /// Each saved register, and the depth of its slot.
    #[inline]
    pub fn saves(&self) -> impl Iterator<Item = (u8, u16)> {
        self.registers.iter().copied().zip(self.depths.iter().copied()).take(self.saves.into())
    }
}

/// A cache: a new shortcut takes the place of any with the same hash.
pub struct Shortcuts {
    slots: Box<[Shortcut]>,
    /// The [epoch](super::Locator::epoch) of their locations.
    epoch: u64,
}

impl Default for Shortcuts {
    fn default() -> Self {
        Self { slots: vec![Shortcut::default(); 1 << HASH_BITS].into(), epoch: 0 }
    }
}

impl Shortcuts {
    /// Forgets them all if their locations are void.
    pub fn enter_epoch(&mut self, epoch: u64) {
        if self.epoch != epoch {
            self.slots.fill(Shortcut::default());
            self.epoch = epoch;
        }
    }

    #[inline]
    pub fn get(&self, address: u64, context: Context) -> Option<&Shortcut> {
        Some(&self.slots[slot(address)]).filter(|it| it.address == address && it.context == context)
    }

    /// Keeps the rule of the return address, if it is plain enough.
    pub fn add(&mut self, address: u64, context: Context, location: LocationId, rule: &Rule) {
        if let Some(shortcut) = Shortcut::new(address, context, location, rule) {
            self.slots[slot(address)] = shortcut;
        }
    }
}

/// Fibonacci hashing.
#[inline]
fn slot(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HASH_BITS)) as usize
}
