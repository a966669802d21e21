//! Texts that need no escape, handled several bytes at a time. Most are so short that
//! a vectorised routine, or even a call to copy them, would cost more.

/// How many bytes at the start of `bytes` stand for themselves in a JSON string.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let special = special(word);
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| **byte >= b' ' && !matches!(byte, b'"' | b'\\');
    words.len() * 8 + rest.iter().take_while(is_plain).count()
}

/// Appends a short text in quotes if it needs no escape, and says whether it did.
#[inline(always)]
pub(super) fn quote_plain(out: &mut Vec<u8>, bytes: &[u8]) -> bool {
    const ROOM: usize = 64;
    let (start, length) = (out.len(), bytes.len());
    if length > ROOM - 2 {
        return false;
    }
    out.extend_from_slice(&[b'"'; ROOM]);
    let text = &mut out[start + 1..][..length];
    let is_plain = match length {
        32.. => copy_ends::<32>(bytes, text),
        16.. => copy_ends::<16>(bytes, text),
        8.. => copy_ends::<8>(bytes, text),
        4.. => copy_ends::<4>(bytes, text),
        2.. => copy_ends::<2>(bytes, text),
        1 => copy_ends::<1>(bytes, text),
        0 => true,
    };
    out.truncate(start + if is_plain { length + 2 } else { 0 });
    is_plain
}

/// Copies `N` to `2 * N` bytes as two blocks that overlap, and says whether all are plain.
#[inline(always)]
fn copy_ends<const N: usize>(from: &[u8], to: &mut [u8]) -> bool {
    let last = from.len() - N;
    let ends = [&from[..N], &from[last..][..N]];
    to[..N].copy_from_slice(ends[0]);
    to[last..][..N].copy_from_slice(ends[1]);
    if N < 8 {
        let mut word = [b' '; 8];
        word[..N].copy_from_slice(ends[0]);
        word[4..][..N].copy_from_slice(ends[1]);
        return special(&word) == 0;
    }
    let found = |end: &[u8]| (end.as_chunks().0.iter()).fold(0, |all, word| all | special(word));
    found(ends[0]) | found(ends[1]) == 0
}

/// Sets the top bit of the first byte that needs an escape, and perhaps of later ones.
#[inline(always)]
fn special(word: &[u8; 8]) -> u64 {
    const ONES: u64 = u64::MAX / 0xFF;
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let word = u64::from_le_bytes(*word);
    (below(word, b' ') | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7)
}
