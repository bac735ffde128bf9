// SPDX-License-Identifier: GPL-2.0-only

//! The PowerPC backend, on frames that are written out here.

use perf_regs_arch::powerpc::{Frame, Pmu, Powerpc, record, slot};
use perf_regs_core::skid::Record;
use perf_regs_core::{Backend, BadIndex};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::powerpc::{PPC64, Reg};
use perf_regs_uapi::sample::misc;

const KERNEL: u64 = 0xc000_0000_0000_21cc;
const USER: u64 = 0x7fff_8000_1000;
const USER_MODE: u64 = 0x8000_0000_0000_d033;
const KERNEL_MODE: u64 = 0x8000_0000_0000_9033;

/// Each of its registers holds `value`.
struct Cpu {
    extended: RegMask,
    has_sier: bool,
    value: u64,
}

impl Pmu for Cpu {
    fn extended_mask(&self) -> RegMask {
        self.extended
    }

    fn has_sier(&self) -> bool {
        self.has_sier
    }

    fn read(&self, _number: u32) -> u64 {
        self.value
    }
}

/// The registers that read as 0, when all but `msr` and `trap` hold `value`.
fn hidden(msr: u64, trap: u64, value: u64) -> String {
    let mut frame = Frame([value; Frame::WORDS]);
    (frame.0[slot::msr], frame.0[slot::trap]) = (msr, trap);
    let backend = Powerpc(Cpu { extended: PPC64.extended, has_sier: true, value });
    let all = (PPC64.general | PPC64.extended).iter();
    PPC64.names(all.filter(|&n| backend.value(&frame, n as i32) == Ok(0)).collect()).to_string()
}

#[test]
fn a_user_frame_shows_only_the_kernel_addresses_that_the_task_put_there() {
    assert_eq!(hidden(USER_MODE, 0x300, KERNEL), "orig_r3,dar,sier,sdar,siar");
    assert_eq!(hidden(USER_MODE, 0xf00, KERNEL), "orig_r3,sdar,siar");
    for call in [0xc00, 0xc01, 0x3000] {
        assert_eq!(hidden(USER_MODE, call, KERNEL), "dar,sier,sdar,siar");
    }
    assert_eq!(hidden(USER_MODE, 0x300, USER), "");
    assert_eq!(hidden(KERNEL_MODE, 0x300, KERNEL), "");
}

#[test]
fn the_cpu_decides_which_registers_exist() {
    let frame = Frame(std::array::from_fn(|word| 100 + word as u64));
    let backend = |has_sier| Powerpc(Cpu { extended: Reg::Siar.mask(), has_sier, value: 7 });
    let values = [0, 32, 41, 42, 43, 44, 58].map(|index| backend(true).value(&frame, index));
    assert_eq!(values, [100, 132, 141, 142, 141, 142, 7].map(Ok));
    let values = [43, 57, 59].map(|index| backend(false).value(&frame, index));
    assert_eq!(values, [Ok(0), Err(BadIndex), Err(BadIndex)]);
    let masks = [PPC64.general | Reg::Siar.mask(), Reg::Sdar.mask(), RegMask::EMPTY];
    assert_eq!(masks.map(|mask| backend(true).validate(mask)), [true, false, false]);
}

#[test]
fn a_record_is_the_tasks_only_if_siar_and_sier_agree() {
    let records = [(USER, misc::USER), (KERNEL, misc::USER), (USER, misc::KERNEL)];
    let wanted = [Record::User(USER), Record::Kernel, Record::Kernel];
    assert_eq!(records.map(|(ip, mode)| record(ip, mode)), wanted);
    assert_eq!(record(0x4000, misc::HYPERVISOR), Record::Hypervisor);
}

#[test]
fn a_stand_in_never_leads_back_to_siar() {
    let (mut interrupt, mut user) = (Frame([1; _]), Frame([2; _]));
    (interrupt.0[slot::trap], user.0[slot::trap]) = (0xf00, 0xf01);
    assert!(interrupt.has_record() && user.has_record());
    let [plain, kept] = [None, Some(&interrupt)].map(|it| user.without_record(it));
    assert!(!plain.has_record() && !kept.has_record());
    assert_eq!([plain, kept].map(|it| [it.0[slot::gpr], it.0[slot::dar]]), [[2, 2], [2, 1]]);
}
