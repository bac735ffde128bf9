//! What x86 instructions do to a frame. `iced_x86` takes their bytes apart.
//!
//! x86 has no link register, so the pc plays its part: a call saves it on the stack, and a return
//! loads it from there.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use perf_regs_uapi::x86::Reg;

use crate::binary::Binary;
use crate::rule::reader::{Callee, Effect, Flow, Instruction, InstructionSet, Op, Registers};

pub static CODE_64: InstructionSet = InstructionSet {
    decode,
    alignment: 1,
    call_lengths: &[5, 2, 3, 4, 6, 7],
    set_at: |binary, _| Some(if binary.abi.address_size == 8 { &CODE_64 } else { &CODE_32 }),
    registers: Registers::new(SP, IP, BP),
    pushed_by_call: 8,
    may_start_function,
    starts_function,
    may_reveal_start: |unit| unit == 0xe8,
    ..InstructionSet::USUAL
};

pub static CODE_32: InstructionSet =
    InstructionSet { pushed_by_call: 4, keeps_sp: keeps_sp_32, ..CODE_64 };

const SP: u32 = Reg::Sp.number();
const BP: u32 = Reg::Bp.number();
const IP: u32 = Reg::Ip.number();
/// Stands for every register that the reader does not follow.
const OTHER: u32 = Reg::Ax.number();

const MAX_LENGTH: u64 = 15;
/// Compilers align functions to this, except when they optimize for size.
const FUNCTION_ALIGNMENT: u64 = 16;

pub type Decoded = iced_x86::Instruction;

/// The instruction at `address`, as `iced_x86` describes it.
pub fn disassemble(binary: &Binary, address: u64) -> Option<Decoded> {
    let bytes = binary.bytes(address, MAX_LENGTH as usize);
    let bits = 8 * u32::from(binary.abi.address_size);
    let decoded = Decoder::with_ip(bits, &bytes, address, DecoderOptions::NONE).decode();
    (!decoded.is_invalid()).then_some(decoded)
}

/// The instructions from `address` on, in the order in which they are stored.
pub fn listing(binary: &Binary, address: u64) -> impl Iterator<Item = Decoded> {
    std::iter::successors(disassemble(binary, address), |last| disassemble(binary, last.next_ip()))
}

fn decode(binary: &Binary, address: u64) -> Option<Instruction> {
    let decoded = disassemble(binary, address)?;
    let word = i64::from(binary.abi.address_size);
    let leave_function = || Effect { ops: pop(IP, word).into(), flow: Flow::Return };
    let target = decoded.near_branch_target();
    let effect = match decoded.flow_control() {
        FlowControl::Return if decoded.mnemonic() == Mnemonic::Ret => {
            let pops = decoded.try_immediate(0).map_or(0, |bytes| bytes as u16);
            return Some(Instruction {
                pops,
                ..Instruction::new(decoded.len() as u64, leave_function())
            });
        }
        // i386 code learns its own address by calling the next instruction.
        FlowControl::Call if target == decoded.next_ip() && word == 4 => move_sp(-word).into(),
        FlowControl::Call if decoded.is_call_near() => {
            let thunk = (word == 4).then(|| pc_thunk(binary, target)).flatten();
            thunk.unwrap_or_else(|| Flow::Call(Callee::At(target)).into())
        }
        FlowControl::IndirectCall => {
            Flow::Call(got_slot(binary, &decoded).map_or(Callee::Unknown, Callee::Through)).into()
        }
        FlowControl::UnconditionalBranch => Flow::Jump(target).into(),
        FlowControl::ConditionalBranch => Flow::Branch(target).into(),
        FlowControl::IndirectBranch if is_tail_call(&decoded) => leave_function(),
        FlowControl::IndirectBranch => Flow::Switch.into(),
        FlowControl::Return | FlowControl::Exception => Flow::Trap.into(),
        _ if matches!(decoded.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) => Flow::Trap.into(),
        FlowControl::Call | FlowControl::Interrupt => Flow::SystemCall.into(),
        FlowControl::XbeginXabortXend => Effect::default(),
        FlowControl::Next => Effect { ops: operations(&decoded, word), flow: Flow::Next },
    };
    Some(Instruction::new(decoded.len() as u64, effect))
}

/// What a call of `address` does, if `mov (%esp), %REGISTER; ret` is there. That is the other way
/// in which i386 code learns its own address, and it needs no frame.
fn pc_thunk(binary: &Binary, address: u64) -> Option<Effect> {
    match binary.bytes(address, 4)[..] {
        [0x8b, 0x2c, 0x24, 0xc3] => Some(Effect { ops: vec![Op::Clobber(BP)], flow: Flow::Helper }),
        [0x8b, operands, 0x24, 0xc3] if operands & 0xc7 == 0x04 => Some(Flow::Helper.into()),
        _ => None,
    }
}

