//! What the macros expand to: a call site as <lastlap/inline/writer.h> has it, in version 1.

use crate::fields::{Packed, Value};
use std::os::raw::c_int;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

pub const POINT: u16 = 0;
pub const NOTE: u16 = 2;
pub const BEGIN: u16 = 3;
pub const END: u16 = 4;

const VERSION: u16 = 1;
const UNREGISTERED: u32 = 2;

#[repr(C)]
pub struct SiteField {
    pub kind: c_int,
    pub name: *const u8,
    pub c_type: *const u8,
}

#[repr(C)]
pub struct Site {
    word: AtomicPtr<AtomicU32>,
    version: u16,
    kind: u16,
    library_use: AtomicU32,
    name: *const u8,
    format: *const u8,
    fields: *const SiteField,
}

// SAFETY: the pointers lead to constants, and the library changes only the atomic members.
unsafe impl Sync for Site {}

extern "C" {
    pub static lap_unregistered_: AtomicU32;
    fn lap_register_(site: *const Site) -> u32;
    fn lap_write_packed_(site: *const Site, word: u32, fields: *const u8, size: usize) -> c_int;
    fn lap_emit_(site: *const Site, values: *mut Value, frame: usize);
}

#[inline(always)]
fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack));
    }
    pointer
}

impl Site {
    /// The name ends in a NUL, and the fields with one of kind 0.
    pub const fn new(
        unregistered: *const AtomicU32,
        kind: u16,
        name: &'static str,
        fields: &'static [SiteField],
    ) -> Site {
        Site {
            word: AtomicPtr::new(unregistered as *mut AtomicU32),
            version: VERSION,
            kind,
            library_use: AtomicU32::new(0),
            name: name.as_ptr(),
            format: &0,
            fields: fields.as_ptr(),
        }
    }

    /// 0 while the event is off.
    #[inline(always)]
    pub fn word(&'static self) -> u32 {
        // SAFETY: the word is the library's, and is never unmapped.
        match unsafe { &*self.word.load(Relaxed) }.load(Relaxed) {
            // SAFETY: the site is whole, and lasts.
            UNREGISTERED => unsafe { lap_register_(self) },
            word => word,
        }
    }

    /// The quick way. False if the event needs `emit()`.
    ///
    /// # Safety
    /// `fields` holds those that the site describes.
    #[inline(always)]
    pub unsafe fn write(&self, word: u32, fields: &Packed) -> bool {
        fields.bytes().map_or(false, |bytes| {
            self.kind != NOTE && lap_write_packed_(self, word, bytes.as_ptr(), bytes.len()) != 0
        })
    }

    /// # Safety
    /// `values` are those that the site describes, and their memory is still borrowed.
    #[inline(always)]
    pub unsafe fn emit(&self, values: &mut [Value]) {
        lap_emit_(self, values.as_mut_ptr(), stack_pointer());
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! site {
    ($kind:ident, $name:literal $(, $field:ident : $type:ty)*) => {{
        const FIELDS: &[$crate::site::SiteField] = &[
            $($crate::site::SiteField {
                kind: <$type as $crate::Field>::TYPE,
                name: concat!(stringify!($field), "\0").as_ptr(),
                c_type: &0,
            },)*
            $crate::site::SiteField { kind: 0, name: &0, c_type: &0 },
        ];
        const _: () = assert!(
            FIELDS.len() <= 17 + ($crate::site::$kind == $crate::site::BEGIN) as usize,
            "an event has at most 16 fields"
        );
        // SAFETY: only the variable's address is taken.
        #[allow(unused_unsafe)]
        static SITE: $crate::site::Site = $crate::site::Site::new(
            unsafe { ::std::ptr::addr_of!($crate::site::lap_unregistered_) },
            $crate::site::$kind,
            concat!($name, "\0"),
            FIELDS,
        );
        &SITE
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! event {
    ($kind:ident, $name:literal $(, $field:ident : $type:ty = $value:expr)* $(,)?) => {
        $crate::record!($crate::site!($kind, $name $(, $field: $type)*) $(, $field: $type = $value)*)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! record {
    ($site:expr $(, $field:ident : $type:ty = $value:expr)*) => {{
        let site: &'static $crate::site::Site = $site;
        let word = site.word();
        if word != 0 {
            // All are evaluated before any is named, and their temporaries outlive the match.
            match ($(::std::convert::identity::<$type>($value),)*) {
                ($($field,)*) => {
                    #[allow(unused_mut)]
                    let mut packed = $crate::Packed::default();
                    $(packed.add(&$field);)*
                    // SAFETY: the site was made from these very types.
                    unsafe {
                        if !site.write(word, &packed) {
                            site.emit(&mut [$($crate::Field::value(&$field)),*]);
                        }
                    }
                }
            }
        }
    }};
}
