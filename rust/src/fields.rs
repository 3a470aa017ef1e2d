//! The types that a field may have. Their numbers are those of <lastlap/inline/fields.h>.

use std::mem::{size_of_val, MaybeUninit};
use std::{ptr, slice};

const MAX_LENGTH: u64 = (1 << 48) - 1;
const MAX_STRING: usize = 4096;

const FRESH: u32 = 0x1;
const KEEP_HEAD: u32 = 0x2;
const CHECK: u32 = 0x4;
const ETHERNET: u32 = 0x8;

/// `struct lap_value_`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Value {
    bits: u64,
    length: u64,
    flags: u32,
    size: u32,
}

impl Value {
    #[inline]
    fn number(bits: u64) -> Value {
        Value {
            bits,
            ..Value::default()
        }
    }

    #[inline]
    fn memory<T: ?Sized>(start: *const T, length: usize) -> Value {
        Value {
            length: MAX_LENGTH.min(length as u64),
            ..Value::number(start.cast::<u8>() as u64)
        }
    }
}

const PACKED_SIZE: usize = 512;

/// An event's fields as a record holds them, if they are plain and short enough to be put so here.
pub struct Packed {
    buffer: MaybeUninit<[u8; PACKED_SIZE]>,
    size: Option<usize>,
}

impl Default for Packed {
    #[inline(always)]
    fn default() -> Packed {
        Packed {
            buffer: MaybeUninit::uninit(),
            size: Some(0),
        }
    }
}

impl Packed {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.size = self.size.filter(|size| bytes.len() <= PACKED_SIZE - size);
        if let Some(size) = &mut self.size {
            let buffer = self.buffer.as_mut_ptr().cast::<u8>();
            // SAFETY: they fit.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), buffer.add(*size), bytes.len()) };
            *size += bytes.len();
        }
    }

    /// As `lap_store_()` does.
    #[inline(always)]
    pub fn add<T: Field>(&mut self, field: &T) {
        let value = field.value();
        // SAFETY: it is called only for a string or a slice, which `field` borrows.
        let memory = || unsafe { slice::from_raw_parts(value.bits as _, value.length as _) };
        match T::TYPE {
            1 | 5 | 10 => self.put(&value.bits.to_le_bytes()[..1]),
            2 | 6 => self.put(&value.bits.to_le_bytes()[..2]),
            3 | 7 => self.put(&value.bits.to_le_bytes()[..4]),
            4 | 8 | 9 | 11 => self.put(&value.bits.to_le_bytes()),
            12 if !memory().contains(&0) => {
                self.put(&(value.length as u16).to_le_bytes());
                self.put(memory());
            }
            13 => {
                self.put(&(value.length << 16 | value.length).to_le_bytes());
                self.put(memory());
            }
            14 if value.flags & (KEEP_HEAD | CHECK) == 0 => {
                self.put(&value.bits.to_le_bytes());
                self.put(&(value.length << 16 | u64::from(value.flags)).to_le_bytes());
            }
            _ => self.size = None,
        }
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: put() has written that many.
        self.size
            .map(|size| unsafe { slice::from_raw_parts(self.buffer.as_ptr().cast(), size) })
    }
}

/// A type that an event can record: integers, floats, `bool`, raw pointers, `&str` and `&[u8]`,
/// which are copied, and [`Ref`] and [`Backtrace`]. Other crates cannot implement it.
pub trait Field {
    #[doc(hidden)]
    const TYPE: i32;
    #[doc(hidden)]
    fn value(&self) -> Value;
    #[doc(hidden)]
    fn sealed(_: private::Seal);
}

mod private {
    pub struct Seal;
}

macro_rules! field {
    ($number:literal, [$($generic:tt)*] $type:ty, |$it:ident| $value:expr) => {
        impl<$($generic)*> Field for $type {
            const TYPE: i32 = $number;
            #[inline]
            fn value(&self) -> Value {
                let $it = *self;
                $value
            }
            fn sealed(_: private::Seal) {}
        }
    };
}

field!(1, [] u8, |it| Value::number(it.into()));
field!(2, [] u16, |it| Value::number(it.into()));
field!(3, [] u32, |it| Value::number(it.into()));
field!(4, [] u64, |it| Value::number(it));
field!(4, [] usize, |it| Value::number(it as u64));
field!(5, [] i8, |it| Value::number(it as u64));
field!(6, [] i16, |it| Value::number(it as u64));
field!(7, [] i32, |it| Value::number(it as u64));
field!(8, [] i64, |it| Value::number(it as u64));
field!(8, [] isize, |it| Value::number(it as u64));
field!(9, [] f32, |it| Value::number(f64::from(it).to_bits()));
field!(9, [] f64, |it| Value::number(it.to_bits()));
field!(10, [] bool, |it| Value::number(it.into()));
field!(11, [T: ?Sized] *const T, |it| Value::memory(it, 0));
field!(11, [T: ?Sized] *mut T, |it| Value::memory(it, 0));
field!(12, [] & str, |it| Value::memory(
    it,
    it.len().min(MAX_STRING + 1)
));
field!(13, [] & [u8], |it| Value::memory(it, it.len()));
field!(14, [] Ref<'_>, |it| Value { flags: it.flags, ..Value::memory(it.start, it.length) });
field!(16, [] Backtrace, |_it| Value::default());

/// The caller's stack.
#[derive(Clone, Copy)]
pub struct Backtrace;

/// A reference: the event stores the address, and the dump holds the memory that is there by then.
/// The memory may be freed at any time after the event.
#[derive(Clone, Copy)]
pub struct Ref<'a> {
    start: *const u8,
    length: usize,
    flags: u32,
    borrow: std::marker::PhantomData<&'a ()>,
}

impl<'a> Ref<'a> {
    /// Refers to a buffer: a slice, an array, a `Vec`, a `String` or the like.
    #[inline]
    pub fn new<T: AsRef<[u8]> + ?Sized>(buffer: &'a T) -> Self {
        Self::to(buffer.as_ref())
    }

    /// Refers to the bytes of any value itself.
    #[inline]
    pub fn to<T: ?Sized>(value: &'a T) -> Self {
        Ref {
            start: (value as *const T).cast(),
            length: size_of_val(value),
            flags: 0,
            borrow: std::marker::PhantomData,
        }
    }

    #[inline]
    fn with(mut self, flag: u32) -> Self {
        self.flags |= flag;
        self
    }

    /// `LAP_FRESH`: the buffer starts a new life, and earlier references to it are stale.
    #[inline]
    pub fn fresh(self) -> Self {
        self.with(FRESH)
    }

    /// `LAP_KEEP_HEAD`: copies the first 64 bytes now.
    #[inline]
    pub fn keep_head(self) -> Self {
        self.with(KEEP_HEAD)
    }

    /// `LAP_CHECK`: takes a checksum of all the bytes now.
    #[inline]
    pub fn check(self) -> Self {
        self.with(CHECK)
    }

    /// `LAP_ETHERNET`: an Ethernet frame, for `lastlap export --to pcapng`.
    #[inline]
    pub fn ethernet(self) -> Self {
        self.with(ETHERNET)
    }
}