/// The slot that a call goes through, if it is one of the GOT. On i386 any register may point
/// there.
fn got_slot(binary: &Binary, call: &Decoded) -> Option<u64> {
    if call.op0_kind() != OpKind::Memory || call.memory_index() != Register::None {
        return None;
    }
    if matches!(call.memory_base(), Register::None | Register::RIP) {
        return Some(call.memory_displacement64());
    }
    let got = binary.elf.section(".got.plt").or(binary.elf.section(".got"))?.addresses.start as u32;
    let is_got = call.memory_base().is_gpr32() && call.memory_displ_size() == 4;
    is_got.then(|| got.wrapping_add(call.memory_displacement32()).into())
}

/// A `switch` indexes its table. A jump through one fixed pointer goes to another function.
fn is_tail_call(jump: &Decoded) -> bool {
    jump.op0_kind() == OpKind::Memory
        && jump.memory_index() == Register::None
        && matches!(jump.memory_base(), Register::None | Register::RIP | Register::EBX)
}

/// An operand, as far as the reader can follow it.
#[derive(Clone, Copy)]
enum Operand {
    Register(u32),
    Memory { base: u32, offset: i64 },
    Immediate(i64),
    Other,
}

fn operand(decoded: &Decoded, index: u32, word: i64) -> Operand {
    // In 32-bit code, `iced_x86` does not extend the sign of a value.
    let signed = |value: u64| if word == 4 { (value as i32).into() } else { value.cast_signed() };
    let number = |register: Register| {
        Some(register).filter(|it| it.size() as i64 == word).and_then(followed).unwrap_or(OTHER)
    };
    if index >= decoded.op_count() {
        return Operand::Other;
    }
    match decoded.op_kind(index) {
        OpKind::Register => Operand::Register(number(decoded.op_register(index))),
        OpKind::Memory if decoded.memory_index() == Register::None => Operand::Memory {
            base: number(decoded.memory_base()),
            offset: signed(decoded.memory_displacement64()),
        },
        _ => decoded.try_immediate(index).map_or(Operand::Other, |n| Operand::Immediate(signed(n))),
    }
}

/// perf's number for a register that is sp or bp, or a part of one.
fn followed(register: Register) -> Option<u32> {
    match register.full_register() {
        Register::RSP => Some(SP),
        Register::RBP => Some(BP),
        _ => None,
    }
}

fn operations(decoded: &Decoded, word: i64) -> Vec<Op> {
    use Operand::{Immediate, Memory, Register};

    let pushed_or_popped = i64::from(decoded.stack_pointer_increment());
    match (decoded.mnemonic(), operand(decoded, 0, word), operand(decoded, 1, word)) {
        (Mnemonic::Push, Register(BP), _) => {
            vec![move_sp(-word), Op::Store { from: BP, base: SP, offset: 0 }]
        }
        (Mnemonic::Pop, Register(BP), _) => pop(BP, word).into(),
        (Mnemonic::Leave, ..) => [Op::copy(SP, BP)].into_iter().chain(pop(BP, word)).collect(),
        (Mnemonic::Pop, Register(SP), _) | (Mnemonic::Enter, ..) => clobbers(decoded),
        _ if pushed_or_popped != 0 => vec![move_sp(pushed_or_popped)],
        (Mnemonic::Mov, Register(to @ (SP | BP)), Register(from)) => vec![Op::copy(to, from)],
        (Mnemonic::Mov, Register(to @ (SP | BP)), Memory { base, offset }) => {
            vec![Op::Load { to, base, offset }]
        }
        (Mnemonic::Mov, Memory { base, offset }, Register(BP)) => {
            vec![Op::Store { from: BP, base, offset }]
        }
        (Mnemonic::Lea, Register(to @ (SP | BP)), Memory { base, offset }) => {
            vec![Op::Add { to, from: base, amount: offset }]
        }
        (Mnemonic::Add, Register(SP), Immediate(amount)) => vec![move_sp(amount)],
        (Mnemonic::Sub, Register(SP), Immediate(amount)) => vec![move_sp(-amount)],
        _ => clobbers(decoded),
    }
}

fn move_sp(amount: i64) -> Op {
    Op::Add { to: SP, from: SP, amount }
}

fn pop(to: u32, word: i64) -> [Op; 2] {
    [Op::Load { to, base: SP, offset: 0 }, move_sp(word)]
}

/// Any other write to sp or bp.
fn clobbers(decoded: &Decoded) -> Vec<Op> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(decoded).used_registers().iter();
    used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        .filter_map(|written| followed(written.register()))
        .map(Op::Clobber)
        .collect()
}

