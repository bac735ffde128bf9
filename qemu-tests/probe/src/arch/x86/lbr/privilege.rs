//! A branch from the kernel to the task is recorded for user mode, but starts at a kernel address.

use super::players::Solo;
use super::source::Source;
use crate::case::{Context, Observed};
use crate::outcome::{Result, ensure};

/// The bit of `branch_sample_type`.
const KERNEL: u64 = 1 << 1;

pub fn kernel_return(cx: &mut Context) -> Observed {
    let source = Source::find()?;
    source.model()?;
    let from_kernel = |more| -> Result<usize> {
        let mut attr = source.any()?;
        attr.branch_sample_type |= more;
        let mut solo = Solo::new(&source, &attr)?;
        let mark = solo.watch.expect(&[]);
        solo.walker.run(|script| script.mark(mark))?;
        let mut count = 0;
        solo.watch.sampler.drain(|taken| {
            let branches = taken.branches.iter().flat_map(|stack| stack.iter());
            count += branches.filter(|branch| cx.kernel.owns(branch.from)).count();
            Ok(())
        })?;
        Ok(count)
    };
    ensure!(from_kernel(KERNEL)? > 0, "too few samples", "the model recorded no IRET");
    let leaked = from_kernel(0)?;
    ensure!(leaked == 0, "kernel addresses in the sample", "{leaked} branches are the kernel's");
    Ok("dropped for a user-only event".into())
}
