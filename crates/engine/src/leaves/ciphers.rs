//! The block functions of digests and ciphers, for which the processor has instructions.

use std::arch::x86_64::*;

use ijen_runtime::memory::Primitive;
use ijen_runtime::{KnownField, Reference};

use super::arguments::{Array, Object, span};

static SHA1_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA", "state");
static SHA256_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA2", "state");
static SHA512_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA5", "state");
static ROUND_KEYS: KnownField<Reference> = KnownField::new("com/sun/crypto/provider/AESCrypt", "K");

/// Whether the leaves for AES and GHASH can run.
pub fn has_instructions() -> bool {
    is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq") && is_x86_feature_detected!("ssse3")
}

fn array_in<T: Primitive>(object: Object, field: &KnownField<Reference>) -> Option<Array<T>> {
    let object = object.raw()?;
    let array = field.get_raw(object).filter(|array| 1 << array.class().shape().element_shift == size_of::<T>())?;
    // SAFETY: each of these fields holds a primitive array, and its elements have the size of a `T`.
    Some(unsafe { Array::new(array.into()) })
}

fn block<const N: usize>(data: &Array<u8>, start: i32) -> Option<[u8; N]> {
    data.all()?.get(span(start, N as i32))?.try_into().ok()
}

fn vector(bits: u128) -> __m128i {
    // SAFETY: both are 16 bytes of plain data.
    unsafe { std::mem::transmute(bits) }
}

fn bits(vector: __m128i) -> u128 {
    // SAFETY: as above.
    unsafe { std::mem::transmute(vector) }
}

/// The library keeps its keys as big-endian words, and for decryption the last round's come first.
#[target_feature(enable = "aes,ssse3")]
fn aes<const DECRYPTS: bool>(keys: &[u32], block: [u8; 16]) -> Option<[u8; 16]> {
    let order = vector(0x0C0D_0E0F_0809_0A0B_0405_0607_0001_0203);
    let key = |words: &[u32; 4]| {
        let [a, b, c, d] = words.map(u32::cast_signed);
        _mm_shuffle_epi8(_mm_set_epi32(d, c, b, a), order)
    };
    let (last, others) = if DECRYPTS { keys.as_chunks().0.split_first()? } else { keys.as_chunks().0.split_last()? };
    let (first, middle) = others.split_first()?;
    let mut state = _mm_xor_si128(vector(u128::from_le_bytes(block)), key(first));
    for round in middle {
        state = if DECRYPTS { _mm_aesdec_si128(state, key(round)) } else { _mm_aesenc_si128(state, key(round)) };
    }
    Some(
        bits(if DECRYPTS { _mm_aesdeclast_si128(state, key(last)) } else { _mm_aesenclast_si128(state, key(last)) })
            .to_le_bytes(),
    )
}

fn aes_block<const DECRYPTS: bool>(
    cipher: Object,
    input: Array<u8>,
    from: i32,
    mut output: Array<u8>,
    to: i32,
) -> Option<()> {
    // SAFETY: the leaf is used only if the processor has the instructions.
    let result = unsafe { aes::<DECRYPTS>(array_in(cipher, &ROUND_KEYS)?.all()?, block(&input, from)?)? };
    output.all_mut(&[])?.get_mut(span(to, 16)).map(|place| place.copy_from_slice(&result))
}

/// In GCM's field the first bit is the lowest power of x, so products are reflected, and reduced from their low end.
#[target_feature(enable = "pclmulqdq")]
fn ghash_blocks(mut state: u128, key: u128, blocks: &[[u8; 16]]) -> u128 {
    let key = vector(key);
    for &block in blocks {
        let factor = vector(state ^ u128::from_be_bytes(block));
        let middle =
            bits(_mm_xor_si128(_mm_clmulepi64_si128::<0x01>(factor, key), _mm_clmulepi64_si128::<0x10>(factor, key)));
        let low = bits(_mm_clmulepi64_si128::<0x00>(factor, key)) ^ middle << 64;
        let high = bits(_mm_clmulepi64_si128::<0x11>(factor, key)) ^ middle >> 64;
        let (high, low) = (high << 1 | low >> 127, low << 1);
        let folded = low ^ low << 127 ^ low << 126 ^ low << 121;
        state = high ^ folded ^ folded >> 1 ^ folded >> 2 ^ folded >> 7;
    }
    state
}

leaves! {
    fn sha1(digest: Object, data: Array<u8>, start: i32) -> Option<()> {
        sha1::compress(array_in(digest, &SHA1_STATE)?.all_mut(&[])?.try_into().ok()?, &[block(&data, start)?.into()]);
        Some(())
    }

    fn sha256(digest: Object, data: Array<u8>, start: i32) -> Option<()> {
        sha2::compress256(array_in(digest, &SHA256_STATE)?.all_mut(&[])?.try_into().ok()?, &[block(&data, start)?.into()]);
        Some(())
    }

    fn sha512(digest: Object, data: Array<u8>, start: i32) -> Option<()> {
        sha2::compress512(array_in(digest, &SHA512_STATE)?.all_mut(&[])?.try_into().ok()?, &[block(&data, start)?.into()]);
        Some(())
    }

    fn aes_encrypt(cipher: Object, input: Array<u8>, from: i32, output: Array<u8>, to: i32) -> Option<()> {
        aes_block::<false>(cipher, input, from, output, to)
    }

    fn aes_decrypt(cipher: Object, input: Array<u8>, from: i32, output: Array<u8>, to: i32) -> Option<()> {
        aes_block::<true>(cipher, input, from, output, to)
    }

    fn ghash(data: Array<u8>, start: i32, count: i32, state: Array<u64>, key: Array<u64>) -> Option<()> {
        let (blocks, mut state) = (data.all()?.get(span(start, count.checked_mul(16)?))?.as_chunks().0, state);
        let join = |&[high, low]: &[u64; 2]| u128::from(high) << 64 | u128::from(low);
        let key = join(key.all()?.first_chunk()?);
        let state = state.all_mut(&[])?.first_chunk_mut()?;
        // SAFETY: the leaf is used only if the processor has the instructions.
        let result = unsafe { ghash_blocks(join(state), key, blocks) };
        *state = [(result >> 64) as u64, result as u64];
        Some(())
    }
}
