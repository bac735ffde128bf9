//! A program that is being stepped, and its true stack. That comes from watching its calls and
//! returns, and owes nothing to tables or to the code reader.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use object::{Object, ObjectSegment, ObjectSymbol};

use crate::delay_slots;
use crate::emulator::{Emulator, Registers};
use crate::machines::Machine;

/// The most bytes of a call, with its delay slot.
const LONGEST_CALL: u64 = 8;

/// A call that has not returned.
struct Call {
    returns_to: u64,
    /// The stack pointer before it. A helper may come back with a lower one.
    sp: Option<u64>,
}

/// An ELF file's addresses in a task, without mode bits.
struct Loaded {
    entry: u64,
    symbols: HashMap<String, u64>,
    functions: Vec<u64>,
}

impl Loaded {
    fn read(machine: &Machine, emulator: &Emulator, path: &Path) -> Option<Self> {
        let bytes = std::fs::read(path).ok()?;
        let elf = object::File::parse(&bytes[..]).ok()?;
        let (first, linked) =
            (emulator.mappings().into_iter().find(|it| it.path == path)?, elf.segments().next()?);
        let bias =
            (first.start - first.offset + linked.file_range().0).wrapping_sub(linked.address());
        let address = |linked: u64| linked.wrapping_add(bias) & !machine.abi().mode_mask;
        let functions = elf
            .symbols()
            .chain(elf.dynamic_symbols())
            .filter(|it| it.kind() == object::SymbolKind::Text);
        Some(Self {
            entry: address(elf.entry()),
            symbols: elf
                .symbols()
                .map(|it| (it.name().unwrap().into(), address(it.address())))
                .collect(),
            functions: functions.map(|symbol| address(symbol.address())).collect(),
        })
    }
}

pub struct Task {
    pub machine: &'static Machine,
    pub emulator: Emulator,
    pub registers: Registers,
    calls: Vec<Call>,
    /// How often the call at each address was made.
    counts: HashMap<u64, u32>,
    /// The program's own.
    pub symbols: HashMap<String, u64>,
    /// Where those of all its files start.
    functions: HashSet<u64>,
    /// The stack pointer at the start.
    top: u64,
}

impl Task {
    /// Stops at the program's entry point, after its dynamic linker has run.
    pub fn start(machine: &'static Machine, root: &Path, command: &[&str]) -> Self {
        let mut emulator = Emulator::start(machine, root, command);
        let program =
            Loaded::read(machine, &emulator, &root.join(command[0]).canonicalize().unwrap())
                .unwrap();
        let [pc, sp] = ["pc", "sp"].map(|name| machine.number(name));
        let top = emulator.registers()[sp] & machine.abi().address_mask();
        if emulator.registers()[pc] & !1 != program.entry {
            assert!(emulator.run_to(program.entry), "{command:?} does not start");
        }
        let paths: HashSet<_> =
            emulator.mappings().into_iter().map(|mapping| mapping.path).collect();
        let files = paths.iter().filter_map(|path| Loaded::read(machine, &emulator, path));
        let functions = files.flat_map(|file| file.functions).collect();
        let symbols = program.symbols;
        let mut registers = emulator.registers();
        if let Some([register, symbol]) = machine.preset.filter(|_| paths.len() == 1)
            && let Some(&value) = symbols.get(symbol)
        {
            registers[machine.number(register)] = value;
            emulator.set_registers(&registers);
        }
        Self {
            machine,
            registers,
            emulator,
            calls: Vec::new(),
            counts: HashMap::new(),
            functions,
            symbols,
            top,
        }
    }

    pub fn pc(&self) -> u64 {
        self.address(self.machine.abi().registers.pc as usize)
    }

    pub fn sp(&self) -> u64 {
        self.address(self.machine.abi().registers.sp as usize)
    }

    pub fn sampled_registers(&self) -> impl Iterator<Item = (u32, u64)> {
        let all = self.emulator.offsets.iter().copied().chain(self.machine.floating_point());
        all.map(|(number, _)| (number as u32, self.registers[number]))
    }