/// i386 code pushes its arguments. A call that never returns leaves them there, so the code after
/// it expects another sp. A function that returns a structure pops one of them itself.
fn keeps_sp_32(binary: &Binary, return_address: u64) -> bool {
    /// How soon after a call its arguments are dropped.
    const CLEAN_UP: usize = 4;
    let adds_constant =
        |decoded: &Decoded| decoded.mnemonic() == Mnemonic::Add && decoded.try_immediate(1).is_ok();
    let after = listing(binary, return_address).take(CLEAN_UP);
    let after: Vec<_> = after.take_while(|it| it.flow_control() == FlowControl::Next).collect();
    let drops_arguments = |it: &Decoded| adds_constant(it) && it.op0_register() == Register::ESP;
    // gcc pads the arguments to a multiple of 16 bytes, and then drops all that are left.
    let dropped = after.iter().find(|it| drops_arguments(it)).map(|it| it.immediate(1));
    dropped.is_some_and(|bytes| bytes.is_multiple_of(16))
}

/// Instructions cannot be read backwards, and a push may be an argument's. So only two things
/// count: a frame pointer's prologue, and an aligned prologue that no code runs into.
fn starts_function(binary: &Binary, address: u64) -> bool {
    const PUSH_BP: u8 = 0x55;
    let sets_frame_pointer = binary.u8(address) == Some(PUSH_BP)
        && disassemble(binary, address.wrapping_add(1)).is_some_and(|next| is_mov_bp_sp(&next));
    sets_frame_pointer
        || (binary.abi.address_size == 8
            && address.is_multiple_of(FUNCTION_ALIGNMENT)
            && soon_lowers_sp(binary, address)
            && follows_end_of_code(binary, address))
}

/// Code that is optimized for size is not aligned.
fn may_start_function(binary: &Binary, address: u64) -> bool {
    let has_prologue = match binary.abi.address_size {
        8 => soon_lowers_sp(binary, address),
        _ => saves_registers_32(binary, address),
    };
    (has_prologue && follows_end_of_code(binary, address)) || starts_function(binary, address)
}

/// Arguments are pushed just like saved registers. But a prologue goes on to make room or to learn
/// its address, before it calls anything.
fn saves_registers_32(binary: &Binary, address: u64) -> bool {
    use Register::{EBP, EBX, EDI, ESI, ESP};

    let mut has_pushed = false;
    for decoded in listing(binary, address).take(10) {
        match (decoded.mnemonic(), decoded.op0_register()) {
            (Mnemonic::Push, EBP | EDI | ESI | EBX) => has_pushed = true,
            (Mnemonic::Sub, ESP) => return has_pushed,
            (Mnemonic::Call, _) => return pc_thunk(binary, decoded.near_branch_target()).is_some(),
            _ if decoded.flow_control() != FlowControl::Next || decoded.is_stack_instruction() => {
                break;
            }
            _ => {}
        }
    }
    false
}

pub fn is_mov_bp_sp(decoded: &Decoded) -> bool {
    decoded.mnemonic() == Mnemonic::Mov
        && [decoded.op0_register(), decoded.op1_register()].map(followed) == [Some(BP), Some(SP)]
}

/// Whether a return, a jump, a call or padding ends at `address`.
fn follows_end_of_code(binary: &Binary, address: u64) -> bool {
    let before = (1..=MAX_LENGTH).filter_map(|len| disassemble(binary, address.checked_sub(len)?));
    before.filter(|decoded| decoded.next_ip() == address).any(|decoded| {
        matches!(
            decoded.mnemonic(),
            Mnemonic::Ret
                | Mnemonic::Jmp
                | Mnemonic::Call
                | Mnemonic::Nop
                | Mnemonic::Int3
                | Mnemonic::Ud2
        )
    })
}

/// Whether the code saves a register or makes room on the stack before it does much else.
fn soon_lowers_sp(binary: &Binary, address: u64) -> bool {
    use Register::{R12, R13, R14, R15, RAX, RBP, RBX, RSP};

    const SOON: usize = 6;
    let goes_on = |decoded: &Decoded| {
        matches!(decoded.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    };
    listing(binary, address).take(SOON).take_while(goes_on).any(|decoded| {
        match (decoded.mnemonic(), decoded.op0_register()) {
            // rax is pushed to align the stack.
            (Mnemonic::Push, RAX | RBX | RBP | R12 | R13 | R14 | R15) => true,
            (Mnemonic::Sub, RSP) => decoded.try_immediate(1).is_ok(),
            _ => false,
        }
    })
}
