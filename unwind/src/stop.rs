use std::fmt;

/// Why a stack ends before the task's outermost function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The last frame's binary is not on this machine.
    BinaryNotFound,
    /// Only other builds of it are.
    WrongBuildId,
    /// No table covers the last frame, and its code does not say where its caller is.
    NoUnwindTable,
    /// The table for the last frame is damaged, or leads down the stack.
    BadUnwindTable,
    /// The caller's frame lies past the end of the stack dump.
    StackDumpTooSmall,
    /// The kernel dumped less of the stack than there was room for, or none.
    StackUnreadable,
    /// The caller's frame is on another stack than the one that was dumped.
    OtherStack,
    /// The size of the last frame depends on the SVE vector length, which the sample lacks.
    NoVg,
    /// The sample lacks another register that the last frame needs.
    MissingRegister,
    /// The sample has no user registers.
    NoRegisters,
    /// The next address lies in no code that the recording knows of.
    Unmapped,
    /// The stack comes from the last branch records, which hold only the newest calls.
    LbrEnded,
    /// The stack has more frames than a dump can hold.
    TooDeep,
    /// The stack comes from a call chain in the sample, which ends before the outermost function.
    ChainEnded,
    /// The kernel was to record the sample's call chain later, and the recording lacks it.
    ChainMissing,
    /// The last frame's binary was deleted or replaced, and the recording lacks its build id.
    BinaryReplaced,
    /// The sample has user registers, but its event asks for no stack.
    NoStackDump,
    /// The last frame keeps what leads to its caller below the stack pointer, where no dump
    /// reaches.
    BelowStackPointer,
    /// The size of the last frame depends on RISC-V's vector length, which no sample has.
    NoVectorLength,
    /// The trace is a stretch of a thread's time in which no sample was taken.
    NotSampled,
}

impl Stop {
    /// What usually helps. The [`Summary`](crate::Summary) fits its advice to the recording.
    pub fn remedy(self) -> &'static str {
        self.words().1
    }

    /// Whether the last frame's binary is what needs attention.
    pub(crate) fn blames_binary(self) -> bool {
        self <= Self::BadUnwindTable || self == Self::BinaryReplaced
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::BinaryNotFound => (
                "binary not found",
                "pass --sysroot DIR, with a copy of the recorded machine's files",
            ),
            Self::WrongBuildId => ("wrong build id", "pass --sysroot DIR, with the build that ran"),
            Self::BinaryReplaced => (
                "binary replaced or deleted",
                "pass --sysroot DIR, with a copy of the file that ran",
            ),
            Self::NoUnwindTable => (
                "no unwind table",
                "compile with -fasynchronous-unwind-tables or -g, or install the debug file",
            ),
            Self::BadUnwindTable => (
                "bad unwind table",
                "check that the binary is the one that ran, and is not damaged",
            ),
            Self::StackDumpTooSmall => (
                "stack dump too small",
                "record with a larger one, up to --stack-size 65528, or for perf --call-graph \
                 dwarf,65528; on a perf-regs kernel, boot with perf_regs.stack=live so that this \
                 costs only the stack in use",
            ),
            Self::StackUnreadable => (
                "stack not readable",
                "none: the kernel cannot dump a stack during exec or exit, or a page not yet touched",
            ),
            Self::OtherStack => (
                "continues on another stack",
                "none: only the stack in use is dumped; try without sigaltstack or coroutines",
            ),
            Self::NoVg => (
                "vg not recorded",
                "record with perf 6.1 or later; on a stock kernel, with a hardware event (-e cycles)",
            ),
            Self::NoVectorLength => (
                "vector length not recorded",
                "compile the functions that keep vectors on the stack with -fno-omit-frame-pointer",
            ),
            Self::BelowStackPointer => (
                "saved below the stack pointer",
                "none: a dump starts at the stack pointer, and this code keeps its frame's address below it",
            ),
            Self::MissingRegister => {
                ("register not recorded", "record with --call-graph dwarf and without --user-regs")
            }
            Self::NoRegisters => (
                "no user registers",
                "kernel threads have none; for other tasks, record every event with --call-graph dwarf",
            ),
            Self::Unmapped => (
                "address in no known mapping",
                "normal during exec; if records were lost, record with a larger buffer (-m 1024)",
            ),
            Self::NoStackDump => {
                ("stack not recorded", "record this event with --call-graph dwarf")
            }
            Self::NotSampled => (
                "time without a sample",
                "normal at the start and the end of a thread; if it is much, record with `perf-regs \
                 record --off-cpu`, or give perf -e context-switches/period=1/ too",
            ),
            Self::LbrEnded => ("end of the LBR call stack", "record with --call-graph dwarf"),
            Self::TooDeep => ("too many frames", "check that the binaries are the ones that ran"),
            Self::ChainEnded => (
                "end of the recorded call chain",
                "build everything with -fno-omit-frame-pointer, or record with --call-graph dwarf",
            ),
            Self::ChainMissing => (
                "deferred call chain missing",
                "none: the task did not return to user space before the recording ended",
            ),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().0)
    }
}
