fn main() {
    // CUPTI and cuBLASLt keep pointers into the library, so a `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
