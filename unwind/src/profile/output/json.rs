use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::{FrameKind, Trace};

#[derive(Serialize)]
struct Sample<'a> {
    comm: &'a str,
    pid: Option<u32>,
    tid: Option<u32>,
    cpu: Option<u32>,
    time_ns: Option<u64>,
    event: &'a str,
    period: Option<u64>,
    abi: Option<&'a str>,
    whole: bool,
    stop: Option<String>,
    method: Option<String>,
    frames: Vec<Frame<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regs: Option<BTreeMap<&'a str, Hex>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vector_regs: BTreeMap<String, Vec<Hex>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    kind: &'a str,
    symbol: Option<&'a str>,
    symbol_offset: Option<u64>,
    address: Hex,
    module: &'a str,
    offset: Hex,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

/// Many JSON readers round numbers above 2^53, so addresses are strings.
struct Hex(u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

pub fn json(trace: &Trace, with_registers: bool, out: &mut impl Write) -> io::Result<()> {
    let frames = trace.frames().map(|frame| Frame {
        kind: match frame.kind {
            FrameKind::User => "user",
            FrameKind::Inlined => "inlined",
            FrameKind::Kernel => "kernel",
            FrameKind::Sigreturn => "sigreturn",
            FrameKind::Skid => "skid",
            FrameKind::State => "state",
        },
        symbol: frame.is_named().then_some(frame.name),
        symbol_offset: frame.symbol_offset,
        address: Hex(frame.address),
        module: frame.module,
        offset: Hex(frame.offset),
        file: frame.file,
        line: frame.line,
    });
    let registers = trace.registers().map(|(register, value)| (register.name, Hex(value)));
    let vectors = with_registers.then(|| trace.vector_registers()).into_iter().flatten();
    let sample = Sample {
        comm: trace.comm(),
        pid: trace.pid(),
        tid: trace.tid(),
        cpu: trace.cpu(),
        time_ns: trace.stamp.time,
        event: trace.event(),
        period: trace.period(),
        abi: trace.abi(),
        whole: trace.stop().is_none(),
        stop: trace.stop().map(|stop| stop.to_string()),
        method: trace.method().map(|method| method.to_string()),
        frames: frames.collect(),
        regs: with_registers.then(|| registers.collect()),
        vector_regs: vectors.map(|(name, words)| (name, words.iter().map(Hex).collect())).collect(),
    };
    serde_json::to_writer(&mut *out, &sample)?;
    writeln!(out)
}
