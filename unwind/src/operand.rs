//! The values that a report can count: arguments, results and registers.

use std::fmt;
use std::str::FromStr;

use perf_regs_perf_data::{Bytes, Event, Recording};
use perf_regs_uapi::sample::Sample;
use perf_regs_uapi::{Arch, UserAbi};

use crate::Error;
use crate::locations::NameId;

/// Which value of a sample to take. It is parsed from `arg1` and so on, `ret`, or a register's
/// name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// A function's integer or pointer argument, counted from 1.
    Argument(u8),
    /// What a function returns.
    Result,
    /// The user register that has this name.
    Register(String),
}

/// An operand's value in one sample.
#[derive(Clone, Copy)]
pub struct Value {
    pub number: i64,
    /// The function or the global that it points into, and the offset in that.
    pub symbol: Option<(NameId, u64)>,
}

impl FromStr for Operand {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_lowercase();
        let is_register = Arch::ALL.iter().any(|arch| arch.register_named(&name).is_some());
        match name.strip_prefix("arg").map(str::parse) {
            Some(Ok(number @ 1..)) => Ok(Self::Argument(number)),
            _ if name == "ret" => Ok(Self::Result),
            _ if is_register => Ok(Self::Register(name)),
            _ => Err(Error::BadFilter {
                text: text.into(),
                expected: "an argument such as arg1, ret, or a register's name",
            }),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(number) => write!(f, "arg{number}"),
            Self::Result => f.write_str("ret"),
            Self::Register(name) => f.write_str(name),
        }
    }
}

impl Operand {
    /// Whether the samples of `event` have it. Only its name tells a probe of returns from one of
    /// calls.
    pub(crate) fn is_in(&self, event: &Event) -> bool {
        let is_return = event.name.ends_with("return") || event.name.contains("retprobe");
        event.has_user_registers()
            && match self {
                Self::Argument(_) => event.is_probe() && !is_return,
                Self::Result => event.is_probe() && is_return,
                Self::Register(_) => true,
            }
    }

    /// How to make a recording that has it.
    pub(crate) fn advice(&self) -> &'static str {
        match self {
            Self::Argument(_) => "`perf-regs record --at FUNCTION`",
            Self::Result => "`perf-regs record --at FUNCTION%return`",
            Self::Register(_) => "`perf-regs record`, or `perf record --user-regs`",
        }
    }

    pub(crate) fn read(
        &self,
        sample: &Sample,
        abi: &UserAbi,
        recording: &Recording,
    ) -> Option<i64> {
        let (registers, size) = (sample.regs_user?, abi.register_size());
        let word = match *self {
            Self::Result => registers.get(abi.result)?,
            Self::Register(ref name) => {
                registers.get(abi.registers.register_named(name)?.number)?
            }
            Self::Argument(number) => {
                let index = usize::from(number).checked_sub(1)?;
                match index.checked_sub(abi.arguments.len()) {
                    None => registers.get(abi.arguments[index])?,
                    Some(slot) => {
                        let offset = u64::from(abi.stack_arguments) + slot as u64 * u64::from(size);
                        let stack = Bytes::new(sample.stack_user?.bytes, recording.endian);
                        let mut bytes = stack.at(offset)?;
                        if size == 4 { bytes.u32()?.into() } else { bytes.u64()? }
                    }
                }
            }
        };
        (Some(word) != recording.metadata.dropped_word).then(|| signed(word, size))
    }
}

/// A 32-bit word is negative only if it is a little under 0: most others with that bit are
/// addresses.
fn signed(word: u64, size: u8) -> i64 {
    match word as i32 {
        _ if size == 8 => word.cast_signed(),
        small @ -0x1_0000..0 => small.into(),
        other => other.cast_unsigned().into(),
    }
}
