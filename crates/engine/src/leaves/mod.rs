//! Library methods whose common cases run in Rust, without a frame or a safepoint.
//!
//! A leaf checks its own arguments. Whenever the method would throw, the leaf declines, and the method runs.
//! Optimised code calls them directly. For the lower tiers, a method's entry tries its leaf first.

/// Declares leaves whose bodies may decline with `?`.
macro_rules! leaves {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident $(<$($generic:ident)+: $bound:path>)? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block
    )*) => {$(
        $(#[$attribute])*
        #[allow(unused_braces)]
        pub extern "C" fn $name $(<$($generic)+: $bound>)? ($($argument: $type),*) -> u64 {
            super::Answer::of(#[inline(always)] move || -> $result { $body })
        }
    )*};
}

mod arguments;
mod arrays;
mod base64;
mod big_integers;
mod checksums;
mod ciphers;
mod digests;
mod math;
mod objects;
mod processor;
mod short;
mod sorting;
mod strings;

use std::sync::LazyLock;

use arguments::Answer;
pub use arguments::DECLINED;
use checksums::{ADLER32, CRC32, CRC32C};
use ijen_jit::Leaf as Effects;
use ijen_runtime::Method;
use ijen_runtime::memory::metadata::MetaSlice;
pub use processor::has_cipher_instructions;

pub struct Leaf {
    class: &'static str,
    name: &'static str,
    pub descriptor: &'static str,
    pub effects: Effects,
    pub function: *const (),
}

const fn reads(class: &'static str, name: &'static str, descriptor: &'static str, function: *const ()) -> Leaf {
    Leaf { class, name, descriptor, effects: Effects::Reads, function }
}

const fn writes(class: &'static str, name: &'static str, descriptor: &'static str, function: *const ()) -> Leaf {
    Leaf { class, name, descriptor, effects: Effects::WritesElements, function }
}

const fn writes_fields(class: &'static str, name: &'static str, descriptor: &'static str, function: *const ()) -> Leaf {
    Leaf { class, name, descriptor, effects: Effects::WritesAnything, function }
}

const fn math(name: &'static str, descriptor: &'static str, function: *const ()) -> Leaf {
    Leaf { class: "java/lang/Math", name, descriptor, effects: Effects::Computes, function }
}

const LATIN1: &str = "java/lang/StringLatin1";
const UTF16: &str = "java/lang/StringUTF16";
const CODING: &str = "java/lang/StringCoding";
const ARRAYS: &str = "java/util/Arrays";
const SUPPORT: &str = "jdk/internal/util/ArraysSupport";
const QUICKSORT: &str = "java/util/DualPivotQuicksort";
const BIG_INTEGER: &str = "java/math/BigInteger";
const UNSAFE: &str = "jdk/internal/misc/Unsafe";
const DIGEST: &str = "sun/security/provider/DigestBase";
const MD5: &str = "sun/security/provider/MD5";
const SHA1: &str = "sun/security/provider/SHA";
const SHA256: &str = "sun/security/provider/SHA2";
const SHA512: &str = "sun/security/provider/SHA5";
const SHA3: &str = "sun/security/provider/SHA3";
const CODE_BOOK: &str = "com/sun/crypto/provider/ElectronicCodeBook";
const CHAINING: &str = "com/sun/crypto/provider/CipherBlockChaining";
const COUNTER_MODE: &str = "com/sun/crypto/provider/CounterMode";
const AES: &str = "com/sun/crypto/provider/AESCrypt";

/// Each function's parameters must be those of its method, as [`Effects`] describes them.
#[rustfmt::skip]
const TABLE: &[Leaf] = &[
    reads("java/lang/Object", "hashCode", "()I", objects::identity_hash as _),
    reads("java/lang/System", "identityHashCode", "(Ljava/lang/Object;)I", objects::identity_hash as _),
    reads("java/lang/Class", "isInstance", "(Ljava/lang/Object;)Z", objects::is_instance as _),
    reads("java/lang/Class", "isAssignableFrom", "(Ljava/lang/Class;)Z", objects::is_assignable_from as _),
    reads("java/lang/Class", "isHidden", "()Z", objects::is_hidden as _),
    reads("java/lang/Class", "isArray", "()Z", objects::is_array as _),
    reads("java/lang/Class", "isInterface", "()Z", objects::is_interface as _),
    reads("java/lang/Class", "isPrimitive", "()Z", objects::is_primitive as _),
    reads("java/lang/Class", "getModifiers", "()I", objects::modifiers as _),
    reads("java/lang/Class", "getSuperclass", "()Ljava/lang/Class;", objects::superclass as _),
    reads("java/lang/Object", "clone", "()Ljava/lang/Object;", objects::clone as _),
    reads("java/lang/reflect/Array", "newArray", "(Ljava/lang/Class;I)Ljava/lang/Object;", objects::new_array as _),
    reads("java/lang/reflect/Array", "getLength", "(Ljava/lang/Object;)I", objects::array_length as _),
    writes("java/lang/System", "arraycopy", "(Ljava/lang/Object;ILjava/lang/Object;II)V", objects::copy_array as _),

    reads(SUPPORT, "vectorizedMismatch", "(Ljava/lang/Object;JLjava/lang/Object;JII)I", arrays::mismatch as _),
    reads(SUPPORT, "vectorizedHashCode", "(Ljava/lang/Object;IIII)I", arrays::hash as _),
    reads(ARRAYS, "equals", "([B[B)Z", strings::equals as _),
    writes(ARRAYS, "fill", "([BB)V", arrays::fill::<i8> as _),
    writes(ARRAYS, "fill", "([ZZ)V", arrays::fill::<u8> as _),
    writes(ARRAYS, "fill", "([CC)V", arrays::fill::<u16> as _),
    writes(ARRAYS, "fill", "([SS)V", arrays::fill::<i16> as _),
    writes(ARRAYS, "fill", "([FF)V", arrays::fill::<u32> as _),
    writes(ARRAYS, "fill", "([DD)V", arrays::fill::<u64> as _),
    writes(ARRAYS, "fill", "([II)V", arrays::fill::<u32> as _),
    writes(ARRAYS, "fill", "([JJ)V", arrays::fill::<u64> as _),
    writes(ARRAYS, "fill", "([BIIB)V", arrays::fill_range::<i8> as _),
    writes(ARRAYS, "fill", "([CIIC)V", arrays::fill_range::<u16> as _),
    writes(ARRAYS, "fill", "([IIII)V", arrays::fill_range::<u32> as _),
    writes(ARRAYS, "fill", "([JIIJ)V", arrays::fill_range::<u64> as _),
    writes(ARRAYS, "fill", "([ZIIZ)V", arrays::fill_range::<u8> as _),
    writes(ARRAYS, "fill", "([SIIS)V", arrays::fill_range::<i16> as _),
    writes(ARRAYS, "fill", "([FIIF)V", arrays::fill_range::<u32> as _),
    writes(ARRAYS, "fill", "([DIID)V", arrays::fill_range::<u64> as _),
    writes_fields(UNSAFE, "copyMemory0", "(Ljava/lang/Object;JLjava/lang/Object;JJ)V", arrays::copy_memory as _),
    writes_fields(UNSAFE, "setMemory0", "(Ljava/lang/Object;JJB)V", arrays::set_memory as _),

    math("sin", "(D)D", math::sin as _),
    math("cos", "(D)D", math::cos as _),
    math("tan", "(D)D", math::tan as _),
    math("exp", "(D)D", math::exp as _),
    math("log", "(D)D", math::log as _),
    math("log10", "(D)D", math::log10 as _),
    math("cbrt", "(D)D", math::cbrt as _),
    math("tanh", "(D)D", math::tanh as _),
    math("pow", "(DD)D", math::pow as _),
    writes(QUICKSORT, "sort", "(Ljava/util/DualPivotQuicksort$Sorter;[IIII)V", sorting::ints as _),
    writes(QUICKSORT, "sort", "(Ljava/util/DualPivotQuicksort$Sorter;[JIII)V", sorting::longs as _),
    writes(QUICKSORT, "sort", "(Ljava/util/DualPivotQuicksort$Sorter;[FIII)V", sorting::floats as _),
    writes(QUICKSORT, "sort", "(Ljava/util/DualPivotQuicksort$Sorter;[DIII)V", sorting::doubles as _),

    reads(LATIN1, "equals", "([B[B)Z", strings::equals as _),
    reads(LATIN1, "compareTo", "([B[B)I", strings::compare as _),
    reads(UTF16, "compareTo", "([B[B)I", strings::compare_units as _),
    reads(LATIN1, "compareToUTF16", "([B[B)I", strings::compare_mixed as _),
    reads(UTF16, "compareToLatin1", "([B[B)I", strings::compare_mixed_reversed as _),
    reads(UTF16, "indexOfUnsafe", "([BI[BII)I", strings::index_of_units as _),
    reads(UTF16, "indexOfLatin1Unsafe", "([BI[BII)I", strings::index_of_narrow_units as _),
    reads(LATIN1, "indexOfChar", "([BIII)I", strings::index_of_byte as _),
    reads(LATIN1, "indexOf", "([BI[BII)I", strings::index_of_bytes as _),
    reads(UTF16, "indexOfChar", "([BIII)I", strings::index_of_unit as _),
    writes(LATIN1, "inflate", "([BI[CII)V", strings::inflate_to_chars as _),
    writes(LATIN1, "inflate", "([BI[BII)V", strings::inflate as _),
    writes(UTF16, "compress", "([CI[BII)I", strings::compress as _),
    writes(UTF16, "compress", "([BI[BII)I", strings::compress as _),
    writes(UTF16, "getChars", "([BII[CI)V", strings::copy_chars as _),
    reads(CODING, "countPositives", "([BII)I", strings::count_ascii as _),
    writes(CODING, "implEncodeISOArray", "([BI[BII)I", strings::compress as _),
    writes(CODING, "implEncodeAsciiArray", "([CI[BII)I", strings::compress_ascii as _),
    writes("sun/nio/cs/ISO_8859_1$Encoder", "implEncodeISOArray", "([CI[BII)I", strings::compress as _),
    writes("java/util/Base64$Encoder", "encodeBlock", "([BII[BIZ)V", base64::encode as _),
    writes("java/util/Base64$Decoder", "decodeBlock", "([BII[BIZZ)I", base64::decode as _),

    writes(BIG_INTEGER, "implMultiplyToLen", "([II[II[I)[I", big_integers::multiply as _),
    writes(BIG_INTEGER, "implSquareToLen", "([II[II)[I", big_integers::square as _),
    writes(BIG_INTEGER, "implMontgomeryMultiply", "([I[I[IIJ[I)[I", big_integers::montgomery_multiply as _),
    writes(BIG_INTEGER, "implMontgomerySquare", "([I[IIJ[I)[I", big_integers::montgomery_square as _),
    writes(BIG_INTEGER, "shiftLeftImplWorker", "([I[IIII)V", big_integers::shift_left as _),
    writes(BIG_INTEGER, "shiftRightImplWorker", "([I[IIII)V", big_integers::shift_right as _),

    reads("java/util/zip/CRC32", "update", "(II)I", checksums::of_byte::<CRC32> as _),
    reads("java/util/zip/CRC32", "updateBytes0", "(I[BII)I", checksums::of_array::<CRC32> as _),
    reads("java/util/zip/CRC32", "updateByteBuffer0", "(IJII)I", checksums::of_buffer::<CRC32> as _),
    reads("java/util/zip/CRC32C", "updateBytes", "(I[BII)I", checksums::of_array::<CRC32C> as _),
    reads("java/util/zip/CRC32C", "updateDirectByteBuffer", "(IJII)I", checksums::of_buffer::<CRC32C> as _),
    reads("java/util/zip/Adler32", "update", "(II)I", checksums::of_byte::<ADLER32> as _),
    reads("java/util/zip/Adler32", "updateBytes", "(I[BII)I", checksums::of_array::<ADLER32> as _),
    reads("java/util/zip/Adler32", "updateByteBuffer", "(IJII)I", checksums::of_buffer::<ADLER32> as _),

    writes(DIGEST, "implCompressMultiBlock0", "([BII)I", digests::blocks as _),
    writes(MD5, "implCompress0", "([BI)V", digests::one_block as _),
    writes(SHA1, "implCompress0", "([BI)V", digests::one_block as _),
    writes(SHA256, "implCompress0", "([BI)V", digests::one_block as _),
    writes(SHA512, "implCompress0", "([BI)V", digests::one_block as _),
    writes(SHA3, "implCompress0", "([BI)V", digests::one_block as _),

    writes(AES, "implEncryptBlock", "([BI[BI)V", ciphers::aes_block::<false> as _),
    writes(AES, "implDecryptBlock", "([BI[BI)V", ciphers::aes_block::<true> as _),
    writes(CODE_BOOK, "implECBEncrypt", "([BII[BI)I", ciphers::aes_code_book::<false> as _),
    writes(CODE_BOOK, "implECBDecrypt", "([BII[BI)I", ciphers::aes_code_book::<true> as _),
    writes(CHAINING, "implEncrypt", "([BII[BI)I", ciphers::aes_chaining::<false> as _),
    writes(CHAINING, "implDecrypt", "([BII[BI)I", ciphers::aes_chaining::<true> as _),
    writes_fields(COUNTER_MODE, "implCrypt", "([BII[BI)I", ciphers::aes_counter as _),
    writes("com/sun/crypto/provider/GHASH", "processBlocks", "([BII[J[J)V", ciphers::ghash as _),
    writes("com/sun/crypto/provider/ChaCha20Cipher", "implChaCha20Block", "([I[B)I", ciphers::chacha20 as _),
    writes("com/sun/crypto/provider/Poly1305", "processMultipleBlocks", "([BII[J[J)V", ciphers::poly1305 as _),
];

fn position(method: &Method) -> Option<usize> {
    let (class, name) = (method.class().name(), method.name());
    let is_same = |row: &Leaf| {
        row.name.as_bytes() == name && row.class.as_bytes() == class && row.descriptor.as_bytes() == method.descriptor()
    };
    let is_usable = !class.starts_with(b"com/sun/crypto/") || has_cipher_instructions();
    // Some of these are native only in older releases.
    let is_usable = is_usable && (class != b"java/lang/Class" || method.access().is_native());
    (method.class().loader().is_bootstrap() && is_usable).then(|| TABLE.iter().position(is_same))?
}

/// Whether a class of the bootstrap loader with this name may have any.
pub fn are_in(class: &[u8]) -> bool {
    TABLE.iter().any(|row| row.class.as_bytes() == class)
}

pub fn find(method: &Method) -> Option<&'static Leaf> {
    let leaf = position(method).map(|position| &TABLE[position]);
    // The library's `Math` may differ in the last bit.
    leaf.filter(|leaf| !ijen_runtime::vm().options.disable_leaves || leaf.effects == Effects::Computes)
}

/// The address of a word that points to the leaf for `method`, which has one.
pub fn pointer_address(method: &Method) -> u32 {
    static POINTERS: LazyLock<MetaSlice<usize>> =
        LazyLock::new(|| MetaSlice::from_fn(TABLE.len(), |position| TABLE[position].function as usize));
    POINTERS.address() + 8 * position(method).expect("the method has a leaf") as u32
}

impl std::fmt::Debug for Leaf {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.{}{}", self.class, self.name, self.descriptor)
    }
}
