//! AArch64. Without tables, the code says where the frame record is.

mod decode;

use perf_regs_uapi::aarch32::AARCH32;
use perf_regs_uapi::arm64::{AARCH64_ABI, ARM64, Reg};

use self::decode::A64;
use crate::Stop;
use crate::code::{SignalFrame, UserAbi};

pub static AARCH64: UserAbi = UserAbi {
    definition: AARCH64_ABI,
    machines: &[&ARM64, &AARCH32],
    has_frame_records: true,
    has_blank_tables: false,
    optional: &[(Reg::Vg.number(), Stop::NoVg)],
    // A `siginfo`, a `ucontext` up to its `sigcontext`, and the fault address.
    signal_frames: &[SignalFrame {
        offset: 128 + 176 + 8,
        slot_size: 8,
        slots: &[(0, ARM64.general)],
    }],
    // mov x8, #139; svc #0
    is_sigreturn: |binary, pc| binary.bytes(pc, 8) == b"\x68\x11\x80\xd2\x01\0\0\xd4",
    infer: |spot| A64.rule(spot),
    // musl's: mov x8, #93; svc #0
    ends_thread: |spot| spot.returns_to(b"\xa8\x0b\x80\xd2\x01\0\0\xd4"),
    ends_context: decode::ends_context,
    plt_slot: decode::plt_slot,
    follows_call: |spot| A64.follows_call(spot),
};
