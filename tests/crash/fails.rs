//! A program that knows nothing of lastlap, and fails as its argument says.

#[inline(never)]
fn find_slot(number: usize) {
    panic!("no slot {}", number);
}

#[inline(never)]
fn overflow(depth: u64) -> u64 {
    let frame = [depth; 512];
    if depth == u64::MAX {
        0
    } else {
        overflow(depth + 1) + frame[depth as usize % 512]
    }
}

#[inline(never)]
fn fault() {
    unsafe { *std::ptr::read_volatile(&(16 as *mut u32)) = 1 };
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("panic") => find_slot(7),
        Some("catch") => assert!(std::panic::catch_unwind(|| find_slot(7)).is_err()),
        Some("overflow") => println!("{}", overflow(0)),
        _ => fault(),
    }
}
