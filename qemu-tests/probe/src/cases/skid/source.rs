use std::fs::File;

use crate::outcome::{Attempt, Result, Stop};
use crate::perf::{Attr, pmu};
use crate::workload::{Plant, Rows, Task, Workload};

/// The requests of `qemu-tests/kernel/skid_pmu.c`.
const IN_CALL: u64 = libc::_IO(b's' as u32, 1) as u64;
const IN_THREAD: u64 = libc::_IO(b's' as u32, 2) as u64;
const IN_NMI: u64 = libc::_IO(b's' as u32, 3) as u64;

/// An event that skids while a task makes system calls.
#[derive(Clone, Copy)]
pub struct Source {
    pub name: &'static str,
    pub attr: Attr,
    /// The request with which each system call makes it overflow once. Without one it runs freely.
    request: Option<u64>,
}

fn test_pmu(config: u64, period: u64) -> Result<Attr> {
    pmu::named("skid", config, period).map_err(|_| Stop::skip("this kernel has no test PMU"))
}

impl Source {
    pub fn cycles() -> Result<Self> {
        let mut attr = pmu::cycles()?;
        attr.period /= 4;
        Ok(Self { name: "cycles", attr, request: None })
    }

    pub fn in_call() -> Result<Self> {
        Ok(Self { name: "test PMU", attr: test_pmu(0, 1)?, request: Some(IN_CALL) })
    }

    pub fn in_thread() -> Result<Self> {
        Ok(Self { request: Some(IN_THREAD), ..Self::in_call()? })
    }

    pub fn in_nmi() -> Result<Self> {
        Ok(Self { request: Some(IN_NMI), ..Self::in_call()? })
    }

    /// Its events share one `perf_sample_data`, as those of the MIPS PMU do.
    pub fn sharing() -> Result<Self> {
        Ok(Self { attr: test_pmu(2, 1)?, ..Self::in_call()? })
    }

    pub fn timer() -> Result<Self> {
        Ok(Self { name: "test PMU's timer", attr: test_pmu(1, pmu::PERIOD)?, request: None })
    }

    /// The machine's counters and `modelled`, as far as they exist.
    pub fn all(modelled: Result<Self>) -> Result<Vec<Self>> {
        match (Self::cycles(), modelled) {
            (Err(Stop::Skip(real)), Err(_)) => {
                Err(Stop::skip(real + ", and no test PMU is built in"))
            }
            (Err(Stop::Skip(_)), modelled) => Ok(vec![modelled?]),
            (real, modelled) => Ok([real?].into_iter().chain(modelled).collect()),
        }
    }

    pub fn on_request(&self) -> bool {
        self.request.is_some()
    }

    /// Starts a task whose system call makes the event skid.
    pub fn spawn(&self, workload: &Workload) -> Result<(Task, Rows)> {
        let mut task = match self.request {
            Some(_) => {
                workload.spawn_with(File::open("/dev/skid_pmu").attempt("open /dev/skid_pmu")?)
            }
            None => workload.spawn(),
        }?;
        let plant = match self.request {
            Some(request) => Plant::call(task.hello.nr_ioctl, &[Task::FILE, request]),
            None => Plant::call(task.hello.nr_getppid, &[]),
        };
        let rows = task.plant(plant.low())?;
        Ok((task, rows))
    }
}
