//! What only the library shows.

use perf_regs_uapi::sample::field;
use perf_regs_uapi::x86::Reg;
use perf_regs_unwind::{Error, StackWalker, Stop};

use crate::builder::{Attr, Builder, DUMPS};
use crate::{WHOLE, X86_64, build_id, program, unwinder};

#[test]
fn a_trace_has_its_address_weight_and_interrupt_registers_and_a_frame_its_build_id() {
    let mut b = Builder::new();
    let event =
        b.event("loads", Attr::with(DUMPS | field::ADDR | field::WEIGHT | field::REGS_INTR));
    (b.leaf.event, b.leaf.address, b.leaf.last_fields) = (event, 0xda7a, vec![37, 0, 2, 0x1234]);
    b.leaf().sample(|s| s.stack.clear());

    let mut unwinder = unwinder(&b, |_| {});
    let trace = unwinder.next_trace().unwrap().unwrap();
    assert_eq!((trace.address(), trace.weight()), (Some(0xda7a), Some(37)));
    let registers = trace.interrupt_registers().map(|(register, value)| (register.number, value));
    assert_eq!(Vec::from_iter(registers), [(Reg::Ip.number(), 0x1234)]);
    assert!(trace.frames().all(|frame| frame.build_id == Some(&build_id())));

    // A stock kernel has shifted the fields after the empty dump.
    let trace = unwinder.next_trace().unwrap().unwrap();
    assert_eq!((trace.address(), trace.weight()), (Some(0xda7a), None));
}

#[test]
fn a_walker_takes_mappings_registers_and_stack_bytes() {
    let mut b = Builder::empty();
    let [start, len, offset] = b.code;
    let [ip, sp, bp] = [Reg::Ip, Reg::Sp, Reg::Bp].map(|it| (it.number(), *b.leaf.register(it)));
    let registers = [ip, sp, bp, (99, 0)];
    let walk = |walker: &mut StackWalker, stack: &[u8]| {
        let (frames, stop) = walker.walk(registers, stack);
        let mut names: Vec<_> = frames.map(|frame| frame.name).collect();
        names.reverse();
        (names.join(";"), stop)
    };

    let mut walker = StackWalker::default();
    assert_eq!(walk(&mut walker, &b.leaf.stack), (String::new(), Some(Stop::Unmapped)));
    walker.map(start..start + len, offset, "tiny", Some(program(X86_64))).unwrap();
    assert_eq!(walk(&mut walker, &b.leaf.stack), (WHOLE.into(), None));
    assert_eq!(walk(&mut walker, &b.leaf.stack[..8]).1, Some(Stop::StackDumpTooSmall));

    for other in [program("mips-o32"), b"text".into()] {
        assert!(matches!(walker.map(0..1, 0, "other", Some(other)), Err(Error::ForeignBinary(_))));
    }
    walker.map(start..start + len, offset, "/bin/true", None).unwrap();
    assert_eq!(walk(&mut walker, &b.leaf.stack), ("[true]".into(), Some(Stop::BinaryNotFound)));
}
