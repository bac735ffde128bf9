//! The recorded kernel's files.

use std::collections::BTreeMap;
use std::ops::Range;

use perf_regs_perf_data::{Bytes, KERNEL, KernelFolder};
use perf_regs_stream::{File, Garbled};
use perf_regs_uapi::{Endian, UserAbi};

/// A large kernel's symbols take a tenth of this.
const LARGEST: usize = 256 << 20;
const LARGEST_VDSO: usize = 1 << 20;
const LONGEST_MODULE_NAME: usize = 64;

#[derive(Default)]
pub struct Kernel {
    /// The file that is arriving.
    part: Option<(File, Vec<u8>)>,
    kallsyms: Option<Vec<u8>>,
    notes: Option<Vec<u8>>,
    modules: String,
    /// By the name of their ABI.
    vdsos: BTreeMap<&'static str, Vec<u8>>,
}

impl Kernel {
    pub fn add_piece(&mut self, file: File, bytes: &[u8]) -> Result<(), Garbled> {
        let mut all =
            self.part.take().filter(|part| part.0 == file).map(|part| part.1).unwrap_or_default();
        all.extend(bytes);
        match file {
            _ if all.len() > if file == File::Kallsyms { LARGEST } else { LARGEST_VDSO } => {
                return Err(Garbled);
            }
            _ if !bytes.is_empty() => self.part = Some((file, all)),
            File::Kallsyms => self.kallsyms = Some(all),
            File::Notes => self.notes = Some(all),
            File::Modules => self.modules = String::from_utf8_lossy(&all).into(),
            File::Vdso => self.add_vdso(all),
            File::Binary { .. } => return Err(Garbled),
        }
        Ok(())
    }

    pub fn add_vdso(&mut self, image: Vec<u8>) {
        self.vdsos.extend(abi_of(&image).map(|abi| (abi.name, image)));
    }

    /// The addresses of its code, and the symbol at their start.
    pub fn text(&self) -> Option<(&'static str, Range<u64>)> {
        let address = |name: &str| {
            let mut lines = self.kallsyms.as_ref()?.split(|&byte| byte == b'\n');
            let line =
                lines.find_map(|line| line.strip_suffix(name.as_bytes())?.strip_suffix(b" "))?;
            hex(str::from_utf8(line).ok()?.split(' ').next()?).filter(|&address| address != 0)
        };
        let (name, start) =
            ["_text", "_stext"].into_iter().find_map(|name| Some((name, address(name)?)))?;
        Some((name, start..address("_etext")?))
    }

    /// Each module's name and place. Without privilege, every place reads as 0.
    pub fn modules(&self) -> impl Iterator<Item = (String, Range<u64>)> {
        self.modules.lines().filter_map(|line| {
            let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let start =
                hex(start).filter(|&start| start != 0 && name.len() <= LONGEST_MODULE_NAME)?;
            Some((name.to_owned(), start..start.checked_add(size.parse().ok()?)?))
        })
    }

    /// perf's name for the kernel, and its build id.
    pub fn build_id(&self, endian: Endian) -> Option<(Vec<u8>, Vec<u8>)> {
        const GNU_BUILD_ID: u32 = 3;
        let mut notes = Bytes::new(self.notes.as_ref()?, endian);
        loop {
            let (name_size, size, kind) =
                (notes.u32()? as usize, notes.u32()? as usize, notes.u32()?);
            let (name, id) =
                (notes.take(name_size.next_multiple_of(4))?, notes.take(size.next_multiple_of(4))?);
            if (name, kind) == (b"GNU\0", GNU_BUILD_ID) {
                return Some((KERNEL.into(), id[..size].into()));
            }
        }
    }

    /// The files for the recording's folder, the largest last.
    pub fn into_files(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let vdsos =
            self.vdsos.into_iter().map(|(abi, image)| (KernelFolder::vdso_name(abi), image));
        let others = [(KernelFolder::NOTES, self.notes), (KernelFolder::KALLSYMS, self.kallsyms)];
        vdsos.chain(
            others.into_iter().filter_map(|(name, content)| Some((name.to_owned(), content?))),
        )
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn abi_of(image: &[u8]) -> Option<&'static UserAbi> {
    let [0x7f, b'E', b'L', b'F', class, order, ..] = *image else { return None };
    let header = Bytes::new(image, if order == 2 { Endian::Big } else { Endian::Little });
    let (machine, flags) =
        (header.at(18)?.u16()?, header.at(if class == 2 { 48 } else { 36 })?.u32()?);
    UserAbi::ALL.iter().copied().find(|abi| abi.is_of_elf(machine, class == 2, flags))
}
