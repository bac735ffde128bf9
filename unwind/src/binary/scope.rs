//! What a function's declaration says: its line, and its full name if it has no mangled one.
//!
//! gcc gives only a bare name to what no other file can see: the methods of classes in an unnamed
//! namespace or in a function, and lambdas. The entries that enclose its declaration have the rest.

use gimli::{AttributeValue, DebuggingInformationEntry, Reader, UnitOffset, UnitRef};

/// No sound chain of references and enclosing functions is longer.
const MAX_STEPS: u32 = 32;

pub fn is_cpp(language: gimli::DwLang) -> bool {
    language.static_string().is_some_and(|name| name.contains("C_plus_plus"))
}

/// The name, with its scopes, of the function that the entry at `offset` stands for.
pub fn full_name<R: Reader<Offset = usize>>(
    unit: UnitRef<R>,
    offset: UnitOffset,
) -> Option<String> {
    name_within(unit, offset, MAX_STEPS)
}

fn name_within<R: Reader<Offset = usize>>(
    unit: UnitRef<R>,
    offset: UnitOffset,
    steps: u32,
) -> Option<String> {
    let (entry, steps) = (unit.entry(offset).ok()?, steps.checked_sub(1)?);
    if let Some(origin) = origin_of(&entry) {
        return follow(unit, origin, |unit, offset| name_within(unit, offset, steps));
    }

    let number = |name| entry.attr_value(name).and_then(|value| value.udata_value()).unwrap_or(0);
    let own = match (entry.attr_value(gimli::DW_AT_name), entry.tag()) {
        (_, gimli::DW_TAG_lexical_block) => return name_within(unit, parent(unit, offset)?, steps),
        (Some(name), _) => unit.attr_string(name).ok()?.to_string_lossy().ok()?.into_owned(),
        // As the demangler has it.
        (None, gimli::DW_TAG_namespace) => "(anonymous namespace)".into(),
        // Most are lambdas. Their line and column tell them apart.
        (None, _) => format!(
            "{{unnamed:{}:{}}}",
            number(gimli::DW_AT_decl_line),
            number(gimli::DW_AT_decl_column)
        ),
    };
    Some(match parent(unit, offset).and_then(|scope| name_within(unit, scope, steps)) {
        Some(scope) => format!("{scope}::{own}"),
        None => own,
    })
}

/// The line on which the function that the entry at `offset` stands for is defined.
pub fn start_line<R: Reader<Offset = usize>>(unit: UnitRef<R>, offset: UnitOffset) -> Option<u32> {
    line_within(unit, offset, MAX_STEPS)
}

fn line_within<R: Reader<Offset = usize>>(
    unit: UnitRef<R>,
    offset: UnitOffset,
    steps: u32,
) -> Option<u32> {
    let (entry, steps) = (unit.entry(offset).ok()?, steps.checked_sub(1)?);
    match entry.attr_value(gimli::DW_AT_decl_line) {
        Some(line) => line.udata_value()?.try_into().ok(),
        None => follow(unit, origin_of(&entry)?, |unit, offset| line_within(unit, offset, steps)),
    }
}

/// The entry that has what this one leaves out.
fn origin_of<R: Reader>(entry: &DebuggingInformationEntry<R>) -> Option<AttributeValue<R>> {
    let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
    origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))
}

/// Lets `read` see the entry that `reference` names. With link-time optimisation and `dwz`, it may
/// be in another unit.
fn follow<R: Reader<Offset = usize>, T>(
    unit: UnitRef<R>,
    reference: AttributeValue<R>,
    read: impl FnOnce(UnitRef<R>, UnitOffset) -> Option<T>,
) -> Option<T> {
    let (dwarf, offset) = match reference {
        AttributeValue::UnitRef(offset) => return read(unit, offset),
        AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
        AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
        _ => return None,
    };
    let mut headers = dwarf.units();
    loop {
        let header = headers.next().ok()??;
        if let Some(offset) = offset.to_unit_offset(&header) {
            return read(dwarf.unit(header).ok()?.unit_ref(dwarf), offset);
        }
    }
}

/// The entry that encloses the one at `offset`, unless that is the unit's own.
fn parent<R: Reader<Offset = usize>>(unit: UnitRef<R>, offset: UnitOffset) -> Option<UnitOffset> {
    let mut enclosing = None;
    loop {
        let mut tree = unit.entries_tree(enclosing).ok()?;
        let (mut children, mut last) = (tree.root().ok()?.children(), None);
        while let Some(child) = children.next().ok()?
            && child.entry().offset() <= offset
        {
            last = Some(child.entry().offset());
        }
        if last? == offset {
            return enclosing;
        }
        enclosing = last;
    }
}
