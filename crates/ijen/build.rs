//! Makes the executable stand in for `libjvm.so`, which the JDK's native libraries are linked against.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,-soname,libjvm.so");
    // The cache tells builds apart by it.
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id");
    // Nothing unwinds, and loading libgcc_s takes 3% of the shortest run.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    for prefix in ["JVM_", "JNI_", "jio_"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={prefix}*");
    }
}
