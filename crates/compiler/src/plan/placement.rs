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

/// In steps. A buffer is held only against those near it in time, so long graphs cost no more for each.
const STRETCH: usize = 16;

/// The buffers placed so far that are in use during one stretch of steps.
#[derive(Clone, Default)]
struct Stretch {
    begun: Vec<usize>,
    continued: Vec<usize>,
}

/// The offsets, and the size of the whole. The largest buffers go first, each in the lowest gap.
pub(super) fn place(buffers: &[Buffer]) -> (Vec<usize>, usize) {
    let mut order = Vec::from_iter((0..buffers.len()).filter(|&index| buffers[index].size > 0));
    order.sort_by_key(|&index| Reverse(buffers[index].size));
    let (mut offsets, mut total) = (vec![0; buffers.len()], 0);
    let steps = order.iter().map(|&index| buffers[index].last + 1).max().unwrap_or(0);
    let mut stretches = vec![Stretch::default(); steps.div_ceil(STRETCH)];
    let mut taken = Vec::new();
    for index in order {
        let Buffer { size, first, last } = buffers[index];
        let (own, later) = stretches[first / STRETCH..=last / STRETCH].split_at_mut(1);
        let near = own[0].continued.iter().chain(own.iter().chain(&*later).flat_map(|s| &s.begun));
        taken.clear();
        taken.extend(
            near.filter(|&&other| buffers[other].first <= last && first <= buffers[other].last)
                .map(|&other| (offsets[other], buffers[other].size.next_multiple_of(ALIGNMENT))),
        );
        taken.sort_unstable();
        let (size, mut offset) = (size.next_multiple_of(ALIGNMENT), 0usize);
        for &(start, length) in &taken {
            if offset.saturating_add(size) <= start {
                break;
            }
            offset = offset.max(start.saturating_add(length));
        }
        own[0].begun.push(index);
        later.iter_mut().for_each(|stretch| stretch.continued.push(index));
        (offsets[index], total) = (offset, total.max(offset.saturating_add(size)));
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
        for _ in 0..40 {
            let buffers = Vec::from_iter((0..30).map(|_| {
                let first = rng.usize(..60);
                Buffer { size: rng.usize(..1000), first, last: first + rng.usize(..40) }
            }));
            let (offsets, total) = place(&buffers);
            for step in 0..100 {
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
