//! What a fault does to memory.

use fastrand::Rng;

const WORD: usize = 4;
/// A cache line, and the widest vector.
pub const LINE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Any of a word's 32 bits is as likely as another.
    Bit,
    /// Two to four of one word.
    Bits,
    /// A word becomes a random one.
    Word,
    /// A cache line becomes zeros.
    Line,
    /// One bit of every sixteenth word is stuck at 0 or 1.
    Lane,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Bit, Self::Bits, Self::Word, Self::Line, Self::Lane];

    pub fn name(self) -> &'static str {
        ["bit", "bits", "word", "line", "lane"][self as usize]
    }
}

/// A word that it reaches becomes `word & kept ^ flipped`.
#[derive(Clone, Copy)]
pub struct Damage {
    pub kind: Kind,
    kept: u32,
    flipped: u32,
}

impl Damage {
    pub fn new(kind: Kind, rng: &mut Rng) -> Self {
        let (bit, count) = (1 << rng.u32(..32), rng.usize(2..=4));
        let (kept, flipped) = match kind {
            Kind::Bit => (!0, bit),
            Kind::Bits => {
                (!0, rng.choose_multiple(0..32, count).into_iter().map(|at| 1 << at).sum())
            }
            Kind::Word => (0, rng.u32(..)),
            Kind::Line => (0, 0),
            Kind::Lane => (!bit, bit * rng.u32(..2)),
        };
        Self { kind, kept, flipped }
    }

    /// Around the byte `at`. `bytes` start at a line.
    pub fn apply(self, bytes: &mut [u8], at: usize) {
        let (first, count, step) = match self.kind {
            Kind::Line => (at / LINE * (LINE / WORD), LINE / WORD, 1),
            Kind::Lane => (at % LINE / WORD, usize::MAX, LINE / WORD),
            _ => (at / WORD, 1, 1),
        };
        let masks = self.kept.to_le_bytes().into_iter().zip(self.flipped.to_le_bytes());
        for word in bytes.chunks_mut(WORD).skip(first).step_by(step).take(count) {
            word.iter_mut()
                .zip(masks.clone())
                .for_each(|(byte, (kept, flipped))| *byte = *byte & kept ^ flipped);
        }
    }
}

/// A part and a place in it, where every place of all is as likely as another.
pub fn pick_by_size(sizes: impl Iterator<Item = usize> + Clone, rng: &mut Rng) -> (usize, usize) {
    let mut at = rng.usize(..sizes.clone().sum::<usize>());
    for (part, size) in sizes.enumerate() {
        if at < size {
            return (part, at);
        }
        at -= size;
    }
    unreachable!("the place is below the sum")
}
