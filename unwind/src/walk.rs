//! The frames of one sample.

use perf_regs_uapi::sample::{Branches, Sample, context, misc};
use perf_regs_uapi::skid::is_skid;
use perf_regs_uapi::{Arch, Dump};

use crate::Stop;
use crate::abi::{self, UserAbi};
use crate::dump_walk::{DumpWalk, Link};
use crate::machine::Machine;
use crate::modules::Backing;
use crate::recording::{Event, Recording};
use crate::rule::Step;
use crate::sites::{Arrival, Sites};
use crate::tasks::Space;

/// How many of a task's first mappings are asked for its ABI.
const WITNESSES: usize = 8;

/// The result for a sample. Its buffer serves the next one.
#[derive(Default)]
pub struct Chain {
    /// Innermost first.
    pub links: Vec<Link>,
    pub abi: Option<&'static UserAbi>,
    pub stop: Option<Stop>,
}

pub struct Walk<'a> {
    pub recording: &'a Recording,
    /// What `uname -m` said, if the recording still has it.
    pub machine: Option<&'static Arch>,
    pub sites: &'a mut Sites,
    pub space: &'a mut Space,
}

impl Walk<'_> {
    pub fn sample(&mut self, sample: &Sample, mode: u16, event: &Event, chain: &mut Chain) {
        let links = &mut chain.links;
        links.clear();
        self.sites.set_process(sample.pid);
        let user_ip = self.above_user(sample, mode, event, links);
        let above = links.len();

        // A guest's sample comes with the registers of the host's task.
        let is_host = !matches!(mode, misc::GUEST_KERNEL | misc::GUEST_USER);
        let dump = sample.regs_user.filter(|dump| is_host && !dump.abi().is_none());
        let abi = self.choose_abi(dump.as_ref());
        let mut end = Err(Stop::NoRegisters);
        if let (Some(abi), Some(dump), Some(stack)) = (abi, &dump, sample.stack_user) {
            let machine = &mut Machine::new(abi, dump, stack, self.recording.endian);
            let mut walk =
                DumpWalk { recording: self.recording, sites: self.sites, space: self.space };
            end = walk.unwind(abi, machine, links);
        }
        if let (Err(_), Some(abi), Some(ip)) = (end, abi, user_ip.filter(|_| is_host)) {
            let calls = sample.branches.filter(|_| event.has_lbr_call_stacks());
            if above + 1 + calls.map_or(0, |calls| calls.iter().count()) > links.len() {
                links.truncate(above);
                links.push(self.link(ip, abi));
                end = calls.map_or(end, |calls| self.follow_calls(calls, abi, links));
            }
        }
        if links.is_empty() {
            let address = sample.ip.unwrap_or(0);
            links.push(Link { address, site: self.sites.unmapped(address) });
        }
        (chain.abi, chain.stop) = (abi.filter(|_| dump.is_some()), end.err());
    }

    /// Adds the kernel's frames or the mark of skid. Returns the task's own pc, if the sample has
    /// it outside its registers.
    fn above_user(
        &mut self,
        sample: &Sample,
        mode: u16,
        event: &Event,
        links: &mut Vec<Link>,
    ) -> Option<u64> {
        let words = || sample.callchain.iter().flat_map(|words| words.iter());
        let part = |marker| {
            let after = words().skip_while(move |&word| word != marker).skip(1);
            after.take_while(|&word| word < context::MAX)
        };
        match (mode, sample.ip) {
            (misc::USER, Some(ip)) if !is_skid(ip, self.space.vdso) => return Some(ip),
            // A stock kernel leaves a skidded sample as it is.
            (misc::USER | misc::KERNEL, Some(address))
                if mode == misc::USER || event.excludes_kernel =>
            {
                links.push(Link { address, site: self.sites.skid() });
            }
            (misc::KERNEL, ip) => {
                let alone = ip.filter(|_| part(context::KERNEL).next().is_none());
                for address in part(context::KERNEL).chain(alone) {
                    links.push(Link { address, site: self.sites.kernel(address, self.recording) });
                }
            }
            _ => {}
        }
        part(context::USER).next()
    }

    /// The sample gives the width of the registers, and the header the kind of machine. Where that
    /// leaves a choice, the task's binaries decide, and without them the place of the pc.
    fn choose_abi(&mut self, dump: Option<&Dump>) -> Option<&'static UserAbi> {
        let machine = self.machine;
        let fits = |abi: &&'static UserAbi| {
            machine.is_none_or(|machine| abi.runs_on(machine))
                && dump.is_none_or(|dump| dump.abi().width() == abi.width)
        };
        if let Some(abi) = self.space.abi.filter(fits) {
            return Some(abi);
        }
        let candidates = || abi::ALL.into_iter().filter(fits);
        let has_pc_in_code = |abi: &&UserAbi| {
            let pc = dump.and_then(|dump| dump.get(abi.registers.pc));
            pc.is_some_and(|pc| self.space.find(pc & abi.address_mask()).is_some())
        };
        let modules = &mut self.sites.modules;
        let witnessed = self.space.mappings().iter().take(WITNESSES).find_map(|mapping| {
            let module =
                Some(mapping.module).filter(|&id| modules.get(id).backing == Backing::File)?;
            candidates().find(|abi| modules.find(module, abi, self.recording).has_any_build())
        });
        self.space.abi = witnessed.or_else(|| candidates().find(has_pc_in_code));
        self.space.abi.or_else(|| candidates().next())
    }

    /// In call-stack mode the branch records are the calls that have not returned, newest first.
    fn follow_calls(
        &mut self,
        calls: Branches,
        abi: &'static UserAbi,
        links: &mut Vec<Link>,
    ) -> Result<(), Stop> {
        links.extend(calls.iter().map(|call| self.link(call.from, abi)));
        match links.last().map(|link| &self.sites.get(link.site).step) {
            Some(Step::Outermost) => Ok(()),
            _ => Err(Stop::LbrEnded),
        }
    }

    /// The frame of an instruction whose address the sample states.
    fn link(&mut self, address: u64, abi: &'static UserAbi) -> Link {
        let site = match self.space.find(address) {
            Some(at) => self.sites.user(&at, address, Arrival::Interrupted, abi, self.recording),
            None => self.sites.unmapped(address),
        };
        Link { address, site }
    }
}
