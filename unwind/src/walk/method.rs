//! The ways in which a stack is found.

use std::fmt;

/// Where the user frames of a stack come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Method {
    /// They were unwound here, from the sample's registers and its copy of the stack.
    StackDump,
    /// The recording has their addresses: the kernel followed frame pointers (`perf record -g`), or
    /// simpleperf unwound the stack as it recorded.
    CallChain,
    /// The CPU's last branch records, in call-stack mode.
    Lbr,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StackDump => "stack dump",
            Self::CallChain => "call chain",
            Self::Lbr => "LBR",
        })
    }
}
