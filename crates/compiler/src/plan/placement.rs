//! Offsets for buffers, such that those in use at the same time do not overlap.

use std::cmp::Reverse;

use despina_tensor::ALIGNMENT;

#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub size: usize,
    /// The first and the last step that use it.
    pub first: usize,
    pub last: usize,
}

/// The offsets, and the size of the whole. The largest buffers go first, each in the lowest gap.
pub(super) fn place(buffers: &[Buffer]) -> (Vec<usize>, usize) {
    let mut order = Vec::from_iter((0..buffers.len()).filter(|&index| buffers[index].size > 0));
    order.sort_by_key(|&index| Reverse(buffers[index].size));
    let (mut offsets, mut total) = (vec![0; buffers.len()], 0);
    // (start, end, buffer), by start.
    let mut placed: Vec<(usize, usize, Buffer)> = Vec::with_capacity(order.len());
    for index in order {
        let buffer = buffers[index];
        let (size, mut offset) = (buffer.size.next_multiple_of(ALIGNMENT), 0usize);
        for &(start, end, other) in &placed {
            if offset.saturating_add(size) <= start {
                break;
            }
            if other.first <= buffer.last && buffer.first <= other.last {
                offset = offset.max(end);
            }
        }
        let end = offset.saturating_add(size);
        placed.insert(placed.partition_point(|&(start, ..)| start < offset), (offset, end, buffer));
        (offsets[index], total) = (offset, total.max(end));
    }
    (offsets, total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_takes_two_buffers_in_turn() {
        let chain =
            Vec::from_iter((0..5).map(|step| Buffer { size: 100, first: step, last: step + 1 }));
        assert_eq!(place(&chain), (vec![0, 128, 0, 128, 0], 256));
    }

    #[test]
    fn buffers_in_use_together_never_overlap() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let buffers = Vec::from_iter((0..30).map(|_| {
                let first = rng.usize(..20);
                Buffer { size: rng.usize(..1000), first, last: first + rng.usize(..6) }
            }));
            let (offsets, total) = place(&buffers);
            for step in 0..26 {
                let mut in_use = vec![false; total];
                for (buffer, &offset) in
                    buffers.iter().zip(&offsets).filter(|(b, _)| (b.first..=b.last).contains(&step))
                {
                    let bytes = &mut in_use[offset..offset + buffer.size];
                    assert!(!bytes.contains(&true), "{buffers:?}");
                    bytes.fill(true);
                }
            }
        }
    }
}
