//! Recordings in pipe form, made from a stepped task in the place of a kernel.

use std::io::Cursor;
use std::path::Path;

use perf_regs_uapi::sample::{context, field, misc};
use perf_regs_uapi::{Endian, RegMask};
use perf_regs_unwind::{Options, Unwinder};

use crate::machines::{ARM, Machine, PPC64LE, RISCV64, S390X};
use crate::task::Task;
use crate::{BARE, TABLES, compile};

/// A value and its size in bytes.
type Field = (u64, usize);

const TASK: [Field; 2] = [(100, 4), (100, 4)];

struct Recording {
    machine: &'static Machine,
    mask: RegMask,
    bytes: Vec<u8>,
}

fn words(words: impl IntoIterator<Item = u64>) -> Vec<Field> {
    words.into_iter().map(|word| (word, 8)).collect()
}

fn text(text: &str) -> Vec<Field> {
    let bytes = text.bytes().chain([0; 64]).take(64);
    bytes.map(|byte| (byte.into(), 1)).collect()
}

impl Recording {
    /// `fields` are those of a sample after its task. The program is said to be at `path`.
    fn new(task: &Task, fields: u64, uname: &str, path: &str) -> Self {
        let numbers = task.emulator.offsets.iter().map(|&(number, _)| RegMask::bit(number as u32));
        let mask = numbers.fold(RegMask::EMPTY, RegMask::union);
        let mut recording = Self { machine: task.machine, mask, bytes: Vec::new() };
        recording.put(&words([u64::from_le_bytes(*b"PERFILE2"), 16]));
        let attr = [0, 1, field::IP | field::TID | fields, 0, 0, 0, 0, 0, 0, mask.bits()];
        recording.record(64, &[vec![(1, 4), (96, 4)], words(attr), vec![(512, 4), (0, 4)]]);
        recording.record(80, &[vec![(6, 8), (68, 4)], text(uname), vec![(0, 4)]]);
        recording.record(3, &[TASK.into(), text("tiny")]);
        let code = task.emulator.mappings().remove(0);
        let place = words([code.start, code.end - code.start, code.offset]);
        recording.record(1, &[TASK.into(), place, text(path)]);
        recording
    }

    fn put(&mut self, fields: &[Field]) {
        for &(value, size) in fields {
            let (big, little) = (value.to_be_bytes(), value.to_le_bytes());
            let is_big = self.machine.endian == Endian::Big;
            self.bytes.extend(if is_big { &big[8 - size..] } else { &little[..size] });
        }
    }

    fn record(&mut self, kind: u64, parts: &[Vec<Field>]) {
        let body = parts.concat();
        let size = 8 + body.iter().map(|&(_, size)| size as u64).sum::<u64>();
        self.put(&[(kind, 4), (misc::USER.into(), 2), (size, 2)]);
        self.put(&body);
    }

    fn sample(&mut self, task: &Task, rest: Vec<Field>) {
        self.record(9, &[words([task.pc()]), TASK.into(), rest]);
    }

    fn sample_with_dump(&mut self, task: &Task) {
        let values = self.mask.iter().map(|number| task.registers[number as usize]);
        let registers = words([self.machine.abi().width.word()].into_iter().chain(values));
        let dump: Vec<Field> = task.dump().into_iter().map(|byte| (byte.into(), 1)).collect();
        let size = words([dump.len() as u64]);
        self.sample(task, [registers, size.clone(), dump, size].concat());
    }
}

/// The fixtures of the targets whose kernels `make test` does not build. With
/// `PERF_REGS_UPDATE_FIXTURES` set, they replace those in `tests/fixtures`.
#[test]
#[ignore = "needs the cross compilers and qemu-user: make test-all runs it"]
fn extended_fixtures_can_be_made() {
    let targets = [
        ("arm-aarch32", "armv7l", &ARM),
        ("riscv64-rv64", "riscv64", &RISCV64),
        ("ppc64le-elfv2", "ppc64le", &PPC64LE),
        ("s390x-s390x", "s390x", &S390X),
    ];
    for (pair, uname, machine) in targets {
        let small = "-g0 -fno-pie -fno-asynchronous-unwind-tables -Wl,--build-id,-z,max-page-size=4096,-z,norelro";
        let folder = compile(machine, "tiny", &format!("-Os {} {small} {BARE}", machine.small));
        let mut task = Task::start(machine, &folder, &["program"]);
        let dumps = field::REGS_USER | field::STACK_USER;
        let mut recording = Recording::new(&task, dumps, uname, &format!("/opt/{pair}"));
        while task.true_stack().len() < 5 || task.pc().wrapping_sub(task.symbols["leaf"]) > 16 {
            assert!(task.step(u32::MAX));
        }
        for _ in 0..4 {
            recording.sample_with_dump(&task);
            assert!(task.step(u32::MAX));
        }
        if std::env::var_os("PERF_REGS_UPDATE_FIXTURES").is_some() {
            let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(pair);
            std::fs::write(&fixture, std::fs::read(folder.join("program")).unwrap()).unwrap();
            std::fs::write(fixture.with_extension("data"), recording.bytes).unwrap();
        }
    }
}

/// The chain is made as `perf_callchain_user_64` in `arch/powerpc/perf/callchain_64.c` makes it.
#[test]
#[ignore = "needs the cross compiler and qemu-user: make test-all runs it"]
fn extended_ppc64le_chains_have_no_stale_link_register() {
    for level in ["-O2", "-Os"] {
        let folder = compile(&PPC64LE, "stepped", &format!("{level} {TABLES} {BARE}"));
        let mut task = Task::start(&PPC64LE, &folder, &["program"]);
        let mut recording = Recording::new(&task, field::CALLCHAIN, "ppc64le", "/opt/program");
        let (top, mut truths) = (task.sp(), Vec::new());
        while task.step(u32::MAX) {
            let word =
                |address| u64::from_le_bytes(task.emulator.read(address, 8).try_into().unwrap());
            let frames = std::iter::successors(Some(task.sp()), |&sp| (sp < top).then(|| word(sp)));
            let first = [context::USER, task.pc(), task.registers[PPC64LE.number("link")]];
            let chain = words(first.into_iter().chain(frames.skip(1).map(|sp| word(sp + 16))));
            recording.sample(&task, [words([chain.len() as u64]), chain].concat());
            truths.push(task.true_stack());
        }

        let mut options = Options::default();
        options.sysroots.push(folder);
        let mut unwinder = Unwinder::new(Cursor::new(recording.bytes), options).unwrap();
        let mut whole = 0;
        for truth in &truths {
            let trace = unwinder.next_trace().unwrap().unwrap();
            let frames: Vec<_> = trace.frames().map(|frame| frame.address).collect();
            let is_right =
                if trace.stop().is_none() { frames == *truth } else { truth.starts_with(&frames) };
            assert!(is_right, "{level}: {frames:x?} is not {truth:x?}");
            whole += usize::from(trace.stop().is_none());
        }
        println!("ppc64le {level}: {whole} of {} chains are whole", truths.len());
        assert!(whole * 100 >= truths.len() * 75);
    }
}
