//! The user frames of a sample, from its registers and its stack dump.

use crate::Stop;
use crate::code::UserAbi;
use crate::machine::Machine;
use crate::modules::Backing;
use crate::recording::Recording;
use crate::rule::{Origin, PcKind, Step};
use crate::shortcut::{Context, Shortcuts};
use crate::sites::{Arrival, SiteId, Sites};
use crate::tasks::{Mapping, Space};

/// A full 64 KiB dump has room for no more.
const MAX_FRAMES: usize = 8192;

/// A frame: its address in the task, and what is known about that address.
#[derive(Clone, Copy)]
pub struct Link {
    pub address: u64,
    pub site: SiteId,
}

pub struct DumpWalk<'a> {
    pub recording: &'a Recording,
    pub sites: &'a mut Sites,
    pub shortcuts: &'a mut Shortcuts,
    pub space: &'a Space,
}

impl DumpWalk<'_> {
    /// Adds the frames to `links`, innermost first. The stack is whole unless this fails.
    pub fn unwind(
        &mut self,
        abi: &'static UserAbi,
        machine: &mut Machine,
        links: &mut Vec<Link>,
    ) -> Result<(), Stop> {
        // A signature lies above the highest address that the task can use.
        let unsigned = match abi.signs_return_addresses {
            true => {
                u64::MAX >> (self.space.highest() | machine.sp().unwrap_or(0) | 1).leading_zeros()
            }
            false => u64::MAX,
        };

        let context = Context::of(self.space, abi);
        self.shortcuts.enter_epoch(self.sites.epoch);
        let too_deep = links.len() + MAX_FRAMES;

        let mut address = machine.pc()?;
        let mut arrival = Arrival::Interrupted;
        let mut is_inferred = false;
        let mut mapping = self.space.find(address).ok_or(Stop::Unmapped)?;
        while links.len() < too_deep {
            let site = self.sites.user(&mapping, address, arrival, abi, self.recording);
            if is_inferred
                && arrival == Arrival::Return
                && !self.sites.is_return(site, mapping.file_offset(address), abi, self.recording)
            {
                return Err(Stop::NoUnwindTable);
            }
            links.push(Link { address, site });

            let is_interrupted = arrival == Arrival::Interrupted;
            let pc = if is_interrupted { PcKind::Interrupted } else { PcKind::ReturnAddress };
            arrival = match &self.sites.get(site).step {
                Step::Outermost => return Ok(()),
                Step::Stop(stop) => return Err(*stop),
                Step::Signal => {
                    let frame = machine.sp()?;
                    machine.return_from_signal(|pc| self.space.find(pc).is_some())?;
                    machine.left_signal_frame(frame);
                    Arrival::Interrupted
                }
                Step::Caller(rule) if rule.origin == Origin::DwarfSignal => {
                    let frame = machine.sp()?;
                    machine.apply(rule, PcKind::ReturnAddress)?;
                    machine.left_signal_frame(frame);
                    Arrival::Interrupted
                }
                Step::Caller(rule) => {
                    is_inferred |= rule.origin == Origin::Inferred;
                    if arrival == Arrival::Return && !self.is_kernel_supplied(&mapping) {
                        self.shortcuts.add(address, context, site, rule);
                    }
                    let below = machine.sp()?;
                    let applied = machine.apply(rule, pc).and_then(|()| machine.sp());
                    match (applied, rule.origin) {
                        (Ok(sp), _) if sp > below => Arrival::Return,
                        // Hardly any but an interrupted function is without a frame of its own.
                        (Ok(sp), _)
                            if sp == below && (is_interrupted || self.called_vdso(links)) =>
                        {
                            Arrival::Return
                        }
                        // The rule is not to blame if its frame was outside the dump already.
                        (Err(stop), _) if !machine.is_in_dump(below) => return Err(stop),
                        (Ok(_) | Err(Stop::OtherStack), Origin::Inferred) => {
                            return Err(Stop::NoUnwindTable);
                        }
                        (Ok(_), _) => return Err(Stop::BadUnwindTable),
                        (Err(stop), _) => return Err(stop),
                    }
                }
            };

            address = machine.pc()? & unsigned;
            let before = links.len();
            while arrival == Arrival::Return
                && !is_inferred
                && links.len() < too_deep
                && let Some((site, caller)) = self.take_shortcut(address, context, machine)
            {
                links.push(Link { address, site });
                address = caller & unsigned;
            }
            // After a shortcut, `mapping` is no longer the callee's.
            if !mapping.contains(address) || links.len() != before {
                let is_last_inferred = self.sites.get(site).step.is_inferred();
                // Some start-up code ends the stack with a return address of 0. A wrongly inferred
                // rule finds zeros too.
                let trusts_zero = abi.ends_at_zero || !is_inferred;
                mapping = match self.space.find(address) {
                    Some(next) => next,
                    None if address == 0 && arrival == Arrival::Return && trusts_zero => {
                        return Ok(());
                    }
                    None if is_last_inferred => return Err(Stop::NoUnwindTable),
                    None => return Err(Stop::Unmapped),
                };
                if arrival == Arrival::Return && self.is_kernel_supplied(&mapping) {
                    arrival = Arrival::Sigreturn;
                }
            }
        }
        Err(Stop::TooDeep)
    }

    /// Leaves the frame at a return address. Gives its site, and the next return address.
    #[inline]
    fn take_shortcut(
        &self,
        address: u64,
        context: Context,
        machine: &mut Machine,
    ) -> Option<(SiteId, u64)> {
        let shortcut = self.shortcuts.get(address, context)?;
        // So every test of a debug build checks the shortcuts against the general way.
        let callee = cfg!(debug_assertions).then(|| machine.clone());
        let caller = machine.take(shortcut)?;
        if let Some(callee) = callee {
            let step = &self.sites.get(shortcut.site).step;
            assert!(matches!(step, Step::Caller(rule) if callee.leads_to(rule, machine)));
        }
        Some((shortcut.site, caller))
    }

    /// Whether the last frame has called the vDSO, which on PowerPC makes a frame for its caller.
    fn called_vdso(&self, links: &[Link]) -> bool {
        let callee = links.last_chunk().and_then(|[callee, _]| self.space.find(callee.address));
        callee.is_some_and(|mapping| self.is_kernel_supplied(&mapping))
    }

    /// The kernel's code in a task calls nothing outside, so only a signal handler returns into it.
    fn is_kernel_supplied(&self, mapping: &Mapping) -> bool {
        matches!(self.sites.modules.get(mapping.module).backing, Backing::Vdso | Backing::Sigpage)
    }
}
