//! Parses frames until one is too short, and panics.

use lastlap::Ref;

fn checksum(frame: &[u8]) -> u16 {
    u16::from_be_bytes([frame[6], frame[7]])
}

fn main() -> std::io::Result<()> {
    lastlap::start()?;
    lastlap::annotate("version", "1.4")?;
    lastlap::install_panic_hook();

    let frames = [b"a whole frame".to_vec(), b"short".to_vec()];
    for (number, frame) in frames.iter().enumerate() {
        let _span = lastlap::span!("parse", number: usize = number);
        lastlap::trace!(
            "rx",
            from: &str = "eth0",
            frame: Ref = Ref::new(frame).check()
        );
        println!("{:04x}", checksum(frame));
    }
    Ok(())
}
