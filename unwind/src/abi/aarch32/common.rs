//! Loads, stores and indirect jumps, which work alike in Arm and Thumb code.

use super::{IP, LR, PC, SP};
use crate::rule::reader::{Effect, Encoding, Flow, Op, Word};

/// `vldm` and `vstm` that move their base, of which `vpush` and `vpop` are cases. `i` counts words.
pub const VLDM_VSTM: Encoding = Encoding::new(".... 110 P U . 1 L nnnn .... 101. iiiiiiii");

/// A jump to the address in a register. Stubs make their tail calls through ip.
pub fn jump_to(register: u32) -> Flow {
    if register == LR || register == IP { Flow::Return } else { Flow::Switch }
}

/// How a load or store finds its address: the manual's P, U and W bits.
#[derive(Clone, Copy)]
pub struct Indexing {
    /// P: the offset applies before the access, and not after it.
    pub is_before: bool,
    /// U: the offset is added, and not subtracted.
    pub is_up: bool,
    /// W: the base register keeps the new address.
    pub writes_back: bool,
}

impl Indexing {
    /// `[base, #offset]`
    pub const OFFSET: Self = Self { is_before: true, is_up: true, writes_back: false };
    const PUSH: Self = Self { is_before: true, is_up: false, writes_back: true };
    const POP: Self = Self { is_before: false, is_up: true, writes_back: true };

    /// From where Arm instructions have the bits, and most Thumb-2 ones too.
    pub fn of(word: Word) -> Self {
        Self { is_before: word.bit(24), is_up: word.bit(23), writes_back: word.bit(21) }
    }

    fn signed(self, distance: u32) -> i64 {
        if self.is_up { distance.into() } else { -i64::from(distance) }
    }
}

/// A load or store of registers at consecutive words.
pub struct Transfer {
    pub is_load: bool,
    base: u32,
    /// From the base to the first word.
    offset: i64,
    /// What is added to the base afterwards.
    moves_base: i64,
}

impl Transfer {
    /// An access `distance` from the base. `word` gives the base and the direction.
    pub fn new(word: Word, indexing: Indexing, distance: u32) -> Self {
        let amount = indexing.signed(distance);
        Self {
            is_load: word.bit(20),
            base: word.bits(19, 16),
            offset: if indexing.is_before { amount } else { 0 },
            moves_base: if !indexing.is_before || indexing.writes_back { amount } else { 0 },
        }
    }

    /// Popping the pc is described as popping lr and returning.
    pub fn of(self, registers: impl IntoIterator<Item = u32>) -> Effect {
        let Self { is_load, base, offset, moves_base } = self;
        let Effect { mut ops, mut flow } = Effect::default();
        for (register, offset) in registers.into_iter().zip((offset..).step_by(4)) {
            match register {
                from if !is_load => ops.push(Op::Store { from, base, offset }),
                PC if base == SP => {
                    ops.push(Op::Load { to: LR, base, offset });
                    flow = Flow::Return;
                }
                // The end of a PLT stub.
                PC if base == IP => flow = Flow::Return,
                PC => flow = Flow::Switch,
                to => ops.push(Op::Load { to, base, offset }),
            }
        }
        ops.push(Op::Add { to: base, from: base, amount: moves_base });
        Effect { ops, flow }
    }
}

/// `list` has a bit for each register.
pub fn push(list: u32) -> Effect {
    transfer_list(false, SP, Indexing::PUSH, list)
}

pub fn pop(list: u32) -> Effect {
    transfer_list(true, SP, Indexing::POP, list)
}

pub fn ldm_stm(word: Word) -> Effect {
    transfer_list(word.bit(20), word.bits(19, 16), Indexing::of(word), word.bits(15, 0))
}

/// Floating-point registers only take up room.
pub fn vldm_vstm(word: Word) -> Effect {
    Transfer::new(word, Indexing::of(word), 4 * word.bits(7, 0)).of([])
}

/// The lowest register is always at the lowest address.
fn transfer_list(is_load: bool, base: u32, indexing: Indexing, list: u32) -> Effect {
    let amount = indexing.signed(4 * list.count_ones());
    let offset = match (indexing.is_up, indexing.is_before) {
        (true, false) => 0,           // increment after
        (true, true) => 4,            // increment before
        (false, false) => amount + 4, // decrement after
        (false, true) => amount,      // decrement before
    };
    let moves_base = if indexing.writes_back { amount } else { 0 };
    let registers = (0..16).filter(|&register| Word(list).bit(register));
    Transfer { is_load, base, offset, moves_base }.of(registers)
}
