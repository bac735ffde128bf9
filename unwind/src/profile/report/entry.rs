//! What a row stands for, and how it is printed.

use serde::Serialize;

use super::query::By;
use crate::locations::Declaration;
use crate::profile::comparison::lasting_name;
use crate::text::{OneLine, file_name};
use crate::{Frame, FrameKind};

/// It has the parts that its [`By`] calls for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// In the module's file, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// Where the function starts: two static functions may share a name.
    #[serde(skip)]
    start: Option<u64>,
    #[serde(skip)]
    pub declared: Option<Box<Declaration>>,
}

impl Entry {
    pub fn of(frame: &Frame, by: By, declared: Option<&Declaration>) -> Self {
        let module = if frame.kind == FrameKind::State { "" } else { frame.module };
        let mut entry = Self { module: Some(module.into()), ..Self::default() };
        if by != By::Module || frame.kind == FrameKind::State {
            entry.function = Some(frame.name.into());
            entry.inlined = frame.kind == FrameKind::Inlined;
            entry.start = frame.symbol_offset.map(|offset| frame.offset.wrapping_sub(offset));
        }
        if let By::Line | By::Address = by {
            (entry.file, entry.line) = (frame.file.map(String::from), frame.line);
            entry.declared = declared.copied().map(Box::new);
        }
        if by == By::Address {
            (entry.offset, entry.symbol_offset) =
                (Some(format!("{:#x}", frame.offset)), frame.symbol_offset);
        }
        entry
    }

    pub fn of_function(name: &str) -> Self {
        Self { function: Some(name.into()), ..Self::default() }
    }

    pub fn of_thread(comm: &str, pid: Option<u32>, tid: Option<u32>) -> Self {
        Self { comm: Some(comm.into()), pid, tid, ..Self::default() }
    }

    /// The same, without what differs between two builds or two runs. A function keeps its module
    /// only if that is the kernel.
    pub fn lasting(self) -> Self {
        let is_kept = |module: &&str| self.function.is_none() || module.starts_with("[kernel");
        Self {
            module: self.module.as_deref().filter(is_kept).map(|it| file_name(it).into()),
            function: self.function.as_deref().map(lasting_name),
            file: self.file.as_deref().map(|it| file_name(it).into()),
            line: self.line,
            comm: self.comm,
            ..Self::default()
        }
    }

    /// The titles of [`Self::cells`].
    pub fn titles(by: By) -> &'static [&'static str] {
        match by {
            By::Function => &["Module", "Function"],
            By::Line => &["Module", "Line", "Function"],
            By::Module => &["Module"],
            By::Thread => &["Pid", "Tid", "Thread"],
            By::Address => &["Module", "Offset", "Line", "Function"],
        }
    }

    pub fn cells(&self, by: By) -> Vec<String> {
        let text = |name: &str| OneLine(name).to_string();
        let id = |id: Option<u32>| id.map_or("?".into(), |id| id.cast_signed().to_string());
        let module = self.module.as_deref().unwrap_or_default();
        let (file, line) = (text(file_name(module)), self.place().unwrap_or("?".into()));
        match by {
            By::Function => vec![file, self.name()],
            By::Line => vec![file, line, self.name()],
            By::Module => vec![text(module) + &self.name()],
            By::Thread => {
                vec![id(self.pid), id(self.tid), text(self.comm.as_deref().unwrap_or("?"))]
            }
            By::Address => vec![file, self.offset.clone().unwrap_or_default(), line, self.name()],
        }
    }

    /// The function, and its line if it has one.
    pub fn label(&self) -> String {
        self.place().map_or_else(|| self.name(), |line| format!("{} ({line})", self.name()))
    }

    fn name(&self) -> String {
        let offset = self.symbol_offset.map(|offset| format!("+{offset:#x}")).unwrap_or_default();
        let mark = if self.inlined { " (inlined)" } else { "" };
        format!("{}{offset}{mark}", OneLine(self.function.as_deref().unwrap_or_default()))
    }

    fn place(&self) -> Option<String> {
        Some(format!("{}:{}", OneLine(file_name(self.file.as_ref()?)), self.line.unwrap_or(0)))
    }
}
