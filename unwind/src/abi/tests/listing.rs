//! Tests of a decoder on bytes. They are in `tests/listings`, one instruction to a line:
//!
//! ```text
//! BYTES | DISASSEMBLY | WHAT THE DECODER MUST SAY
//! ```
//!
//! The lines of a file lie one after another from address 0x1000, since a decoder may look around.
//! A line that ends with `?` is there only for that. A first line `big` sets the byte order.

use crate::binary::Binary;
use crate::binary::elf::{Elf, Source};
use crate::rule::UnwindAbi;
use crate::rule::reader::{Callee, Flow, Instruction, InstructionSet, Op};

const START: u64 = 0x1000;

/// The smallest ELF file that has `code` at [`START`].
fn binary_with(abi: &'static UnwindAbi, is_big: bool, code: &[u8]) -> Binary {
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file[5] += u8::from(is_big);
    let size = code.len() as u64;
    let header = [(2, 2), (2, abi.elf_machine.into()), (4, 1), (8, 0), (8, 64), (8, 0), (4, 0)];
    let counts = [64, 56, 1, 0, 0, 0].map(|value| (2, value));
    let segment = [(4, 1), (4, 5), (8, 120), (8, START), (8, START), (8, size), (8, size), (8, 1)];
    for (size, value) in [&header[..], &counts, &segment].concat() {
        let (big, little) = (value.to_be_bytes(), value.to_le_bytes());
        file.extend(if is_big { &big[8 - size..] } else { &little[..size] });
    }
    file.extend(code);
    Binary::new(Elf::open(Source::Memory(file)).unwrap(), None, abi)
}

/// Targets are given from the instruction's own address.
fn describe(abi: &UnwindAbi, address: u64, instruction: &Instruction) -> String {
    let name = |number| abi.registers.register(number).map_or("?", |register| register.name);
    let distance = |target: u64| target.wrapping_sub(address).cast_signed();
    let ops = instruction.ops.iter().filter_map(|op| {
        Some(match *op {
            Op::Add { to, from, amount: 0 } if to == from => return None,
            Op::Add { to, from, amount: 0 } => format!("{}={}", name(to), name(from)),
            Op::Add { to, from, amount } => format!("{}={}{amount:+}", name(to), name(from)),
            Op::Set { to, value } => format!("{}={value}", name(to)),
            Op::Sum { to, left, sign, right } => {
                format!(
                    "{}={}{}{}",
                    name(to),
                    name(left),
                    if sign < 0 { '-' } else { '+' },
                    name(right)
                )
            }
            Op::Store { from, base, offset } => {
                format!("[{}{offset:+}]={}", name(base), name(from))
            }
            Op::Load { to, base, offset } => format!("{}=[{}{offset:+}]", name(to), name(base)),
            Op::Clobber(to) => format!("{}=?", name(to)),
        })
    });
    let flow = match instruction.flow {
        Flow::Next => None,
        Flow::Call(Callee::At(to)) => Some(format!("call {:+}", distance(to))),
        Flow::Call(Callee::Through(slot)) => Some(format!("call [{:+}]", distance(slot))),
        Flow::Call(Callee::Unknown) => Some("call".into()),
        Flow::Jump(to) => Some(format!("jump {:+}", distance(to))),
        Flow::Branch(to) => Some(format!("branch {:+}", distance(to))),
        other => Some(format!("{other:?}").to_lowercase()),
    };
    let Instruction { is_conditional, makes_conditional, pops, .. } = *instruction;
    let words: Vec<String> = (is_conditional.then(|| "maybe".into()).into_iter())
        .chain(ops)
        .chain(flow)
        .chain((makes_conditional > 0).then(|| format!("governs {makes_conditional}")))
        .chain((pops > 0).then(|| format!("pops {pops}")))
        .collect();
    if words.is_empty() { "nothing".into() } else { words.join(" ") }
}

pub fn check_listing(abi: &'static UnwindAbi, set: &InstructionSet, name: &str) {
    let path = format!("{}/tests/listings/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let rows = text.lines().filter(|line| *line != "big").map(|line| {
        let columns: Vec<_> = line.split(" | ").map(str::trim).collect();
        let bytes = columns[0].split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap());
        (bytes.collect::<Vec<_>>(), columns[1], columns[2])
    });
    let rows: Vec<_> = rows.collect();
    let code: Vec<u8> = rows.iter().flat_map(|(bytes, ..)| bytes.clone()).collect();
    let binary = binary_with(abi, text.starts_with("big"), &code);

    let (mut address, mut wrong) = (START, Vec::new());
    for (bytes, disassembly, expected) in &rows {
        let decoded =
            (set.decode)(&binary, address).map(|it| (it.len, describe(abi, address, &it)));
        if *expected != "?" && decoded != Some((bytes.len() as u64, expected.to_string())) {
            wrong.push(format!("{disassembly}: {decoded:?} is not {expected}"));
        }
        address += bytes.len() as u64;
    }
    assert!(rows.len() > 10 && wrong.is_empty(), "{name}: {wrong:#?}");
}
