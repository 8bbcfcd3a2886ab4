//! The JDK's native libraries find this one by its soname, and the cache tells builds apart by their ids.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libjvm.so,--build-id,-z,nodelete,-Bsymbolic");
}
