//! Records each type of field often enough to take both of the library's paths, and overlaps spans.

use lastlap::{span, trace, Backtrace, Ref};

#[inline(never)]
fn with_stack() {
    trace!("stack", frames: Backtrace = Backtrace);
}

fn main() {
    trace!("early", never: u8 = u8::try_from(256).unwrap());
    lastlap::start().unwrap();
    let (buffer, long) = (*b"payload", "x".repeat(5000));
    for n in 0..1000u32 {
        let (a, b) = (1, 2);
        trace!(
            "numbers",
            a: u8 = b,
            b: u16 = a,
            n: u32 = n,
            d: u64 = u64::MAX,
            e: i8 = -1,
            f: i16 = -2,
            g: i32 = -3,
            h: isize = -4,
            i: f32 = 0.5,
            j: bool = true,
            k: *const u8 = 0x10 as _
        );
        trace!(
            "memory",
            text: &str = &format!("caf\u{e9} {n}")[..5],
            none: &str = "",
            bytes: &[u8] = &buffer[..3],
            it: Ref = Ref::new(&buffer).ethernet()
        );
    }
    trace!(
        "odd",
        long: &str = &long,
        nul: &str = "a\0b",
        it: Ref = Ref::new(&buffer).keep_head()
    );
    trace!("bare");
    with_stack();

    let (first, _second) = (span!("request", id: u8 = 1), span!("request", id: u8 = 2));
    std::thread::spawn(|| drop(first)).join().unwrap();
    lastlap::snapshot("done").unwrap();
}
