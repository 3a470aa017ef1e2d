//! Tracepoints for the lastlap flight recorder, over its C library.
//!
//! ```no_run
//! use lastlap::Ref;
//!
//! lastlap::start().expect("recording did not start");
//! lastlap::install_panic_hook();
//!
//! let frame = [0u8; 64];
//! let _span = lastlap::span!("request", id: u64 = 7);
//! lastlap::trace!("net.rx", port: u16 = 1, frame: Ref = Ref::new(&frame));
//! ```
#![warn(missing_docs)]

mod fields;
#[doc(hidden)]
pub mod site;

#[doc(hidden)]
pub use fields::Packed;
pub use fields::{Backtrace, Field, Ref};

use std::cell::Cell;
use std::ffi::{c_void, CString};
use std::os::raw::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, panic, ptr};

extern "C" {
    fn lap_start(config: *const c_void) -> c_int;
    fn lap_snapshot(reason: *const c_char) -> c_int;
    fn lap_panic_(message: *const c_char) -> c_int;
    fn lap_secret(start: *const c_void, size: usize) -> c_int;
    fn lap_annotate(key: *const c_char, value: *const c_char) -> c_int;
    fn lap_heartbeat();
    fn lap_idle();
}

fn result(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(-status)),
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Starts recording, with the settings of the `LASTLAP_*` environment variables.
pub fn start() -> io::Result<()> {
    // SAFETY: the configuration may be null.
    result(unsafe { lap_start(ptr::null()) })
}

/// Dumps now and goes on.
pub fn snapshot(reason: &str) -> io::Result<()> {
    // SAFETY: the string ends in a NUL and outlives the call.
    result(unsafe { lap_snapshot(c_string(reason).as_ptr()) })
}

/// Puts a key and its latest value, such as "version" and "1.4", in every dump.
pub fn annotate(key: &str, value: &str) -> io::Result<()> {
    let (key, value) = (c_string(key), c_string(value));
    // SAFETY: the strings end in a NUL and outlive the call.
    result(unsafe { lap_annotate(key.as_ptr(), value.as_ptr()) })
}

/// Keeps the memory that holds these bytes out of every dump, from now on.
pub fn secret(bytes: &[u8]) -> io::Result<()> {
    // SAFETY: only the address and the size are kept.
    result(unsafe { lap_secret(bytes.as_ptr().cast(), bytes.len()) })
}

/// Says that this thread is alive, for `lastlap run --hang`.
pub fn heartbeat() {
    // SAFETY: it may be called at any time.
    unsafe { lap_heartbeat() }
}

/// Says that this thread is not hung, however long it is until its next [`heartbeat`].
pub fn idle() {
    // SAFETY: it may be called at any time.
    unsafe { lap_idle() }
}

/// Has each panic recorded as the note `rust.panic` and dumped before its stack unwinds, even if
/// it is caught later. The hook that was installed before runs first.
pub fn install_panic_hook() {
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        earlier(info);
        let message = info.to_string().replacen(":\n", ": ", 1);
        note!(
            "rust.panic",
            message: &str = &message,
            stack: Backtrace = Backtrace
        );
        // A panic that aborts is dumped as a crash. A failure has been told on standard error.
        if !cfg!(panic = "abort") {
            // SAFETY: the string ends in a NUL and outlives the call.
            unsafe { lap_panic_(c_string(&message).as_ptr()) };
        }
    }));
}

/// Ends its span when it is dropped. It may be held across `.await`, and move to another thread.
#[must_use = "the span ends when this is dropped"]
pub struct Span {
    end: &'static site::Site,
    scope: usize,
}

impl Span {
    /// A number that pairs the two ends. C uses a variable's address, but a guard moves.
    #[doc(hidden)]
    #[inline]
    pub fn new_scope() -> *const u8 {
        static THREADS: AtomicUsize = AtomicUsize::new(1);
        thread_local!(static LAST: Cell<usize> = const { Cell::new(0) });

        LAST.with(|last| {
            if last.get() as u32 == 0 {
                last.set(1 << 63 | THREADS.fetch_add(1, Ordering::Relaxed) << 32);
            }
            last.set(last.get() + 1);
            last.get() as *const u8
        })
    }

    /// # Safety
    /// The site's only field is the scope.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn new(end: &'static site::Site, scope: *const u8) -> Span {
        let scope = scope as usize;
        Span { end, scope }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        record!(self.end, scope: *const u8 = self.scope as *const u8);
    }
}

/// Records an event: `trace!("name", field: Type = value, ...)`, with up to 16 fields of the types
/// that implement [`Field`]. The values are not evaluated while the event is off.
#[macro_export]
macro_rules! trace {
    ($($event:tt)*) => { $crate::event!(POINT, $($event)*) };
}

/// As [`trace!`], for what is rare: floods of other events cannot overwrite it.
#[macro_export]
macro_rules! note {
    ($($event:tt)*) => { $crate::event!(NOTE, $($event)*) };
}

/// As [`trace!`], but begins a span, and gives the [`Span`] that ends it.
#[macro_export]
macro_rules! span {
    ($name:literal $($fields:tt)*) => {{
        let scope = $crate::Span::new_scope();
        let end = $crate::site!(END, $name, lastlap_scope: *const u8);
        $crate::event!(BEGIN, $name, lastlap_scope: *const u8 = scope $($fields)*);
        // SAFETY: that is the site's only field.
        unsafe { $crate::Span::new(end, scope) }
    }};
}
