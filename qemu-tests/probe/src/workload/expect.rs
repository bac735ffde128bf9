use std::sync::LazyLock;

use perf_regs_uapi::{Abi, Dump, RegMask};

use super::{ROW_BYTES, ROWS, Rows};
use crate::kernel::Source;
use crate::outcome::{Result, Stop, ensure};
use crate::perf::Taken;
use crate::sys;

static VERSION: LazyLock<[u32; 2]> = LazyLock::new(sys::version);

/// What a dump must say of a task whose registers hold one of its rows.
#[derive(Clone)]
pub struct Expect<'a> {
    rows: &'a Rows,
    row: Option<usize>,
    /// The kernel's.
    version: [u32; 2],
    word: Abi,
    known: RegMask,
    or_zero: RegMask,
    /// The bits of each register that count.
    significant: fn(u32) -> u64,
    /// Exceptions to the row. The last one for a register counts.
    sources: Vec<(u32, Source)>,
}

impl Rows {
    /// The task was stopped at `pc`.
    pub fn at(&self, pc: u64) -> Expect<'_> {
        let abi = self.abi;
        let expect = Expect {
            rows: self,
            row: None,
            version: *VERSION,
            word: abi.width.word(),
            known: abi.planted | RegMask::bit(abi.numbering.sp),
            or_zero: RegMask::EMPTY,
            significant: abi.significant,
            sources: Vec::new(),
        };
        expect.with(abi.numbering.pc, pc).with_all(abi.derived)
    }

    /// The task is in the system call that returns to `pc`.
    pub fn in_call(&self, pc: u64) -> Expect<'_> {
        let call = &self.abi.call;
        self.at(pc).with_all(call.changes).or_zero(call.unsaved.without(call.callee_saved))
    }
}

impl Expect<'_> {
    /// The row is known from elsewhere. Otherwise it is the one that fits the dump best.
    pub fn row(self, row: usize) -> Self {
        Self { row: Some(row), ..self }
    }

    pub fn word(self, word: Abi) -> Self {
        Self { word, ..self }
    }

    pub fn with(self, number: u32, value: u64) -> Self {
        self.with_all(&[(number, Source::Value(value))])
    }

    fn with_all(mut self, sources: &[(u32, Source)]) -> Self {
        self.known = self.known | sources.iter().map(|&(number, _)| number).collect();
        self.sources.extend(sources);
        self
    }

    pub fn ignoring(self, mask: RegMask) -> Self {
        Self { known: self.known.without(mask), ..self }
    }

    fn or_zero(self, or_zero: RegMask) -> Self {
        Self { or_zero, ..self }
    }

    pub fn low_halves(self) -> Self {
        Self { significant: |_| u32::MAX.into(), ..self }
    }

    /// Even the bits that the CPU or the entry code may change count.
    pub fn exactly(self) -> Self {
        Self { significant: |_| u64::MAX, ..self }
    }

    /// What register `number` holds in `row`, if that is known.
    pub fn value(&self, row: usize, number: u32) -> Option<u64> {
        if !self.known.contains(number) {
            return None;
        }
        match self.source(number) {
            Some(Source::Value(value) | Source::ValueSince(value, _)) => Some(value),
            Some(Source::Register(other)) => self.value(row, other),
            None => Some(self.rows.value(row, number)),
        }
    }

    fn source(&self, number: u32) -> Option<Source> {
        self.sources.iter().rfind(|&&(owner, _)| owner == number).map(|&(_, source)| source)
    }

    /// What else register `number` may hold in `row`.
    fn alternative(&self, row: usize, number: u32) -> Option<u64> {
        match self.source(number) {
            Some(Source::ValueSince(_, since)) if self.version < since => {
                Some(self.rows.value(row, number))
            }
            _ => self.or_zero.contains(number).then_some(0),
        }
    }

    /// Each wrong register's number, expected value and actual value.
    fn wrong(&self, dump: &Dump, row: usize) -> impl Iterator<Item = (u32, u64, u64)> {
        dump.iter().filter_map(move |(number, actual)| {
            let expected = self.value(row, number)?;
            let significant = (self.significant)(number);
            let excused = self.alternative(row, number) == Some(actual);
            ((expected ^ actual) & significant != 0 && !excused)
                .then_some((number, expected, actual))
        })
    }

    fn row_from_sp(&self, dump: &Dump) -> Option<usize> {
        let sp = self.rows.abi.numbering.sp;
        let offset = dump.get(sp)?.checked_sub(self.rows.value(0, sp))?;
        usize::try_from(offset / ROW_BYTES as u64).ok().filter(|&row| row < ROWS)
    }

    /// The row that `dump` is held against.
    pub fn row_of(&self, dump: &Dump) -> usize {
        let best = || (0..ROWS).min_by_key(|&row| self.wrong(dump, row).count()).unwrap_or(0);
        self.row.or_else(|| self.row_from_sp(dump)).unwrap_or_else(best)
    }

    /// Checks the ABI word and every known value of the dump called `name`. Returns the row.
    pub fn check(&self, name: &str, dump: &Dump) -> Result<usize> {
        let abi = self.rows.abi;
        let (expected, actual) = (self.word.word(), dump.abi().word());
        ensure!(
            dump.abi().width() == self.word,
            "wrong ABI word",
            "{} {name}: ABI word: expected {expected}, actual {actual}",
            abi.name
        );
        let row = self.row_of(dump);
        let describe = |(number, expected, actual)| {
            let (abi, register) = (abi.name, abi.label(number));
            format!("{abi} {name}: {register}: expected {expected:#x}, actual {actual:#x}")
        };
        let wrong: Vec<_> = self.wrong(dump, row).map(describe).collect();
        ensure!(wrong.is_empty(), "wrong register values", "{}", wrong.join("\n"));
        Ok(row)
    }

    /// Checks `REGS_USER`, and `STACK_USER` if the event asked for it. Returns the row.
    pub fn check_user(&self, taken: &Taken) -> Result<usize> {
        let missing = || Stop::fail("no REGS_USER", "the event did not ask for REGS_USER");
        let row = self.check("REGS_USER", &taken.regs_user.ok_or_else(missing)?)?;
        if let Some(stack) = taken.stack_user {
            let expected = self.rows.bytes(row);
            ensure!(
                stack.bytes.starts_with(&expected),
                "the stack copy is not what sp points at",
                "{} STACK_USER: expected {expected:02x?}, actual {:02x?}",
                self.rows.abi.name,
                &stack.bytes[..stack.bytes.len().min(expected.len())]
            );
        }
        Ok(row)
    }

    /// Checks each dump of a sample that was taken in user mode. Returns the row.
    pub fn check_dumps(mut self, taken: &Taken) -> Result<usize> {
        self.row = self.row.or_else(|| taken.dumps().find_map(|(_, dump)| self.row_from_sp(&dump)));
        let mut row = None;
        for (name, dump) in taken.dumps() {
            row = Some(self.check(name, &dump)?);
        }
        row.ok_or_else(|| Stop::fail("no registers", "the event asked for no dump"))
    }
}

