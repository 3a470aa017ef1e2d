//! Prints the nanoseconds of an event from Rust and of the same from C, batch by batch in turns.

use std::time::Instant;

const EVENTS: u64 = 20_000;

extern "C" {
    fn trace_from_c(count: u64, buffer: *const u8);
}

#[inline(never)]
fn trace_from_rust(count: u64, buffer: &[u8; 64]) {
    for n in 0..count {
        lastlap::trace!(
            "rust",
            n: u64 = n,
            port: u32 = 1,
            it: lastlap::Ref = lastlap::Ref::new(buffer)
        );
    }
}

fn nanoseconds(batch: impl Fn()) -> f64 {
    let start = Instant::now();
    batch();
    start.elapsed().as_nanos() as f64 / EVENTS as f64
}

fn main() -> std::io::Result<()> {
    let buffer = [0; 64];
    lastlap::start()?;
    for _ in 0..201 {
        let rust = nanoseconds(|| trace_from_rust(EVENTS, &buffer));
        // SAFETY: it only records the address.
        let c = nanoseconds(|| unsafe { trace_from_c(EVENTS, buffer.as_ptr()) });
        println!("{rust} {c}");
    }
    Ok(())
}
