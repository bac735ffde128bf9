//! What a walk asks about the code at an address.

use crate::process::{Mapping, ModuleId};
use crate::rule::{Step, UnwindAbi};

/// A [`Locator`]'s number for a place in the code.
pub type LocationId = u32;

/// How a task came to be at an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arrival {
    Interrupted,
    Return,
    /// A signal handler will return there.
    Sigreturn,
    /// It did not: the frame is only a mark, such as that of a skidded sample.
    Nowhere,
}

/// A frame: its address in the task, and what is known about that address.
#[derive(Clone, Copy)]
pub struct Link {
    pub address: u64,
    pub location: LocationId,
}

pub trait Locator {
    /// The location of `address`, which lies in `mapping`.
    fn user(
        &mut self,
        mapping: &Mapping,
        address: u64,
        arrival: Arrival,
        abi: &'static UnwindAbi,
    ) -> LocationId;

    fn kernel(&mut self, address: u64, arrival: Arrival) -> LocationId;

    /// The location of an address that lies in no mapping.
    fn unmapped(&mut self, address: u64) -> LocationId;

    /// The location that marks a skidded sample.
    fn skid(&mut self) -> LocationId;

    /// What comes after a frame at the location.
    fn step(&self, id: LocationId) -> &Step;

    /// Whether nothing tells the functions of the two locations apart.
    fn is_same_function(&self, a: LocationId, b: LocationId) -> bool;

    /// Whether something can return to the location, which is at `offset` in its file.
    fn is_return(&mut self, id: LocationId, offset: u64, abi: &'static UnwindAbi) -> bool;

    /// Whether any build of the module's file is one for `abi`.
    fn has_build_for(&mut self, module: ModuleId, abi: &'static UnwindAbi) -> bool;

    /// It changes when every [`LocationId`] is made void.
    fn epoch(&self) -> u64;
}
