//! Names the library for the dynamic linker, and keeps `dlclose` from unmapping it under its threads.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librowband_lapack.so,-z,nodelete");
}
