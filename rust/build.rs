//! Finds liblastlap. Without pkg-config's help, the linker looks in its usual places.

use std::process::Command;

fn main() {
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    println!("cargo:rustc-link-lib=lastlap");
    let query = Command::new("pkg-config")
        .args(["--variable=libdir", "lastlap"])
        .output();
    if let Some(answer) = query.ok().filter(|answer| answer.status.success()) {
        let folder = String::from_utf8_lossy(&answer.stdout);
        println!("cargo:rustc-link-search=native={}", folder.trim());
    }
}
