//! The frames of one sample: the kernel's, then the task's by whichever method gives the most.

use perf_regs_perf_data::{Event, Recording};
use perf_regs_uapi::sample::{Branches, Sample, context, misc};
use perf_regs_uapi::skid::is_skid;
use perf_regs_uapi::{Arch, Dump};

use super::cursor::Cursor;
use super::dump::DumpWalk;
use super::locator::{Arrival, Link, Locator};
use super::method::Method;
use super::shortcut::Shortcuts;
use super::stale_link;
use crate::process::{Backing, Space};
use crate::rule::{Place, Step, UnwindAbi};
use crate::{Stop, abi};

/// How many of a task's first mappings are asked for its ABI.
const WITNESSES: usize = 8;

/// The result for a sample. Its buffer serves the next one.
#[derive(Default)]
pub struct Chain {
    /// Innermost first.
    pub links: Vec<Link>,
    pub abi: Option<&'static UnwindAbi>,
    pub stop: Option<Stop>,
    pub method: Option<Method>,
    /// The addresses that the sample itself has.
    pub recorded: Recorded,
}

/// A sample's `CALLCHAIN` field, or its deferred chain, without the markers.
#[derive(Default)]
pub struct Recorded {
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    /// Where in `user` the chain begins anew, with the pc that a signal interrupted.
    restarts: Vec<usize>,
    /// The task has a user stack, even if the kernel could not follow it.
    pub has_user_part: bool,
    /// Its record did not come.
    pub is_missing: bool,
}

impl Recorded {
    fn read(&mut self, sample: &Sample, event: &Event, deferred: Option<&[u64]>) {
        self.kernel.clear();
        self.user.clear();
        self.restarts.clear();
        (self.has_user_part, self.is_missing) = (false, false);
        let mut whose = None;
        for word in sample.callchain.iter().flat_map(|words| words.iter()) {
            match (word, whose) {
                (context::USER_DEFERRED, _) if event.defers_chains => {
                    self.user.extend(deferred.unwrap_or_default());
                    (self.has_user_part, self.is_missing) = (true, deferred.is_none());
                    break;
                }
                // perf keeps the marker where it has put a deferred chain in place itself.
                (context::USER | context::USER_DEFERRED, _) => {
                    (whose, self.has_user_part) = (Some(context::USER), true);
                    self.restarts.extend(Some(self.user.len()).filter(|&count| count > 0));
                }
                (context::MAX.., _) => whose = Some(word),
                (_, Some(context::KERNEL)) => self.kernel.push(word),
                (_, Some(context::USER)) => self.user.push(word),
                _ => {}
            }
        }
    }
}

pub struct Walk<'a, L> {
    pub recording: &'a Recording,
    /// What `uname -m` said, if the recording still has it.
    pub machine: Option<&'static Arch>,
    pub locator: &'a mut L,
    pub shortcuts: &'a mut Shortcuts,
    pub space: &'a mut Space,
}

