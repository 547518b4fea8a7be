//! Elements of fewer than 8 bits. In a file they are a little-endian stream of bits, and in memory
//! each has a byte.

pub(crate) fn packed_len(count: usize, bits: usize) -> usize {
    count / 8 * bits + (count % 8 * bits).div_ceil(8)
}

/// Eight elements fill a whole number of bytes, so both directions go by such groups.
pub(crate) fn unpack(packed: &[u8], bits: usize, elements: &mut [u8]) {
    for (group, bytes) in elements.chunks_mut(8).zip(packed.chunks(bits)) {
        let word = bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        for (index, element) in group.iter_mut().enumerate() {
            *element = (word >> (index * bits)) as u8 & mask(bits);
        }
    }
}

pub(crate) fn pack(elements: &[u8], bits: usize) -> Vec<u8> {
    let bytes = elements.chunks(8).flat_map(|group| {
        let word = group.iter().rfold(0, |word, &x| word << bits | u64::from(x & mask(bits)));
        word.to_le_bytes().into_iter().take(packed_len(group.len(), bits))
    });
    bytes.collect()
}

fn mask(bits: usize) -> u8 {
    u8::MAX >> (8 - bits)
}
