//! What this machine and its kernel can supply for a recording that was made here.

use std::ffi::c_long;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use perf_regs_perf_data::Recording;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::ioctl::{self, Updater, opcode};
use rustix::time::{ClockId, clock_gettime};

/// Whether the recording may have been made on this machine, to judge by its name.
pub fn made(recording: &Recording) -> bool {
    let own = || fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    recording.metadata.hostname.as_ref().is_none_or(|name| name == own().trim_end())
}

pub fn has_release(release: &str) -> bool {
    fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|own| own.trim_end() == release)
}

/// The generation of a regular file's inode, if its file system tells it.
#[expect(unsafe_code, reason = "no crate wraps this ioctl")]
pub fn generation(path: &Path) -> Option<u32> {
    const FS_IOC_GETVERSION: ioctl::Opcode = opcode::read::<c_long>(b'v', 1);
    let (file, mut answer) = (File::open(path).ok()?, [0u32; 2]);
    // SAFETY: the request's number says that it writes a `long`, and file systems write an `int` at
    // its start. `answer` has room for either, and any bytes are valid in it.
    unsafe { ioctl::ioctl(file, Updater::<FS_IOC_GETVERSION, _>::new(&mut answer)) }.ok()?;
    Some(answer[0])
}

/// The latest date at which perf's clock can have shown `time`. It counts from the start of a boot,
/// which was this one or an earlier one.
pub fn latest_date(time: u64) -> Option<SystemTime> {
    let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?;
    // NTP changes the speed of the other clocks by up to 500 parts in a million.
    let slack = uptime.max(Duration::from_nanos(time)) / 2000 + Duration::from_secs(1);
    SystemTime::now().checked_sub(uptime)?.checked_add(Duration::from_nanos(time) + slack)
}

/// This process's vDSO.
pub fn vdso() -> Option<Vec<u8>> {
    vdso_of(Path::new("/proc/self"))
}

/// The vDSO of 32-bit x86 tasks. Only such a task has it, so this runs the smallest that waits for
/// us.
pub fn i386_vdso() -> Option<Vec<u8>> {
    const CODE: [u8; 24] = [
        0xb0, 4, 0xb3, 1, 0x89, 0xe1, 0xb2, 1, 0xcd, 0x80, // write(1, sp, 1)
        0x6a, 3, 0x58, 0x4b, 0xcd, 0x80, // read(0, sp, 1)
        0x6a, 1, 0x58, 0xcd, 0x80, 0, 0, 0, // exit(0)
    ];
    const BASE: u32 = 0x0804_8000;
    const HEADERS: u32 = 52 + 32;
    const SIZE: u32 = HEADERS + CODE.len() as u32;
    // An ELF header for an i386 program, and one segment that has the whole file.
    let file =
        [0x464c_457f, 0x01_0101, 0, 0, 0x3_0002, 1, BASE + HEADERS, 52, 0, 0, 0x20_0034, 1, 0];
    let segment = [1, 0, BASE, BASE, SIZE, SIZE, 5, 0x1000];
    let image: Vec<u8> =
        file.into_iter().chain(segment).flat_map(u32::to_le_bytes).chain(CODE).collect();

    let is_x86 = cfg!(target_arch = "x86_64");
    let mut program = File::from(is_x86.then(|| memfd_create("vdso", MemfdFlags::CLOEXEC))?.ok()?);
    program.write_all(&image).ok()?;
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    let has_started = child.stdout.take().is_some_and(|mut out| out.read_exact(&mut [0]).is_ok());
    let vdso = has_started.then(|| vdso_of(&process(child.id()))).flatten();
    // This closes its input first.
    child.wait().ok().and(vdso)
}

/// The folder in which the kernel describes a running process.
pub fn process(pid: u32) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// The id by which a running process knows itself. In a container that is another than ours for it.
pub fn own_pid(pid: u32) -> Option<u32> {
    let status = fs::read(process(pid).join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().last()?.parse().ok()
}

fn vdso_of(process: &Path) -> Option<Vec<u8>> {
    let maps = fs::read_to_string(process.join("maps")).ok()?;
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut image = vec![0; usize::try_from(end - start).ok()?];
    File::open(process.join("mem")).ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}
