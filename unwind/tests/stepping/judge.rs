//! Holds the unwinder's stacks against the true ones, with more and more taken out of the files.

use std::collections::HashSet;
use std::fmt::Write;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};
use perf_regs_unwind::{StackWalker, Stop};

use crate::emulator::Mapping;
use crate::task::Task;

/// What the unwinder is given of each file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    /// All that `-g` makes.
    Debug,
    /// Symbols, and no tables.
    Symbols,
    /// What `sstrip` leaves: no section headers, but any tables that are loaded.
    Headerless,
    /// Not even those tables.
    Bare,
}

impl View {
    pub const ALL: [Self; 4] = [Self::Debug, Self::Symbols, Self::Headerless, Self::Bare];

    fn of(self, mut file: Vec<u8>) -> Vec<u8> {
        if self == Self::Symbols {
            for name in [".eh_frame\0", ".debug_frame\0", ".ARM.exidx\0"] {
                let found: Vec<_> = memchr::memmem::find_iter(&file, name).collect();
                found.into_iter().for_each(|at| file[at] = b'_');
            }
        } else if self != Self::Debug {
            match file[4] {
                2 => self.strip::<elf::FileHeader64<Endianness>>(&mut file, [40..48, 60..64]),
                _ => self.strip::<elf::FileHeader32<Endianness>>(&mut file, [32..36, 48..52]),
            }
        }
        file
    }

    /// `fields` are those of the ELF header that lead to the section headers.
    fn strip<H: FileHeader>(self, file: &mut Vec<u8>, fields: [std::ops::Range<usize>; 2]) {
        let header = H::parse(&file[..]).unwrap();
        let e = header.endian().unwrap();
        let programs = header.program_headers(e, &file[..]).unwrap();
        let end = programs.iter().map(|it| it.file_range(e)).map(|(at, size)| at + size).max();
        let is_table = |it: &H::ProgramHeader| {
            it.p_type(e) == elf::PT_GNU_EH_FRAME
                || (it.p_type(e) == elf::PT_ARM_EXIDX && header.e_machine(e) == elf::EM_ARM)
        };
        let offsets = (header.e_phoff(e).into() as usize..).step_by(size_of::<H::ProgramHeader>());
        let tables =
            programs.iter().zip(offsets).filter(|(it, _)| self == Self::Bare && is_table(it));
        let types: Vec<_> = tables.map(|(_, at)| at..at + 4).collect();
        fields.into_iter().chain(types).for_each(|field| file[field].fill(0));
        file.truncate(end.unwrap() as usize);
    }
}

struct Witness {
    view: View,
    walker: StackWalker,
    whole: usize,
    /// One line for each place at which a stack stopped, or went wrong.
    stops: Vec<String>,
    wrong: Vec<String>,
    places: HashSet<u64>,
}

pub struct Judge {
    label: String,
    witnesses: Vec<Witness>,
    mappings: Vec<Mapping>,
    /// Stacks that were judged, so that a loop counts once.
    stacks: HashSet<Vec<u64>>,
}

impl Judge {
    pub fn new(label: String, views: &[View]) -> Self {
        let witness = |&view| {
            let (walker, whole, stops, wrong, places) = Default::default();
            Witness { view, walker, whole, stops, wrong, places }
        };
        let witnesses = views.iter().map(witness).collect();
        Self { label, witnesses, mappings: Vec::new(), stacks: HashSet::new() }
    }

    /// Judges the task's stack, as it is before its next instruction. Says whether that is a new
    /// one.
    pub fn look(&mut self, task: &Task) -> bool {
        let truth = task.true_stack();
        if !self.stacks.insert(truth.clone()) {
            return false;
        }
        self.map(task, task.pc());
        let dump = task.dump();
        for witness in &mut self.witnesses {
            let (frames, stop) = witness.walker.walk(task.sampled_registers(), &dump);
            let frames: Vec<_> = frames.collect();
            let agreed = frames
                .iter()
                .zip(&truth)
                .take_while(|(it, true_one)| it.address == **true_one)
                .count();
            let is_wrong = agreed < frames.len() || (stop.is_none() && agreed < truth.len());
            if !is_wrong && stop.is_none() {
                witness.whole += 1;
            } else if witness.places.insert(truth[agreed.max(1) - 1] << 1 | u64::from(is_wrong)) {
                let mut line = format!("{stop:?}, {agreed} of {} right:", truth.len());
                for frame in frames.iter().skip(agreed.max(1) - 1).take(3) {
                    write!(line, " {} at {:#x},", frame.name, frame.offset).unwrap();
                }
                if is_wrong { &mut witness.wrong } else { &mut witness.stops }.push(line);
            }
        }
        true
    }

    /// The names in the task's stack by the first view, outermost first, and why it stops.
    pub fn names(mut self, task: &Task) -> (String, Option<Stop>) {
        task.emulator.mappings().iter().for_each(|mapping| self.map(task, mapping.start));
        let (frames, stop) = self.witnesses[0].walker.walk(task.sampled_registers(), &task.dump());
        let mut names: Vec<_> = frames.map(|frame| frame.name).collect();
        names.reverse();
        (names.join(";"), stop)
    }

    /// Tells the unwinder of the mapping that has `address`.
    fn map(&mut self, task: &Task, address: u64) {
        let has_pc = |mapping: &Mapping| (mapping.start..mapping.end).contains(&address);
        if self.mappings.iter().any(has_pc) {
            return;
        }
        let mapping = task
            .emulator
            .mappings()
            .into_iter()
            .find(has_pc)
            .unwrap_or_else(|| panic!("{}: no file has {:#x?}", self.label, task.true_stack()));
        let (file, name) = (std::fs::read(&mapping.path).unwrap(), mapping.path.to_str().unwrap());
        for Witness { view, walker, .. } in
            self.witnesses.iter_mut().filter(|_| file.starts_with(b"\x7fELF"))
        {
            let file = Some(view.of(file.clone()));
            walker.map(mapping.start..mapping.end, mapping.offset, name, file).unwrap();
        }
        self.mappings.push(mapping);
    }

    /// What is amiss: any false frame, and fewer whole stacks than `percent` gives for a view.
    pub fn verdict(&self, percent: impl Fn(View) -> usize) -> String {
        let (mut faults, count) = (String::new(), self.stacks.len());
        let mut shares = String::new();
        for Witness { view, whole, stops, wrong, .. } in &self.witnesses {
            write!(shares, ", {view:?} {:.1}%", 100.0 * *whole as f64 / count as f64).unwrap();
            let too_few = if whole * 100 < count * percent(*view) { &stops[..] } else { &[] };
            for (kind, lines) in [("FALSE", &wrong[..]), ("stop", too_few)] {
                for line in lines {
                    writeln!(faults, "{}, {view:?}: {kind} {line}", self.label).unwrap();
                }
            }
        }
        println!("{}: of {count} stacks are whole{shares}", self.label);
        faults
    }

    pub fn count(&self) -> usize {
        self.stacks.len()
    }
}
