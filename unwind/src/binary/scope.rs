//! The full name of an inlined C++ function that has no mangled one.
//!
//! gcc gives only a bare name to what no other file can see: the methods of classes in an unnamed
//! namespace or in a function, and lambdas. The entries that enclose its declaration have the rest.

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Reader, UnitOffset, UnitRef};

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
    let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
    match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
        Some(AttributeValue::UnitRef(offset)) => return name_within(unit, offset, steps),
        Some(AttributeValue::DebugInfoRef(offset)) => {
            return name_in_file(unit.dwarf, offset, steps);
        }
        Some(AttributeValue::DebugInfoRefSup(offset)) => {
            return name_in_file(unit.dwarf.sup()?, offset, steps);
        }
        _ => {}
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

/// Link-time optimisation and `dwz` refer to entries of other units.
fn name_in_file<R: Reader<Offset = usize>>(
    dwarf: &Dwarf<R>,
    offset: DebugInfoOffset,
    steps: u32,
) -> Option<String> {
    let mut headers = dwarf.units();
    loop {
        let header = headers.next().ok()??;
        if let Some(offset) = offset.to_unit_offset(&header) {
            return name_within(dwarf.unit(header).ok()?.unit_ref(dwarf), offset, steps);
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