impl<L: Locator> Walk<'_, L> {
    /// `deferred` is the user part of the call chain, if that came in a record of its own.
    pub fn sample(
        &mut self,
        sample: &Sample,
        deferred: Option<&[u64]>,
        mode: u16,
        event: &Event,
        chain: &mut Chain,
    ) {
        let Chain { links, recorded, .. } = chain;
        links.clear();
        recorded.read(sample, event, deferred);
        let user_ip = self.above_user(sample, mode, event, recorded, links);
        let above = links.len();

        // A guest's sample comes with the registers of the host's task.
        let is_host = !matches!(mode, misc::GUEST_KERNEL | misc::GUEST_USER);
        let dump = sample.regs_user.filter(|dump| is_host && !dump.abi().is_none());
        let abi = self.choose_abi(dump.as_ref());
        let lack = match (dump, sample.stack_user) {
            (Some(_), None) => Stop::NoStackDump,
            _ => Stop::NoRegisters,
        };
        let (mut method, mut end) = (None, Err(lack));
        if let (Some(abi), Some(dump), Some(stack)) = (abi, &dump, sample.stack_user) {
            let cursor =
                &mut Cursor::new(abi, dump.iter(), stack, event.dump_size, self.recording.endian);
            let mut walk =
                DumpWalk { locator: self.locator, shortcuts: self.shortcuts, space: self.space };
            (method, end) = (Some(Method::StackDump), walk.unwind(abi, cursor, links));
        }
        if let (Err(_), Some(abi), Some(ip)) = (end, abi, user_ip.filter(|_| is_host)) {
            let walked = links.len() - above;
            let calls = sample.branches.filter(|_| event.has_lbr_call_stacks());
            if let Some(calls) = calls.filter(|calls| 1 + calls.iter().count() > walked) {
                links.truncate(above);
                (method, end) = (Some(Method::Lbr), self.follow_calls(ip, calls, abi, links));
            } else if calls.is_none() && recorded.user.len() > walked {
                links.truncate(above);
                let mended = abi.chains_have_link.then(|| self.without_stale_links(recorded, abi));
                end = self.follow_chain(
                    mended.as_ref().unwrap_or(&recorded.user),
                    dump.as_ref(),
                    abi,
                    links,
                );
                method = Some(Method::CallChain);
            } else if walked == 0 {
                links.push(self.link(ip, Arrival::Interrupted, abi));
            }
        }
        if method.is_none() && is_host && recorded.has_user_part {
            end = Err(if recorded.is_missing { Stop::ChainMissing } else { Stop::ChainEnded });
        }
        if links.is_empty() {
            let address = sample.ip.unwrap_or(0);
            links.push(Link { address, location: self.locator.unmapped(address) });
        }
        (chain.abi, chain.stop, chain.method) = (abi.filter(|_| dump.is_some()), end.err(), method);
    }

    /// Adds the kernel's frames or the mark of skid. Returns the task's own pc, if the sample has
    /// it outside its registers.
    fn above_user(
        &mut self,
        sample: &Sample,
        mode: u16,
        event: &Event,
        recorded: &Recorded,
        links: &mut Vec<Link>,
    ) -> Option<u64> {
        match (mode, sample.ip) {
            (misc::USER, Some(ip)) if !is_skid(ip, self.space.vdso) => return Some(ip),
            // A stock kernel leaves a skidded sample as it is.
            (misc::USER | misc::KERNEL, Some(address))
                if mode == misc::USER || event.excludes_kernel =>
            {
                links.push(Link { address, location: self.locator.skid() });
            }
            (misc::KERNEL, ip) => {
                let alone = ip.filter(|_| recorded.kernel.is_empty());
                for (depth, address) in recorded.kernel.iter().copied().chain(alone).enumerate() {
                    let arrival = if depth == 0 { Arrival::Interrupted } else { Arrival::Return };
                    links.push(Link { address, location: self.locator.kernel(address, arrival) });
                }
            }
            _ => {}
        }
        recorded.user.first().copied()
    }

    /// The sample gives the width of the registers, and the header the kind of machine. Where that
    /// leaves a choice, the task's binaries decide, and without them the place of the pc.
    fn choose_abi(&mut self, dump: Option<&Dump>) -> Option<&'static UnwindAbi> {
        let machine = self.machine;
        let fits = |abi: &&'static UnwindAbi| {
            machine.is_none_or(|machine| abi.runs_on(machine))
                && dump.is_none_or(|dump| dump.abi().width() == abi.width)
        };
        if let Some(abi) = self.space.abi.filter(fits) {
            return Some(abi);
        }
        let candidates = || abi::ALL.into_iter().filter(fits);
        let has_pc_in_code = |abi: &&UnwindAbi| {
            let pc = dump.and_then(|dump| dump.get(abi.registers.pc));
            pc.is_some_and(|pc| self.space.find(pc & abi.address_mask()).is_some())
        };
        let witnesses = self.space.mappings().take(WITNESSES);
        let witnessed =
            witnesses.filter(|mapping| mapping.backing == Backing::File).find_map(|mapping| {
                candidates().find(|abi| self.locator.has_build_for(mapping.module, abi))
            });
        self.space.abi = witnessed.or_else(|| candidates().find(has_pc_in_code));
        self.space.abi.or_else(|| candidates().next())
    }

    /// In call-stack mode the branch records are the calls that have not returned, newest first.
    fn follow_calls(
        &mut self,
        ip: u64,
        calls: Branches,
        abi: &'static UnwindAbi,
        links: &mut Vec<Link>,
    ) -> Result<(), Stop> {
        let addresses = [ip].into_iter().chain(calls.iter().map(|call| call.from));
        links.extend(addresses.map(|address| self.link(address, Arrival::Interrupted, abi)));
        match links.last().map(|link| self.locator.step(link.location)) {
            Some(Step::Outermost) => Ok(()),
            _ => Err(Stop::LbrEnded),
        }
    }

    /// Adds the frames of a recorded chain: the pc, then the return addresses.
    ///
    /// In code without frame pointers the kernel follows whatever that register holds, so a chain
    /// often ends in words that are no addresses. They are left out.
    fn follow_chain(
        &mut self,
        addresses: &[u64],
        dump: Option<&Dump>,
        abi: &'static UnwindAbi,
        links: &mut Vec<Link>,
    ) -> Result<(), Stop> {
        let last = addresses.iter().rposition(|&address| self.space.find(address).is_some());
        let callers = &addresses[1..=last.unwrap_or(0)];
        let innermost = self.link(addresses[0], Arrival::Interrupted, abi);
        links.push(innermost);

        let skipped = self.caller_in_register(innermost, dump, abi);
        let skipped = skipped.filter(|address| callers.first() != Some(address));
        // simpleperf has already moved each return address back into its call.
        let arrival = match self.recording.metadata.is_simpleperf {
            true => Arrival::Interrupted,
            false => Arrival::Return,
        };
        let mut outermost = innermost;
        for &address in skipped.iter().chain(callers) {
            if matches!(self.locator.step(outermost.location), Step::Outermost) {
                break;
            }
            outermost = self.link(address, arrival, abi);
            links.push(outermost);
        }
        match *self.locator.step(outermost.location) {
            Step::Outermost => Ok(()),
            // Without its binary, nothing says whether the last frame is the outermost.
            Step::Stop(
                stop @ (Stop::BinaryNotFound | Stop::WrongBuildId | Stop::BinaryReplaced),
            ) => Err(stop),
            _ => Err(Stop::ChainEnded),
        }
    }

    /// The chain with only its true frames, and as far as those are sure.
    fn without_stale_links(&mut self, recorded: &Recorded, abi: &'static UnwindAbi) -> Vec<u64> {
        let (mut all, mut start) = (Vec::new(), 0);
        for end in recorded.restarts.iter().copied().chain([recorded.user.len()]) {
            let mut part = recorded.user[start..end].to_vec();
            let mut is_sure = true;
            if let [pc, link, ..] = part[..] {
                let at = self.link(pc, Arrival::Interrupted, abi).location;
                let linked = self.link(link, Arrival::Return, abi).location;
                let repeats = self.locator.is_same_function(at, linked);
                let steps = [at, linked].map(|id| self.locator.step(id));
                is_sure = stale_link::remove(&mut part, steps, repeats, abi);
            }
            all.extend(part);
            if !is_sure {
                break;
            }
            start = end;
        }
        all
    }

    /// A function that has not saved its return address has no frame record, so the chain misses
    /// its caller. On arm64, `perf record -g` records the link register to make up for that.
    fn caller_in_register(&self, at: Link, dump: Option<&Dump>, abi: &UnwindAbi) -> Option<u64> {
        let Step::Caller(rule) = self.locator.step(at.location) else { return None };
        let register = abi.link.filter(|&link| rule.return_address == Place::Register(link))?;
        let address = dump?.get(register)? & abi.address_mask();
        self.space.find(address).map(|_| address)
    }

    /// The frame of an address that the sample states.
    fn link(&mut self, address: u64, arrival: Arrival, abi: &'static UnwindAbi) -> Link {
        let location = match self.space.find(address) {
            Some(mapping) => self.locator.user(&mapping, address, arrival, abi),
            None => self.locator.unmapped(address),
        };
        Link { address, location }
    }
}
