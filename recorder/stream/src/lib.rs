//! What the recorder and the host say to each other.
//!
//! The recorder's side is [`MAGIC`], then [frames](frame). Each holds one [`Message`], and the bulk
//! of them hold [samples](sample). The host answers with [`Request`]s, in frames too. A recorder
//! that was started by hand writes the same bytes to a file.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod frame;
mod message;
pub mod sample;
mod wire;

pub use message::{End, File, Machine, Message, Request, Tracepoint};
pub use wire::Garbled;

/// The start of a stream. The digit is the format's version, and the line ends show a link that
/// changes bytes, as a terminal does.
pub const MAGIC: &[u8] = b"\x7fperf-regs stream 1\r\n\n";

/// The part of [`MAGIC`] that every version has.
pub const ANY_VERSION: &[u8] = MAGIC.split_at(18).0;
