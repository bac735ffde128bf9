//! Numbers and lists, as users and the kernel write them.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::sys;

/// A decimal number, or a hexadecimal one after `0x`.
pub fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let text = text.trim_ascii();
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    digits(hex.unwrap_or(text).as_bytes(), if hex.is_some() { 16 } else { 10 })?.try_into().ok()
}

/// A number that is nothing but digits of `base`.
pub fn digits(text: &[u8], base: u32) -> Option<u64> {
    let next = |number: u64, &digit: &u8| {
        number.checked_mul(base.into())?.checked_add(char::from(digit).to_digit(base)?.into())
    };
    text.iter().try_fold(0, next).filter(|_| !text.is_empty())
}

/// A list such as `0,2-3`.
pub fn ranges(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(number(first)?..=number(last)?)
    };
    text.split(',').map(range).collect()
}

/// A small file of the kernel's, without the white space around it.
pub fn read(path: &str) -> sys::Result<String> {
    let bytes = sys::read_file(path.as_bytes())?;
    Ok(str::from_utf8(bytes.trim_ascii()).unwrap_or_default().into())
}

/// The number in such a file.
pub fn read_number<T: TryFrom<u64>>(path: &str) -> Option<T> {
    number(&read(path).ok()?)
}

/// The entries of a folder that are numbers, such as the processes in `/proc`.
pub fn numbered(folder: &str) -> Vec<u32> {
    let mut numbers = Vec::new();
    sys::list(folder, &mut |name| numbers.extend(number::<u32>(name))).ok();
    numbers
}

/// Whether `name` fits a `pattern` with `*` and `?`.
pub fn fits(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', b'*', ..], _) => fits(&pattern[1..], name),
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])),
        ([wanted, pattern @ ..], [byte, name @ ..]) => {
            (*wanted == b'?' || wanted.eq_ignore_ascii_case(byte)) && fits(pattern, name)
        }
        _ => pattern.is_empty() && name.is_empty(),
    }
}
