//! A record of the kernel's, in this machine's byte order.

/// `PERF_RECORD_*` without the prefix.
#[expect(missing_docs, reason = "perf_event_open(2) describes each")]
pub mod kind {
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
}

/// A record, and where its ring had it.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// One of [`kind`].
    pub kind: u32,
    /// The header's flags.
    pub misc: u16,
    /// Where in the ring's data the header is.
    pub offset: usize,
    /// All of it. The first word is the header.
    pub words: &'a [u64],
}

impl<'a> Record<'a> {
    /// The bytes that a record with this `header` claims to have.
    #[inline]
    pub(crate) fn size(header: u64) -> usize {
        let [.., s0, s1] = header.to_ne_bytes();
        u16::from_ne_bytes([s0, s1]).into()
    }

    #[inline]
    pub(crate) fn new(header: u64, words: &'a [u64], offset: usize) -> Self {
        let [k0, k1, k2, k3, m0, m1, ..] = header.to_ne_bytes();
        let (kind, misc) = (u32::from_ne_bytes([k0, k1, k2, k3]), u16::from_ne_bytes([m0, m1]));
        Self { kind, misc, offset, words }
    }

    /// What follows the header.
    pub fn body(&self) -> &'a [u8] {
        bytes_of(self.words.get(1..).unwrap_or_default())
    }
}

/// The same memory, as bytes.
#[inline]
#[expect(unsafe_code)]
pub fn bytes_of(words: &[u64]) -> &[u8] {
    // SAFETY: Every byte of a word is initialised, and a byte needs no alignment.
    unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}
