//! MIPS branches that have a delay slot. QEMU stops between the two, where no interrupt does.

use crate::machines::Machine;

/// `first` is the instruction's first word, or for compressed code its first two halfwords.
pub fn has_one(machine: &Machine, pc: u64, first: u32) -> bool {
    let (major, high, low) = (first >> 26, first >> 21 & 31, first >> 16 & 31);
    match (pc & 1 != 0, machine.name) {
        (true, "mips16") => first >> 27 == 3 || first >> 16 & 0xf89f == 0xe800,
        (true, _) => match major {
            0x00 => first & 0xafff == 0x0f3c,
            0x10 => matches!(high, 0..=4 | 6 | 17 | 19 | 28 | 29),
            0x11 => matches!(high, 12 | 14 | 15),
            _ => matches!(major, 0x23 | 0x2b | 0x33 | 0x25 | 0x2d | 0x35 | 0x1d | 0x3c | 0x3d),
        },
        (false, name) => match major {
            0 => first & 0x3e == 8,
            1 => low & 0x0c == 0,
            6 | 7 | 22 | 23 => low == 0,
            17 => matches!(high, 8 | 9 | 13),
            29 => !name.ends_with("r6"),
            _ => matches!(major, 2..=5 | 20 | 21),
        },
    }
}
