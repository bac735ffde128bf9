//! A program under qemu-user, run one instruction at a time through QEMU's gdb stub.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use perf_regs_uapi::Endian;
use tempfile::TempDir;

use crate::machines::Machine;

/// Where the program's address 0 is in QEMU's own address space.
const GUEST_BASE: u64 = 0x1000_0000_0000;

/// By perf's numbers.
pub type Registers = [u64; 64];

#[derive(Clone, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: PathBuf,
}

pub struct Emulator {
    machine: &'static Machine,
    /// See [`Machine::gdb_offsets`].
    pub offsets: Vec<(usize, usize)>,
    qemu: Child,
    stub: BufReader<UnixStream>,
    memory: File,
    _folder: TempDir,
}

impl Emulator {
    /// Stops before the first instruction. The program finds its libraries in `root`.
    pub fn start(machine: &'static Machine, root: &Path, command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("gdb");
        let mut qemu = machine
            .qemu()
            .args(["-seed", "1", "-B", &GUEST_BASE.to_string(), "-L"])
            .args([root.as_os_str(), "-g".as_ref(), socket.as_os_str()])
            .args(command)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(root)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run QEMU for {}: {error}", machine.name));
        // QEMU gives no sign when it listens.
        let stub = loop {
            match UnixStream::connect(&socket) {
                Ok(stream) => break BufReader::new(stream),
                Err(_) => assert_eq!(qemu.try_wait().unwrap(), None, "QEMU has ended"),
            }
            std::thread::yield_now();
        };
        let memory = File::open(format!("/proc/{}/mem", qemu.id())).unwrap();
        let mut emulator =
            Self { machine, offsets: machine.gdb_offsets(), qemu, stub, memory, _folder: folder };
        // As gdb does. Until then QEMU 7.2 cannot give PowerPC's registers.
        emulator.ask("qXfer:features:read:target.xml:0,ff");
        emulator
    }

    /// Runs one instruction, and says whether the program goes on.
    pub fn step(&mut self) -> bool {
        self.ask("s").starts_with("T05")
    }

    /// Runs until the program is at `address`, and says whether it got there.
    pub fn run_to(&mut self, address: u64) -> bool {
        self.ask(&format!("Z0,{address:x},4"));
        self.ask("c").starts_with("T05") && self.ask(&format!("z0,{address:x},4")) == "OK"
    }

    pub fn registers(&mut self) -> Registers {
        let (digits, size) = (self.ask("g"), usize::from(self.machine.abi().register_size()));
        let mut registers = [0; 64];
        for &(number, offset) in &self.offsets {
            let value = u64::from_str_radix(&digits[2 * offset..][..2 * size], 16).unwrap();
            registers[number] = self.in_own_order(value);
        }
        for (number, stubs) in self.machine.floating_point() {
            let value = u64::from_str_radix(&self.ask(&format!("p{stubs:x}")), 16).unwrap();
            registers[number] = self.in_own_order(value);
        }
        registers
    }

    pub fn set_registers(&mut self, registers: &Registers) {
        let (mut digits, width) =
            (self.ask("g"), 2 * usize::from(self.machine.abi().register_size()));
        for &(number, offset) in &self.offsets {
            let value = format!("{:0width$x}", self.in_own_order(registers[number]));
            digits.replace_range(2 * offset..2 * offset + width, &value);
        }
        assert_eq!(self.ask(&format!("G{digits}")), "OK");
    }

    pub fn read(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        self.memory.read_exact_at(&mut bytes, GUEST_BASE + address).unwrap();
        bytes
    }

    /// Whether the program has made a process with this id.
    pub fn has_child(&self, pid: u64) -> bool {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .is_ok_and(|status| status.contains(&format!("\nPPid:\t{}\n", self.qemu.id())))
    }

    /// Those of the program's files.
    pub fn mappings(&self) -> Vec<Mapping> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.qemu.id())).unwrap();
        let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
        let mapping = |line| {
            let [range, _, offset, _, _, path] =
                str::split_whitespace(line).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (start, end) = range.split_once('-')?;
            let [start, end] = [start, end].map(|address| hex(address).wrapping_sub(GUEST_BASE));
            (start < GUEST_BASE).then(|| Mapping {
                start,
                end,
                offset: hex(offset),
                path: path.into(),
            })
        };
        maps.lines().filter_map(mapping).collect()
    }

    /// The stub writes a register's bytes in the order in which memory would have them.
    fn in_own_order(&self, value: u64) -> u64 {
        match self.machine.endian {
            Endian::Big => value,
            Endian::Little => value.swap_bytes() >> (64 - 8 * self.machine.abi().register_size()),
        }
    }

    /// The answer is empty once QEMU has ended.
    fn ask(&mut self, request: &str) -> String {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        self.stub.get_mut().write_all(format!("+${request}#{sum:02x}").as_bytes()).unwrap();
        let mut answer = Vec::new();
        let read = self.stub.skip_until(b'$').and_then(|_| self.stub.read_until(b'#', &mut answer));
        match read.and_then(|_| self.stub.read_exact(&mut [0; 2])) {
            Ok(()) => String::from_utf8_lossy(&answer[..answer.len() - 1]).into(),
            Err(_) => String::new(),
        }
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.qemu.kill().and_then(|()| self.qemu.wait()).unwrap();
    }
}
