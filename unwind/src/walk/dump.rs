//! The user frames of a sample, from its registers and its stack dump.

use super::cursor::Cursor;
use super::locator::{Arrival, Link, LocationId, Locator};
use super::shortcut::{Context, Shortcuts};
use crate::Stop;
use crate::process::{Backing, Mapping, Space};
use crate::rule::{Origin, PcKind, Place, Step, UnwindAbi};

/// A full 64 KiB dump has room for no more.
const MAX_FRAMES: usize = 8192;

pub struct DumpWalk<'a, L> {
    pub locator: &'a mut L,
    pub shortcuts: &'a mut Shortcuts,
    pub space: &'a Space,
}

impl<L: Locator> DumpWalk<'_, L> {
    /// Adds the frames to `links`, innermost first. The stack is whole unless this fails.
    pub fn unwind(
        &mut self,
        abi: &'static UnwindAbi,
        cursor: &mut Cursor,
        links: &mut Vec<Link>,
    ) -> Result<(), Stop> {
        // A signature lies above the highest address that the task can use.
        let unsigned = match abi.signs_return_addresses {
            true => {
                u64::MAX >> (self.space.highest() | cursor.sp().unwrap_or(0) | 1).leading_zeros()
            }
            false => u64::MAX,
        };

        let context = Context::of(self.space, abi);
        self.shortcuts.enter_epoch(self.locator.epoch());
        let too_deep = links.len() + MAX_FRAMES;

        let mut address = cursor.pc()?;
        let mut arrival = Arrival::Interrupted;
        let mut is_inferred = false;
        let mut mapping = self.space.find(address).ok_or(Stop::Unmapped)?;
        while links.len() < too_deep {
            let location = self.locator.user(&mapping, address, arrival, abi);
            if is_inferred
                && arrival == Arrival::Return
                && !self.locator.is_return(location, mapping.file_offset(address), abi)
            {
                return Err(Stop::NoUnwindTable);
            }
            links.push(Link { address, location });

            let is_interrupted = arrival == Arrival::Interrupted;
            let pc = if is_interrupted { PcKind::Interrupted } else { PcKind::ReturnAddress };
            let step = match self.locator.step(location) {
                Step::Cloned(parents) if !cursor.has_result_zero() => parents,
                step => step,
            };
            arrival = match step {
                Step::Outermost | Step::Cloned(_) => return Ok(()),
                Step::Stop(stop) => return Err(*stop),
                Step::Signal => {
                    let frame = cursor.sp()?;
                    cursor.return_from_signal(|pc| self.space.find(pc).is_some())?;
                    cursor.left_signal_frame(frame);
                    Arrival::Interrupted
                }
                Step::Caller(rule) if rule.origin == Origin::DwarfSignal => {
                    let frame = cursor.sp()?;
                    cursor.apply(rule, PcKind::ReturnAddress)?;
                    cursor.left_signal_frame(frame);
                    Arrival::Interrupted
                }
                Step::Caller(rule) => {
                    is_inferred |= rule.origin == Origin::Inferred;
                    if arrival == Arrival::Return && !is_kernel_supplied(&mapping) {
                        self.shortcuts.add(address, context, location, rule);
                    }
                    let below = cursor.sp()?;
                    let applied = cursor.apply(rule, pc).and_then(|()| cursor.sp());
                    match (applied, rule.origin) {
                        (Ok(sp), Origin::DwarfInjected) if sp > below => Arrival::Interrupted,
                        (Ok(sp), _) if sp > below => Arrival::Return,
                        // Hardly any but an interrupted function is without a frame of its own.
                        // One that has called a helper, or is a stub, has its caller in a register.
                        (Ok(sp), _)
                            if sp == below
                                && (is_interrupted
                                    || self.called_vdso(links)
                                    || (matches!(rule.return_address, Place::Register(_))
                                        && cursor.pc() != Ok(address))) =>
                        {
                            Arrival::Return
                        }
                        // The rule is not to blame if its frame was outside the dump already.
                        (Err(stop), _) if !cursor.is_in_dump(below) => return Err(stop),
                        (
                            Ok(_) | Err(Stop::OtherStack | Stop::BelowStackPointer),
                            Origin::Inferred,
                        ) => {
                            return Err(Stop::NoUnwindTable);
                        }
                        (Ok(_), _) => return Err(Stop::BadUnwindTable),
                        (Err(stop), _) => return Err(stop),
                    }
                }
            };

            address = cursor.pc()? & unsigned;
            let before = links.len();
            while arrival == Arrival::Return
                && !is_inferred
                && links.len() < too_deep
                && let Some((location, caller)) = self.take_shortcut(address, context, cursor)
            {
                links.push(Link { address, location });
                address = caller & unsigned;
            }
            // After a shortcut, `mapping` is no longer the callee's.
            if !mapping.contains(address) || links.len() != before {
                let is_last_inferred = self.locator.step(location).is_inferred();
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
                if arrival == Arrival::Return && is_kernel_supplied(&mapping) {
                    arrival = Arrival::Sigreturn;
                }
            }
        }
        Err(Stop::TooDeep)
    }

    /// Leaves the frame at a return address. Gives its location, and the next return address.
    #[inline]
    fn take_shortcut(
        &self,
        address: u64,
        context: Context,
        cursor: &mut Cursor,
    ) -> Option<(LocationId, u64)> {
        let shortcut = self.shortcuts.get(address, context)?;
        // So every test of a debug build checks the shortcuts against the general way.
        let callee = cfg!(debug_assertions).then(|| cursor.clone());
        let caller = cursor.take(shortcut)?;
        if let Some(callee) = callee {
            let step = self.locator.step(shortcut.location);
            assert!(matches!(step, Step::Caller(rule) if callee.leads_to(rule, cursor)));
        }
        Some((shortcut.location, caller))
    }

    /// Whether the last frame has called the vDSO, which on PowerPC makes a frame for its caller.
    fn called_vdso(&self, links: &[Link]) -> bool {
        let callee = links.last_chunk().and_then(|[callee, _]| self.space.find(callee.address));
        callee.is_some_and(|mapping| is_kernel_supplied(&mapping))
    }
}

/// The kernel's code in a task calls nothing outside, so only a signal handler returns into it.
fn is_kernel_supplied(mapping: &Mapping) -> bool {
    matches!(mapping.backing, Backing::Vdso | Backing::Sigpage)
}
