//! The extension's build script.

fn main() {
    println!("cargo::rerun-if-changed=pgrx-config/link.rs");
    // A PostgreSQL under its own prefix keeps libpq beside its modules, or one directory up.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-rpath,$ORIGIN:$ORIGIN/..");
}
