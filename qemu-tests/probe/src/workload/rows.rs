use std::array;

use perf_regs_uapi::Endian;

use super::{Hello, ROW_BYTES, ROWS};
use crate::kernel::UserAbi;

/// The registers that a row must set for the round's system call or store.
#[derive(Clone, Copy, Default)]
pub struct Plant {
    number: Option<u64>,
    arguments: [Option<u64>; 3],
    /// What the first argument grows by from row to row.
    stride: u64,
    /// Keep every value clear of the kernel's addresses, for a check that looks for those.
    pub low: bool,
}

impl Plant {
    pub fn call(number: u64, arguments: &[u64]) -> Self {
        let arguments = array::from_fn(|i| arguments.get(i).copied());
        Self { number: Some(number), arguments, ..Self::default() }
    }

    /// Store to `address` in every round.
    pub fn store(address: u64) -> Self {
        Self { arguments: [Some(address), None, None], ..Self::default() }
    }

    /// Store to an address that gives the row away: see [`Rows::stored_by`].
    pub fn store_by_row(hello: &Hello) -> Self {
        Self { stride: hello.stride, ..Self::store(hello.scratch) }
    }

    /// The value for sp in a stray store.
    pub fn stray_sp(mut self, sp: u64) -> Self {
        self.arguments[1] = Some(sp);
        self
    }

    pub fn low(self) -> Self {
        Self { low: true, ..self }
    }
}

/// What each register holds in each row, as a dump gives it.
#[derive(Clone)]
pub struct Rows {
    pub abi: &'static UserAbi,
    plant: Plant,
    values: Vec<[u64; 64]>,
}

/// A value that no other register or row has, with bits 31 and 63 in all four combinations. In
/// hexadecimal its low half reads `?NNaRR5?` for register `NN` of row `RR`.
fn pattern(number: u32, row: usize) -> u64 {
    let (number, row) = (u64::from(number), row as u64);
    let low = 0x1000_0000 | number << 20 | 0xa_0050 | row << 8 | row & 0xf;
    let high = !low & 0x3fff_ffff;
    let turn = number + row;
    (turn >> 1 & 1) << 63 | high << 32 | (turn & 1) << 31 | low
}

impl Rows {
    pub fn new(abi: &'static UserAbi, hello: &Hello, plant: Plant) -> Self {
        let keep = if plant.low { !(1 << 63 | 1 << 31) } else { u64::MAX };
        let row = |row: usize| {
            let mut values = [0; 64];
            for number in abi.planted.iter() {
                values[number as usize] = (abi.loadable)(number, row, pattern(number, row) & keep);
            }
            let mut arguments = plant.arguments;
            arguments[0] = arguments[0].map(|first| first + plant.stride * row as u64);
            let sp = (abi.numbering.sp, Some(hello.rows + (row * ROW_BYTES) as u64));
            let call = abi.call.arguments.into_iter().zip(arguments);
            for (number, value) in call.chain([(abi.call.number, plant.number), sp]) {
                values[number as usize] = value.unwrap_or(values[number as usize]);
            }
            values.map(|value| abi.width.extend(value))
        };
        Self { abi, plant, values: (0..ROWS).map(row).collect() }
    }

    pub fn value(&self, row: usize, number: u32) -> u64 {
        self.values[row][number as usize]
    }

    /// The row whose store goes to `address`, after [`Plant::store_by_row`].
    pub fn stored_by(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.plant.arguments[0]?)?;
        usize::try_from(offset.checked_div(self.plant.stride)?).ok().filter(|&row| row < ROWS)
    }

    /// A row as it stands in the workload's memory, without the unused bytes after it.
    pub fn bytes(&self, row: usize) -> Vec<u8> {
        let size = self.abi.width.bytes();
        let start = if Endian::NATIVE == Endian::Big { 8 - size } else { 0 };
        let mut bytes = Vec::with_capacity(ROW_BYTES);
        for number in self.abi.planted.iter() {
            bytes.extend_from_slice(&self.value(row, number).to_ne_bytes()[start..start + size]);
        }
        bytes
    }

    /// What the workload loads.
    pub fn image(&self) -> Vec<u8> {
        let mut image = Vec::with_capacity(ROWS * ROW_BYTES);
        for row in 0..ROWS {
            image.append(&mut self.bytes(row));
            image.resize((row + 1) * ROW_BYTES, 0);
        }
        image
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn either_half_tells_the_register_and_the_row() {
        let all = || (0..64).flat_map(|number| (0..ROWS).map(move |row| pattern(number, row)));
        assert_eq!(all().map(|value| value as u32).collect::<HashSet<_>>().len(), 64 * ROWS);
        assert_eq!(all().map(|value| value >> 32).collect::<HashSet<_>>().len(), 64 * ROWS);
    }

    #[test]
    fn every_register_has_every_combination_of_sign_bits() {
        for number in 0..64 {
            let signs = (0..ROWS).map(|row| pattern(number, row) & (1 << 63 | 1 << 31));
            assert_eq!(signs.collect::<HashSet<_>>().len(), 4);
        }
    }
}
