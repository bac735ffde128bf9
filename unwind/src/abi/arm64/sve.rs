//! Which predicate governs an SVE instruction, and how wide its lanes are.
//!
//! The patterns follow the encoding index of the Arm Architecture Reference Manual, up to SVE2.

/// What an instruction does with vector lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneUse {
    NotSve,
    /// No predicate chooses its lanes, or it works only on predicates or on general registers.
    Ungoverned,
    Governed {
        predicate: u32,
        lane_bytes: u32,
    },
    /// It is an SVE instruction that no pattern has.
    Unknown,
}

/// Where an instruction has the size of its lanes, which is a power of two of bytes.
#[derive(Clone, Copy)]
enum Size {
    Ungoverned,
    Unknown,
    Is(u32),
    /// In the two bits from this one up.
    At(u32),
    /// In bits 22 and 23, where 0 is a later extension's.
    Float,
    /// In the highest set bit of a shift's amount.
    Shift,
    /// In a load's type, which is in two pairs of bits.
    Load(u32, u32),
    /// In bits 21 and 22, where a store's lanes are at least as wide as what it stores.
    Store,
}

/// The size for each type of load: zero-extending ones count up, and sign-extending ones down.
const LOAD_SIZES: [u32; 16] = [0, 1, 2, 3, 3, 1, 2, 3, 3, 2, 2, 3, 3, 2, 1, 3];

/// From bit 31 down. `g` marks the predicate's number, and any other letter or a dot is not looked
/// at. The first that matches counts.
const PATTERNS: &[(&str, Size)] = &[
    // Integers: shifts by a constant, then the rest.
    ("00000100 ..00.... 100ggg", Size::Shift),
    ("00000100 ..0..... ...ggg", Size::At(22)),
    ("00000100 ..1", Size::Ungoverned),
    // Constants, permutations and selection.
    ("00000101 ..00", Size::Ungoverned),
    ("00000101 ..01gggg", Size::At(22)),
    ("00000101 ..1..... 0", Size::Ungoverned),
    ("00000101 00101110 100", Size::Unknown),
    ("00000101 ..1..... 10.ggg", Size::At(22)),
    ("00000101 ..1..... 11gggg", Size::At(22)),
    // Comparisons, and the rest of what makes predicates.
    ("00100100 ........ ...ggg", Size::At(22)),
    ("00100101 ..0..... .0.ggg", Size::At(22)),
    ("00100101", Size::Ungoverned),
    // SVE2's integers.
    ("01000100 ..0..... 10.ggg", Size::At(22)),
    ("01000101 ..1..... 1.0ggg", Size::At(22)),
    ("0100010", Size::Ungoverned),
    // Complex, pairwise and indexed floating point.
    ("01100100 ..0..... 0..ggg", Size::Float),
    ("01100100 ..00000. 100ggg", Size::Float),
    ("01100100 ..010... 100ggg", Size::Float),
    ("01100100 ..1", Size::Ungoverned),
    // Conversions. Their lanes have the wider of the two types.
    ("01100101 100010.. 101ggg", Size::Is(2)),
    ("01100101 110010.. 101ggg", Size::Is(3)),
    ("01100101 0101.01. 101ggg", Size::Is(1)),
    ("01100101 0101.10. 101ggg", Size::Is(2)),
    ("01100101 0101.11. 101ggg", Size::Is(3)),
    ("01100101 1001.10. 101ggg", Size::Is(2)),
    ("01100101 1101.... 101ggg", Size::Is(3)),
    // The rest of floating point.
    ("01100101 ..01.... 101", Size::Unknown),
    ("01100101 ..010... 100", Size::Ungoverned),
    ("01100101 ..0..... 000", Size::Ungoverned),
    ("01100101 ..001... 001", Size::Ungoverned),
    ("01100101 ........ ...ggg", Size::Float),
    // Loads of a whole register, of one element to all lanes, and gathers of 32 bits.
    ("10000101 10...... 0.0", Size::Ungoverned),
    ("1000010. .1...... 1..ggg", Size::Load(23, 13)),
    ("10000101 1....... 0", Size::Unknown),
    ("10000100 0.1..... 0", Size::Unknown),
    ("1000010. .00..... 11", Size::Unknown),
    ("1000010. ........ ...ggg", Size::Is(2)),
    // Contiguous loads, and those of structures.
    ("1010010. ........ 01.ggg", Size::Load(23, 21)),
    ("1010010. ........ 101ggg", Size::Load(23, 21)),
    ("1010010. ........ 110ggg", Size::At(23)),
    ("1010010. ...0.... 111ggg", Size::At(23)),
    // Gathers of 64 bits, after the prefetches and the quadwords among them.
    ("11000100 0.1..... 0", Size::Unknown),
    ("11000100 011..... 1", Size::Unknown),
    ("1100010. .00..... 1.1", Size::Unknown),
    ("1100010. ........ ...ggg", Size::Is(3)),
    // Stores: of a whole register, contiguous, of structures, and scatters.
    ("11100101 10...... 0.0", Size::Ungoverned),
    ("1110010. ........ 010ggg", Size::Store),
    ("1110010. ...0.... 111ggg", Size::Store),
    ("1110010. ........ .11ggg", Size::At(23)),
    ("1110010. .1...... 1.0ggg", Size::Is(2)),
    ("1110010. .11..... 101ggg", Size::Is(2)),
    ("1110010. .10..... 001ggg", Size::Is(2)),
    ("1110010. .00..... 001ggg", Size::Is(3)),
    ("1110010. ........ 1..ggg", Size::Is(3)),
];

