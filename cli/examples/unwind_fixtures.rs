//! Makes the programs and recordings in `unwind/tests/fixtures` again.

use std::path::Path;

use anyhow::{Result, ensure};
use perf_regs_guest::{Choice, Job};
use perf_regs_harness::Lab;
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::process::output;

/// A recording holds its program's path, so that must be the same on every machine.
const FOLDER: &str = "/tmp/perf-regs-fixtures";

const FLAGS: &str = "-O2 -Wall -Wextra -Werror -static -nostdlib -fno-pie -fno-stack-protector \
                     -Wl,--build-id,--entry=_start,--nmagic,--no-warn-rwx-segments";

const RECORD: &str = "perf record -N -m 16M --call-graph dwarf,512 -F 250 -e cpu-clock:u -o";

/// Between them, the pairs use every source of unwind rules.
fn own_flags(pair: &str) -> &'static str {
    match pair {
        "x86_64-x86-64" => "-g",
        "x86_64-i386" => "-fno-asynchronous-unwind-tables -fno-omit-frame-pointer",
        "arm64-aarch64" => "-march=armv8.3-a+sve -mbranch-protection=pac-ret -fomit-frame-pointer",
        "arm64-aarch32" => {
            "-funwind-tables -Wl,--defsym=__aeabi_unwind_cpp_pr0=0,--defsym=__aeabi_unwind_cpp_pr1=0"
        }
        // Code for shared libraries expects its own address in t9, which the kernel does not set.
        "mips64el-n64" => "-mno-abicalls",
        "mips64el-n32" => "-g",
        _ => "",
    }
}

fn main() -> Result<()> {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("../unwind/tests");
    std::fs::create_dir(FOLDER)?;
    std::env::set_current_dir(FOLDER)?;
    std::fs::copy(tests.join("programs/tiny.c"), "tiny.c")?;
    let lab = Lab::open(Choice::default())?;

    for target in Target::DEFAULT {
        let (mut job, mut files) = (Job::new(target, &[])?, Vec::new());
        job.tool("perf", &lab.perf(target)?)?;
        for abi in target.abis {
            let pair = format!("{}-{}", target.name, abi.name);
            let flags = FLAGS.split_whitespace().chain(own_flags(&pair).split_whitespace());
            output(abi.gcc().args(flags).args(["tiny.c", "-o", &pair]))?;
            let (file, program) = (format!("{pair}.data"), job.program(Path::new(&pair))?);
            job.run(RECORD.split(' ').chain([&*file, "--", &program.to_string_lossy()]));
            job.fetch(Path::new(&file));
            files.extend([pair, file]);
        }
        let outcome = lab.guest(target)?.run(&job)?;
        ensure!(outcome.unfetched.is_empty(), "{:?}", outcome.steps);
        for file in files {
            std::fs::write(tests.join("fixtures").join(&file), std::fs::read(&file)?)?;
        }
    }
    Ok(std::fs::remove_dir_all(FOLDER)?)
}
