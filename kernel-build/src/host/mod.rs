//! This machine: its cache, files, processes and tools.

pub mod cache;
pub mod files;
pub(crate) mod need;
pub mod process;
pub mod rust;

/// The candidate that is spelt most like `word`.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.trim().to_lowercase();
    let distance = |candidate: &&str| {
        let candidate = candidate.to_lowercase();
        let shared = word.chars().zip(candidate.chars()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(&word, &candidate), std::cmp::Reverse(shared))
    };
    candidates.into_iter().min_by_key(distance)
}