#[cfg(test)]
mod tests {
    use perf_regs_uapi::Endian;
    use perf_regs_uapi::mips::{KERNEL_ONLY, MIPS, Reg};

    use super::*;
    use crate::arch::Port;
    use crate::workload::{Hello, Plant};

    const PC: u64 = 0x40_0120;
    const MASK: RegMask = MIPS.general.without(KERNEL_ONLY);

    /// Checks a true dump of row 5 in a system call, after `spoil` has changed its words.
    fn check(spoil: impl Fn(&mut [u64], &Rows)) -> Result<usize> {
        let abi = &Port::find("mips").unwrap().kernel.abis[0];
        let hello = Hello { rows: 0x1000_0000, ..Hello::default() };
        let rows = Rows::new(abi, &hello, Plant::default());
        let mut words = vec![1, PC];
        words.extend(MASK.iter().skip(1).map(|number| rows.value(5, number)));
        spoil(&mut words[..], &rows);
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let (dump, _) = Dump::parse(&bytes, MASK, Endian::NATIVE).unwrap();
        rows.in_call(PC).check("REGS_USER", &dump)
    }

    fn slot(reg: Reg) -> usize {
        1 + MASK.iter().position(|number| number == reg.number()).unwrap()
    }

    #[test]
    fn a_true_dump_gives_its_row() {
        assert_eq!(check(|_, _| ()), Ok(5));
    }

    #[test]
    fn a_stale_register_is_named_with_both_values() {
        let stale = check(|words, rows| words[slot(Reg::R16)] = rows.value(4, 16)).unwrap_err();
        let expected = "o32 REGS_USER: s0 (r16): expected 0xffffffff910a0555, actual 0x110a0454";
        assert_eq!(stale.to_string(), expected);
    }

    #[test]
    fn a_swap_with_sp_blames_only_the_two_registers() {
        let swapped = check(|words, _| words.swap(slot(Reg::R29), slot(Reg::R31))).unwrap_err();
        assert_eq!(swapped.to_string().lines().count(), 2);
    }

    #[test]
    fn the_abi_word_and_sign_extension_count() {
        assert!(check(|words, _| words[0] = 2).is_err());
        assert!(check(|words, _| words[slot(Reg::R16)] &= 0xffff_ffff).is_err());
    }

    #[test]
    fn only_an_old_riscv_kernel_may_leave_the_argument_in_a0() {
        let abi = &Port::find("riscv64").unwrap().kernel.abis[0];
        let rows = Rows::new(abi, &Hello::default(), Plant::default());
        let accepted = |version| {
            [-libc::ENOSYS as u64, rows.value(5, abi.call.result), 0].map(|a0| {
                let (bytes, mask) = ([2, a0].map(u64::to_ne_bytes), RegMask::bit(abi.call.result));
                let (dump, _) = Dump::parse(bytes.as_flattened(), mask, Endian::NATIVE).unwrap();
                Expect { version, ..rows.in_call(PC).row(5) }.check("REGS_USER", &dump).is_ok()
            })
        };
        assert_eq!(accepted([6, 1]), [true, true, false]);
        assert_eq!(accepted([6, 11]), [true, false, false]);
    }

    #[test]
    fn only_an_unsaved_temporary_may_be_zero() {
        assert_eq!(check(|words, _| words[slot(Reg::R12)] = 0), Ok(5));
        assert!(check(|words, _| words[slot(Reg::R16)] = 0).is_err());
        assert!(check(|words, _| words[slot(Reg::R4)] = 0).is_err());
    }
}
