//! A ring whose page can end anywhere.

use std::cell::Cell;

use perf_regs_core::dump::Ring;

const UNTOUCHED: u64 = 0x5555_5555_5555_5555;

/// Two pages, of which the first has only so much room left.
pub struct Pages {
    words: Vec<Cell<u64>>,
    position: usize,
    end: usize,
}

impl Ring for Pages {
    fn page(&self) -> &[Cell<u64>] {
        &self.words[self.position..self.end]
    }

    fn leave(&mut self, words: usize) {
        assert!(words <= self.page().len());
        self.position = self.end - words;
        self.end += if words == 0 { self.words.len() - self.end } else { 0 };
    }
}

/// Wherever the first page ends, `write` must put just these words.
pub fn check_every_split(expected: &[u64], write: impl Fn(&mut Pages)) {
    for room in 1..expected.len() + 10 {
        let mut ring = Pages {
            words: vec![Cell::new(UNTOUCHED); room + expected.len() + 80],
            position: 0,
            end: room,
        };
        write(&mut ring);
        let words: Vec<_> = ring.words.iter().map(Cell::get).collect();
        assert_eq!(&words[..ring.position], expected, "with room for {room}");
        assert!(
            words[ring.position..].iter().all(|&word| word == UNTOUCHED),
            "with room for {room}"
        );
        assert!(!ring.page().is_empty(), "a full page was not turned");
    }
}
