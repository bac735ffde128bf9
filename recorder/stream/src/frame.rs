//! A frame is its size in three bytes, lowest first, and then that many bytes.

use alloc::vec::Vec;

use crate::wire::Garbled;

/// The bytes that give a frame's size.
pub const HEADER: usize = 3;
/// No frame is larger.
pub const LARGEST: usize = 1 << 20;

/// The size of the frame that has this header.
pub fn size([low, middle, high]: [u8; HEADER]) -> Result<usize, Garbled> {
    Some(u32::from_le_bytes([low, middle, high, 0]) as usize)
        .filter(|&size| size <= LARGEST)
        .ok_or(Garbled)
}

/// Starts a frame at the end of `out`, and gives its place.
pub fn open(out: &mut Vec<u8>) -> usize {
    out.extend([0; HEADER]);
    out.len() - HEADER
}

/// Ends the frame at `start`. It holds the rest of `out`.
pub fn close(out: &mut [u8], start: usize) {
    let size = (out.len() - start - HEADER) as u32;
    out[start..start + HEADER].copy_from_slice(&size.to_le_bytes()[..HEADER]);
}
