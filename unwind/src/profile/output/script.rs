use std::io::{self, Write};

use crate::text::{OneLine, Wide};
use crate::{FrameKind, Trace};

pub fn script(trace: &Trace, with_registers: bool, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{} {:5} ", OneLine(trace.comm()), trace.tid().map_or(-1, u32::cast_signed))?;
    if let Some(cpu) = trace.cpu() {
        write!(out, "[{cpu:03}] ")?;
    }
    if let Some(time) = trace.time() {
        write!(out, "{:5}.{:06}: ", time.as_secs(), time.subsec_micros())?;
    }
    if let Some(period) = trace.period() {
        write!(out, "{period:10} ")?;
    }
    writeln!(out, "{}: ", OneLine(trace.event()))?;

    for frame in trace.frames() {
        let (name, module) = (OneLine(frame.name), OneLine(frame.module));
        write!(out, "\t{:16x} ", frame.offset)?;
        match (frame.kind, frame.symbol_offset) {
            (FrameKind::Inlined, _) => writeln!(out, "{name} (inlined)"),
            (_, Some(offset)) => writeln!(out, "{name}+{offset:#x} ({module})"),
            _ if frame.is_named() => writeln!(out, "{name} ({module})"),
            _ => writeln!(out, "[unknown] ({module})"),
        }?;
        // As `perf script -F +srcline --full-source-path` has it.
        if let Some(file) = frame.file {
            writeln!(out, "  {}:{}", OneLine(file), frame.line.unwrap_or(0))?;
        }
    }
    if let Some(dump) =
        with_registers.then(|| trace.dump()).flatten().filter(|dump| !dump.abi().is_none())
    {
        write!(out, " ABI:{}", dump.abi().word())?;
        for (register, value) in trace.registers() {
            write!(out, " {:>5}:{value:#x}", register.perf_name)?;
        }
        writeln!(out)?;
        for (name, words) in trace.vector_registers() {
            writeln!(out, " {name:>5}:{}", Wide(words))?;
        }
    }
    writeln!(out)
}