/// The predicate's number, if `word` matches.
fn matches(pattern: &str, word: u32) -> Option<u32> {
    let marks = pattern.bytes().filter(|&mark| mark != b' ');
    marks.zip((0..32).rev()).try_fold(0, |predicate, (mark, bit)| match (mark, word >> bit & 1) {
        (b'0', 1) | (b'1', 0) => None,
        (b'g', bit) => Some(predicate << 1 | bit),
        _ => Some(predicate),
    })
}

pub fn decode(word: u32) -> LaneUse {
    if matches("...0010", word).is_none() {
        return LaneUse::NotSve;
    }
    let pair = |lowest: u32| word >> lowest & 3;
    let found = PATTERNS.iter().find_map(|&(pattern, size)| Some((matches(pattern, word)?, size)));
    let Some((predicate, size)) = found else { return LaneUse::Unknown };
    let power = match size {
        Size::Ungoverned => return LaneUse::Ungoverned,
        Size::Unknown => None,
        Size::Is(power) => Some(power),
        Size::At(lowest) => Some(pair(lowest)),
        Size::Float => Some(pair(22)).filter(|&power| power != 0),
        Size::Shift => (pair(22) << 2 | pair(8)).checked_ilog2(),
        Size::Load(high, low) => Some(LOAD_SIZES[(pair(high) << 2 | pair(low)) as usize]),
        Size::Store => Some(pair(21)).filter(|&power| power >= pair(23)),
    };
    power.map_or(LaneUse::Unknown, |power| LaneUse::Governed { predicate, lane_bytes: 1 << power })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::process::Command;

    use super::*;

    /// What a line of objdump's says.
    fn judged(name: &str, operands: &str) -> LaneUse {
        let operands: Vec<_> = operands.split([',', ' ', '{', '}', '[', ']', '-']).collect();
        let predicate =
            operands.iter().find_map(|it| it.split('/').next()?.strip_prefix('p')?.parse().ok());
        let sizes =
            operands.iter().filter_map(|it| Some(1 << "bhsdq".find(it.split_once('.')?.1)?));
        let lane_bytes = if name.contains("cvt") { sizes.max() } else { { sizes }.next() };
        let has_vectors = operands.iter().any(|it| it.starts_with('z') && it.contains('.'));
        match predicate.zip(lane_bytes).filter(|_| has_vectors) {
            Some((predicate, lane_bytes)) => LaneUse::Governed { predicate, lane_bytes },
            None => LaneUse::Ungoverned,
        }
    }

    /// Each value of the bits that choose an instruction, with random operands.
    #[test]
    #[ignore = "needs the cross binutils: make test runs it"]
    fn binutils_agrees_on_every_instruction_that_is_decoded() {
        let word = |index: u32| {
            let operands = index.wrapping_mul(0x9e37_79b9) >> 19;
            (index >> 12 & 7) << 29 | 0b0010 << 25 | (index & 0xfff) << 13 | operands
        };
        let words: Vec<_> = (0..8 << 15).map(word).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
            .unwrap();
        let mut objdump = Command::new("aarch64-linux-gnu-objdump");
        let output =
            objdump.args(["-D", "-b", "binary", "-m", "aarch64"]).arg(file.path()).output();
        let listing = String::from_utf8(output.unwrap().stdout).unwrap();

        let (mut valid, mut unknown, mut wrong) = (0, 0, BTreeMap::new());
        for line in listing.lines().filter(|line| !line.contains(".inst")) {
            let [_, word, name, operands, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
                continue;
            };
            match decode(u32::from_str_radix(word.trim(), 16).unwrap()) {
                LaneUse::Unknown => unknown += 1,
                decoded if decoded == judged(name, operands) => {}
                decoded => _ = wrong.insert(name, format!("{line} is {decoded:?}")),
            }
            valid += 1;
        }
        println!("{unknown} of {valid} are unknown");
        assert!(wrong.is_empty(), "{wrong:#?}");
        assert!(valid > 100_000 && unknown < valid / 10, "{unknown} of {valid} are unknown");
        // fadd v0.4s, v1.4s, v2.4s
        assert_eq!(decode(0x4e22_d420), LaneUse::NotSve);
    }
}
