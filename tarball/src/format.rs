//! Tells what a file is by its first bytes, and decompresses it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::bufread::GzDecoder;

pub(crate) const DAMAGED: &str = "it is damaged, or is no tarball: give a folder, or a .tar that \
                                  is plain or compressed with gzip, xz, zstd or bzip2";

/// Enough for every signature here.
const START: u64 = 2048;
pub(crate) const BLOCK: usize = 512;
const GZIP: &[u8] = b"\x1f\x8b";

type Stream = Box<dyn Read>;

/// A compressor whose files we read.
struct Compressor {
    program: &'static str,
    starts: fn(&[u8]) -> bool,
    decoder: fn(BufReader<File>) -> io::Result<Stream>,
}

const COMPRESSORS: [Compressor; 4] = [
    Compressor {
        program: "gzip",
        starts: |start| start.starts_with(GZIP),
        decoder: |file| Ok(Box::new(Gzip(Some(GzDecoder::new(file))))),
    },
    Compressor {
        program: "xz",
        starts: |start| start.starts_with(b"\xfd7zXZ"),
        decoder: |file| Ok(Box::new(lzma_rust2::XzReader::new(file, true))),
    },
    Compressor {
        program: "zstd",
        // pzstd starts with a skippable frame.
        starts: |start| {
            matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
        },
        decoder: |file| {
            let mut decoder = zstd::Decoder::with_buffer(file)?;
            decoder.window_log_max(31)?;
            Ok(Box::new(decoder))
        },
    },
    Compressor {
        program: "bzip2",
        starts: |start| start.starts_with(b"BZh"),
        decoder: |file| Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(file))),
    },
];

/// What we do not read: its signature's offset and bytes, its name, and the command that unpacks
/// `FILE`. The result is `rootfs`, whether that is a folder or a file.
const OTHERS: [(usize, &[u8], &str, &str); 12] = [
    (0, b"07070", "a cpio archive", CPIO),
    (0, b"\xc7\x71", "a cpio archive", CPIO),
    (0, b"hsqs", "a squashfs image", "unsquashfs -d rootfs FILE"),
    (0, b"PK\x03\x04", "a zip archive", "unzip FILE -d rootfs"),
    (0, b"\x04\x22\x4d\x18", "compressed with lz4", "lz4 -dc FILE > rootfs"),
    (0, b"\x02\x21\x4c\x18", "compressed with lz4", "lz4 -dc FILE > rootfs"),
    (0, b"\x89LZO", "compressed with lzop", "lzop -dc FILE > rootfs"),
    (0, b"LZIP", "compressed with lzip", "xz -dc FILE > rootfs"),
    (0, b"\x5d\0\0", "compressed with lzma", "xz -dc FILE > rootfs"),
    (0, b"\x1f\x9d", "compressed with compress", "gzip -dc FILE > rootfs"),
    (1024, b"\xe2\xe1\xf5\xe0", "an EROFS image", "fsck.erofs --extract=rootfs FILE"),
    (1080, b"\x53\xef", "an ext2, ext3 or ext4 image", EXT),
];
const CPIO: &str = "mkdir rootfs && cpio -idm --no-absolute-filenames -D rootfs < FILE";
const EXT: &str = "mkdir rootfs && /sbin/debugfs -R 'rdump / rootfs' FILE";

fn has(start: &[u8], offset: usize, signature: &[u8]) -> bool {
    start.get(offset..).is_some_and(|rest| rest.starts_with(signature))
}

/// A tarball starts with a file's name, which may look like any signature.
fn is_tar(start: &[u8]) -> bool {
    let Some(block) = start.get(..BLOCK) else { return false };
    let header = tar::Header::from_byte_slice(block);
    let mut mended = header.clone();
    mended.set_cksum();
    header.cksum().is_ok_and(|sum| mended.cksum().is_ok_and(|right| right == sum))
}

fn other(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let found = OTHERS.iter().find(|(offset, signature, ..)| has(start, *offset, signature))?;
    Some((found.2, found.3))
}

fn first_bytes(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(START).read_to_end(&mut start).map(|_| start)
}

pub(crate) fn is_packed(path: &Path) -> bool {
    let is_compressed = |start| COMPRESSORS.iter().any(|it| (it.starts)(start));
    let start = File::open(path).and_then(first_bytes).unwrap_or_default();
    !start.starts_with(b"\x7fELF")
        && (is_tar(&start) || is_compressed(&start) || other(&start).is_some())
}

/// The plain tar stream in the file at `path`.
pub(crate) fn open(path: &Path) -> Result<Stream> {
    let start = first_bytes(fs_err::File::open(path)?)?;
    let compressor = COMPRESSORS.iter().find(|it| (it.starts)(&start) && !is_tar(&start));
    let file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut stream = match compressor {
        Some(compressor) => (compressor.decoder)(file)?,
        None => Box::new(file),
    };
    let start = first_bytes(&mut stream).ok().context(DAMAGED)?;
    if is_tar(&start) {
        // The library cannot read the header of `tar --label`, whose size is blank.
        let has_label =
            tar::Header::from_byte_slice(&start[..BLOCK]).entry_type().as_byte() == b'V';
        let start = start[if has_label { BLOCK } else { 0 }..].to_vec();
        return Ok(Box::new(Cursor::new(start).chain(stream)));
    }

    let Some((name, command)) = other(&start) else { bail!(DAMAGED) };
    // With ./ in front, no name is taken for an option.
    let path = Path::new(".").join(path);
    let file = shlex::try_quote(&path.to_string_lossy())?.into_owned();
    let command = match compressor {
        None => command.replace("FILE", &file),
        Some(Compressor { program, .. }) => {
            let then = command.replace("FILE", "rootfs.img");
            format!("{program} -dc {file} > rootfs.img && {then}")
        }
    };
    bail!("it is {name}, which perf-regs does not read. Unpack it, and give `rootfs`:\n  {command}")
}

/// Reads gzip's members one after another. Unlike flate2's own reader for that, it lets padding
/// follow the last, as gzip does: bsdtar writes it.
struct Gzip(Option<GzDecoder<BufReader<File>>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = member.get_mut().fill_buf()?.first() == GZIP.first();
            self.0 = self.0.take().filter(|_| has_more).map(|it| GzDecoder::new(it.into_inner()));
        }
        Ok(0)
    }
}
