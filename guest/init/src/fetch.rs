//! Sends files back. The host decides which of them to write.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use perf_regs_init::Kind;

use crate::host::Host;

/// Sends `top` and all below it. A link is sent as a link, unless it is `top` and leads to a
/// folder.
pub fn send(host: &Host, top: &Path) {
    host.send(Kind::Fetch, top.as_os_str().as_bytes());
    let top = fs::canonicalize(top).ok().filter(|top| top.is_dir()).unwrap_or(top.to_owned());
    let mut waiting = vec![top.clone()];
    while let Some(path) = waiting.pop() {
        let name = path.strip_prefix(&top).unwrap_or(&path).as_os_str().as_bytes();
        match send_one(host, &path, name) {
            Ok(content) => waiting.extend(content),
            Err(error) => {
                host.send(Kind::Unfetched, &[name, error.to_string().as_bytes()].join(&0));
            }
        }
    }
}

/// Returns what is in it, if it is a folder.
fn send_one(host: &Host, path: &Path, name: &[u8]) -> io::Result<Vec<PathBuf>> {
    let metadata = fs::symlink_metadata(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("the guest has no such file"),
        _ => error,
    })?;
    if let Some(reason) = reason_to_leave_out(&metadata) {
        return Err(io::Error::other(reason));
    }
    host.send(Kind::File, &[&metadata.mode().to_be_bytes(), name].concat());
    if metadata.is_dir() {
        return fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect();
    } else if metadata.is_symlink() {
        host.send(Kind::Data, fs::read_link(path)?.as_os_str().as_bytes());
    } else {
        host.pump(Kind::Data, File::open(path)?, |_| {})?;
    }
    Ok(Vec::new())
}

fn reason_to_leave_out(metadata: &Metadata) -> Option<&'static str> {
    let (kind, system) = (metadata.file_type(), rustix::system::sysinfo());
    let pages = metadata.len() / u64::from(system.mem_unit);
    if kind.is_fifo() {
        Some("it is a named pipe")
    } else if kind.is_socket() {
        Some("it is a socket")
    } else if kind.is_char_device() || kind.is_block_device() {
        Some("it is a device")
    } else if u128::from(pages) > u128::from(system.totalram) {
        Some("it is a sparse file, larger than the guest's memory")
    } else {
        None
    }
}