    /// The pc, and then each return address.
    pub fn true_stack(&self) -> Vec<u64> {
        [self.pc()].into_iter().chain(self.calls.iter().rev().map(|call| call.returns_to)).collect()
    }

    /// What a dump would hold. Another stack than the first must have some room above it.
    pub fn dump(&self) -> Vec<u8> {
        let size = self.top.checked_sub(self.sp()).filter(|&size| size < 1 << 20);
        self.emulator.read(self.sp(), size.map_or(1024, |size| size + 32))
    }

    /// Goes on with these registers, as a thread that nothing has called.
    pub fn become_thread(&mut self, registers: Registers) {
        self.emulator.set_registers(&registers);
        self.registers = registers;
        self.calls.clear();
    }

    /// Runs one instruction, and says whether the program goes on. A call that was already made
    /// `patience` times from its place runs to its return.
    pub fn step(&mut self, patience: u32) -> bool {
        let (pc, sp, before) = (self.pc(), self.sp(), self.registers);
        let has_delay_slot = self.has_delay_slot();
        if !self.advance()
            || (has_delay_slot && matches!(self.pc().wrapping_sub(pc), 2 | 4) && !self.advance())
        {
            return false;
        }
        let has_returned = |call: &Call| {
            self.plain(call.returns_to) == self.plain(self.pc())
                && call.sp.is_none_or(|sp| self.sp() >= sp)
        };
        if self.calls.last().is_some_and(has_returned) {
            self.calls.pop();
        } else if let Some(call) = self.call_made(pc, sp, &before) {
            let count = self.counts.entry(pc).or_default();
            *count += 1;
            if *count > patience {
                return self.finish(&call);
            }
            self.calls.push(call);
        }
        true
    }

    /// Runs to the return of the innermost call.
    pub fn leave_function(&mut self) -> bool {
        self.calls.pop().is_some_and(|call| self.finish(&call))
    }

    fn advance(&mut self) -> bool {
        let goes_on = self.emulator.step();
        if goes_on {
            self.registers = self.emulator.registers();
        }
        goes_on
    }

    fn has_delay_slot(&self) -> bool {
        self.machine.abi().registers.name == "mips" && {
            let bytes = self.emulator.read(self.plain(self.pc()), 4).try_into().unwrap();
            delay_slots::has_one(self.machine, self.pc(), self.machine.endian.u32(bytes))
        }
    }

    fn finish(&mut self, call: &Call) -> bool {
        while self.emulator.run_to(self.plain(call.returns_to)) {
            self.registers = self.emulator.registers();
            // A recursive call comes there first.
            if call.sp.is_none_or(|sp| self.sp() >= sp) || !self.emulator.step() {
                return true;
            }
        }
        false
    }

    /// A call leaves the address that follows it in a link register or on the stack, and goes
    /// elsewhere. The next address is elsewhere only if a function starts there.
    fn call_made(&self, pc: u64, sp: u64, before: &Registers) -> Option<Call> {
        let is_call = |returns_to: u64| {
            let (from, end, now) = (self.plain(pc), self.plain(returns_to), self.plain(self.pc()));
            let finds_itself = (from..=end + 32).contains(&now) && !self.functions.contains(&now);
            (from + 1..=from + LONGEST_CALL).contains(&end) && !finds_itself
        };
        let word = u64::from(self.machine.abi().address_size);
        if self.machine.links.is_empty() && self.sp() + word == sp {
            let pushed = self.emulator.read(self.sp(), word);
            let returns_to = pushed.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte));
            return is_call(returns_to).then_some(Call { returns_to, sp: Some(sp) });
        }
        self.machine.links.iter().enumerate().find_map(|(index, name)| {
            let (link, returns_to) =
                (self.machine.number(name), self.address(self.machine.number(name)));
            let is_fresh = before[link] != self.registers[link] || self.counts.contains_key(&pc);
            (is_fresh && is_call(returns_to))
                .then_some(Call { returns_to, sp: (index == 0).then_some(self.sp()) })
        })
    }

    fn address(&self, number: usize) -> u64 {
        self.registers[number] & self.machine.abi().address_mask()
    }

    fn plain(&self, address: u64) -> u64 {
        address & !self.machine.abi().mode_mask
    }
}
