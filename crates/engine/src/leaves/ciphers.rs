//! The block functions of digests and ciphers, for which the processor has instructions.

use std::arch::x86_64::*;

use ijen_runtime::memory::Primitive;
use ijen_runtime::{KnownField, Reference};

use super::arguments::{Array, Object, span};
use super::{AES, COUNTER_MODE};

static SHA1_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA", "state");
static SHA256_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA2", "state");
static SHA512_STATE: KnownField<Reference> = KnownField::new("sun/security/provider/SHA5", "state");
static ROUND_KEYS: KnownField<Reference> = KnownField::new(AES, "K");
static CIPHER: KnownField<Reference> = KnownField::new("com/sun/crypto/provider/FeedbackCipher", "embeddedCipher");
static COUNTER: KnownField<Reference> = KnownField::new(COUNTER_MODE, "counter");
static KEY_STREAM: KnownField<Reference> = KnownField::new(COUNTER_MODE, "encryptedCounter");
static USED: KnownField<i32> = KnownField::new(COUNTER_MODE, "used");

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
fn aes<const DECRYPTS: bool, const N: usize>(keys: &[u32], blocks: [u128; N]) -> Option<[u128; N]> {
    let order = vector(0x0C0D_0E0F_0809_0A0B_0405_0607_0001_0203);
    let key = |words: &[u32; 4]| {
        let [a, b, c, d] = words.map(u32::cast_signed);
        _mm_shuffle_epi8(_mm_set_epi32(d, c, b, a), order)
    };
    let (last, others) = if DECRYPTS { keys.as_chunks().0.split_first()? } else { keys.as_chunks().0.split_last()? };
    let (first, middle) = others.split_first()?;
    let (first, last, mut states) = (key(first), key(last), blocks.map(vector));
    for state in &mut states {
        *state = _mm_xor_si128(*state, first);
    }
    for round in middle {
        let round = key(round);
        for state in &mut states {
            *state = if DECRYPTS { _mm_aesdec_si128(*state, round) } else { _mm_aesenc_si128(*state, round) };
        }
    }
    for state in &mut states {
        *state = if DECRYPTS { _mm_aesdeclast_si128(*state, last) } else { _mm_aesenclast_si128(*state, last) };
    }
    Some(states.map(bits))
}

fn aes_block<const DECRYPTS: bool>(
    cipher: Object,
    input: Array<u8>,
    from: i32,
    mut output: Array<u8>,
    to: i32,
) -> Option<()> {
    let block = u128::from_le_bytes(block(&input, from)?);
    // SAFETY: the leaf is used only if the processor has the instructions.
    let [result] = unsafe { aes::<DECRYPTS, 1>(array_in(cipher, &ROUND_KEYS)?.all()?, [block])? };
    output.all_mut(&[])?.get_mut(span(to, 16)).map(|place| place.copy_from_slice(&result.to_le_bytes()))
}

/// Mixes `data` with the encryptions of `counter` and its successors. Returns the last of them.
#[target_feature(enable = "aes,ssse3")]
fn apply_key_stream(keys: &[u32], counter: &mut u128, data: &mut [u8]) -> Option<[u8; 16]> {
    const BATCH: usize = 8;
    let mut last = None;
    for batch in data.chunks_mut(16 * BATCH) {
        let counters = std::array::from_fn(|position| counter.wrapping_add(position as u128).swap_bytes());
        let stream = aes::<false, BATCH>(keys, counters)?.map(u128::to_le_bytes);
        batch.iter_mut().zip(stream.as_flattened()).for_each(|(byte, key)| *byte ^= key);
        let blocks = batch.len().div_ceil(16);
        (*counter, last) = (counter.wrapping_add(blocks as u128), Some(stream[blocks - 1]));
    }
    last
}

/// The sum of the products in GCM's field. Its first bit is the lowest power of x, so they are reduced from the low end.
#[target_feature(enable = "pclmulqdq")]
fn sum_of_products(pairs: impl Iterator<Item = (u128, u128)>) -> u128 {
    let [mut low, mut middle, mut high] = [vector(0); 3];
    for (a, b) in pairs {
        let (a, b) = (vector(a), vector(b));
        low = _mm_xor_si128(low, _mm_clmulepi64_si128::<0x00>(a, b));
        middle = _mm_xor_si128(
            middle,
            _mm_xor_si128(_mm_clmulepi64_si128::<0x01>(a, b), _mm_clmulepi64_si128::<0x10>(a, b)),
        );
        high = _mm_xor_si128(high, _mm_clmulepi64_si128::<0x11>(a, b));
    }
    let (high, low) = (bits(high) ^ bits(middle) >> 64, bits(low) ^ bits(middle) << 64);
    let (high, low) = (high << 1 | low >> 127, low << 1);
    let folded = low ^ low << 127 ^ low << 126 ^ low << 121;
    high ^ folded ^ folded >> 1 ^ folded >> 2 ^ folded >> 7
}

/// Multiplies a batch of blocks by falling powers of the key, so that they do not wait for each other.
#[target_feature(enable = "pclmulqdq")]
fn ghash_blocks(mut state: u128, key: u128, blocks: &[[u8; 16]]) -> u128 {
    let mut powers = [key; 8];
    for position in (0..7).rev().take(blocks.len().saturating_sub(1)) {
        powers[position] = sum_of_products([(powers[position + 1], key)].into_iter());
    }
    for batch in blocks.chunks(powers.len()) {
        let terms = batch.iter().map(|&block| std::mem::take(&mut state) ^ u128::from_be_bytes(block));
        state = sum_of_products(terms.zip(powers[powers.len() - batch.len()..].iter().copied()));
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

    fn aes_counter(mode: Object, input: Array<u8>, from: i32, length: i32, output: Array<u8>, to: i32) -> Option<i32> {
        let (raw, from, to, mut output) = (mode.raw()?, span(from, length), span(to, length), output);
        let cipher = CIPHER.get_raw(raw).filter(|cipher| cipher.class().name() == AES.as_bytes())?;
        let (keys, used) = (array_in::<u32>(cipher.into(), &ROUND_KEYS)?, USED.get_raw(raw) as usize);
        let (mut counter, mut stream) = (array_in(mode, &COUNTER)?, array_in::<u8>(mode, &KEY_STREAM)?);
        let (counter, stream) = (counter.all_mut(&[])?.first_chunk_mut()?, stream.all_mut(&[])?.get_mut(used..16)?);
        // The library works forwards, a byte at a time.
        let overtakes = input.object() == output.object() && (from.start + 1..from.end).contains(&to.start);
        if overtakes || from.end > input.all()?.len() || to.end > output.all()?.len() {
            return None;
        }
        match output.all_mut(&[input.object()]) {
            Some(output) => output[to.clone()].copy_from_slice(&input.all()?[from]),
            None => output.all_mut(&[])?.copy_within(from, to.start),
        }
        let (head, rest) = output.all_mut(&[])?[to.clone()].split_at_mut(stream.len().min(to.len()));
        head.iter_mut().zip(stream).for_each(|(byte, key)| *byte ^= *key);
        let mut next = u128::from_be_bytes(*counter);
        // SAFETY: the leaf is used only if the processor has the instructions.
        if let Some(last) = unsafe { apply_key_stream(keys.all()?, &mut next, rest) } {
            *counter = next.to_be_bytes();
            KEY_STREAM.get_raw(raw)?.set_elements(0, &last);
        }
        USED.set_raw(raw, if rest.is_empty() { used + head.len() } else { (rest.len() - 1) % 16 + 1 } as i32);
        Some(length)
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
