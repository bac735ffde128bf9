//! Numbers and strings as bytes. A number takes seven bits of each byte, lowest first.

use alloc::vec::Vec;
use core::fmt;

/// The bytes are not what a recorder writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Garbled;

impl fmt::Display for Garbled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the recorder's output is garbled")
    }
}

impl core::error::Error for Garbled {}

pub type Result<T> = core::result::Result<T, Garbled>;

pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number > u32::MAX.into() {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    put_u32(out, number as u32);
}

#[inline]
pub fn put_u32(out: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Writes `new` as its distance from `old`, which takes few bytes if they are close.
#[inline]
pub fn put_change(out: &mut Vec<u8>, old: u64, new: u64) {
    let distance = new.wrapping_sub(old).cast_signed();
    put(out, (distance << 1 ^ distance >> 63).cast_unsigned());
}

/// Takes values off the front of a frame.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(Garbled)
    }

    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().map_err(|_| Garbled);
            }
        }
        Err(Garbled)
    }

    /// Reads what [`put_change`] wrote.
    pub fn change(&mut self, old: u64) -> Result<u64> {
        let folded: u64 = self.number()?;
        Ok(old.wrapping_add(folded >> 1 ^ (folded & 1).wrapping_neg()))
    }
}

/// A field of a message.
pub trait Field<'a>: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(from: &mut Cursor<'a>) -> Result<Self>;
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Field<'_> for $number {
            fn write(&self, out: &mut Vec<u8>) {
                put(out, u64::from(*self));
            }

            fn read(from: &mut Cursor) -> Result<Self> {
                from.number()
            }
        }
    )+};
}

numbers!(u8, u32, u64);

impl Field<'_> for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn read(from: &mut Cursor) -> Result<Self> {
        Ok(from.byte()? != 0)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn write(&self, out: &mut Vec<u8>) {
        put(out, self.len() as u64);
        out.extend_from_slice(self);
    }

    fn read(from: &mut Cursor<'a>) -> Result<Self> {
        let size: usize = from.number()?;
        from.0.split_off(..size).ok_or(Garbled)
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(from: &mut Cursor<'a>) -> Result<Self> {
        bool::read(from)?.then(|| T::read(from)).transpose()
    }
}

/// Declares a struct or an enum that is a [`Field`]. A variant is its number, then its fields.
macro_rules! on_the_wire {
    ($(#[$meta:meta])* pub struct $name:ident<'a> { $($(#[$doc:meta])* pub $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name<'a> { $($(#[$doc])* pub $field: $type,)+ }

        impl<'a> Field<'a> for $name<'a> {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)+
            }

            fn read(from: &mut Cursor<'a>) -> Result<Self> {
                Ok(Self { $($field: Field::read(from)?,)+ })
            }
        }
    };
    ($(#[$meta:meta])* pub enum $name:ident $(<$life:lifetime>)? {
        $($(#[$doc:meta])* $number:literal => $variant:ident $({ $($field:ident: $type:ty),+ })?,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "each variant's line explains its fields")]
        pub enum $name $(<$life>)? { $($(#[$doc])* $variant $({ $($field: $type),+ })?,)+ }

        impl<'a> Field<'a> for $name $(<$life>)? {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $({ $($field),+ })? => {
                        out.push($number);
                        $($($field.write(out);)+)?
                    }
                )+}
            }

            fn read(from: &mut Cursor<'a>) -> Result<Self> {
                match from.byte()? {
                    $($number => Ok(Self::$variant $({ $($field: Field::read(from)?),+ })?),)+
                    _ => Err(Garbled),
                }
            }
        }
    };
}

pub(crate) use on_the_wire;
