//! Instruction words and their fields, written as the architecture manuals write them.

/// An instruction of up to 32 bits.
#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    /// Bits `high` down to `low`, both included.
    pub fn bits(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    /// The same bits, as a two's complement number.
    pub fn signed_bits(self, high: u32, low: u32) -> i64 {
        ((self.0 << (31 - high)).cast_signed() >> (31 - high + low)).into()
    }

    pub fn bit(self, index: u32) -> bool {
        self.bits(index, index) == 1
    }

    /// Puts an immediate together. Each field is its highest and lowest bit here, and the place of
    /// that lowest bit in the result.
    pub fn gather(self, fields: &[(u32, u32, u32)]) -> i64 {
        fields.iter().map(|&(high, low, at)| i64::from(self.bits(high, low)) << at).sum()
    }

    pub fn is(self, encoding: Encoding) -> bool {
        self.0 & encoding.mask == encoding.value
    }
}

/// The bits that identify an instruction.
#[derive(Clone, Copy)]
pub struct Encoding {
    mask: u32,
    value: u32,
}

impl Encoding {
    /// Reads a diagram of 16 or 32 bits, highest first. `0` and `1` must match, a letter or a dot
    /// is a bit of some field, and spaces separate the fields. In a constant, a diagram of another
    /// length does not compile.
    pub const fn new(diagram: &str) -> Self {
        let (mut mask, mut value, mut count) = (0, 0, 0);
        let mut rest = diagram.as_bytes();
        while let [symbol, tail @ ..] = rest {
            if *symbol != b' ' {
                mask = mask << 1 | matches!(symbol, b'0' | b'1') as u32;
                value = value << 1 | (*symbol == b'1') as u32;
                count += 1;
            }
            rest = tail;
        }
        assert!(count == 16 || count == 32, "a diagram has 16 or 32 bits");
        Self { mask, value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_include_both_of_their_ends() {
        let word = Word(0x8000_0f10);
        assert_eq!([word.bits(31, 0), word.bits(11, 4), word.bits(31, 31)], [word.0, 0xf1, 1]);
        assert_eq!([word.signed_bits(11, 4), word.signed_bits(12, 4)], [-15, 0xf1]);
    }

    #[test]
    fn only_the_digits_of_a_diagram_must_match() {
        let push = Encoding::new("1011 010 M rrrrrrrr");
        assert_eq!([0xb400, 0xb5ff, 0xb600].map(|half| Word(half).is(push)), [true, true, false]);
    }
}
