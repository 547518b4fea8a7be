//! Decision trees as a model describes them, and their compact form.
//!
//! Features become unsigned keys in the order of their numbers, with 0 for NaN. Every kind of test
//! is then one question, whether a key lies in a range, which needs no jump to answer.

use std::fmt::Debug;
use std::ops::{Add, Div};

use bytemuck::Pod;
use despina_tensor::{Result, ensure};

#[derive(Clone, Copy, Debug)]
pub enum Link {
    Branch(usize),
    Leaf(usize),
}

#[derive(Clone, Debug)]
pub enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Equal(f64),
    /// NaN always passes it.
    Unequal(f64),
    Among(Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct Branch {
    pub feature: usize,
    pub test: Test,
    pub nan_passes: bool,
    /// For a row that passes, and for one that does not.
    pub links: [Link; 2],
}

/// What a leaf contributes to one target.
#[derive(Clone, Copy, Debug)]
pub struct Vote {
    pub leaf: usize,
    pub target: usize,
    pub weight: f64,
}

/// How the votes for a target combine. With none, it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Average,
    Min,
    Max,
}

/// Every index must be in range. Trees may share branches.
#[derive(Clone, Debug)]
pub struct Trees {
    pub roots: Vec<Link>,
    pub branches: Vec<Branch>,
    pub leaves: usize,
    pub votes: Vec<Vote>,
    pub targets: usize,
    pub aggregate: Aggregate,
    /// Added to the first targets at the end.
    pub base: Vec<f64>,
}

/// The type of the features, in which the votes are summed too.
pub(super) trait Real:
    Pod + Send + Sync + Debug + Add<Output = Self> + Div<Output = Self>
{
    type Key: Pod + Send + Sync + Debug + Into<u64>;

    fn nearest(x: f64) -> Self;
    fn wide(self) -> f64;
    fn key(self) -> Self::Key;
    /// The low bits.
    fn narrow(key: u64) -> Self::Key;
    fn is_outside(key: Self::Key, low: Self::Key, span: Self::Key) -> bool;
}

macro_rules! real {
    ($($float:ty: $key:ty),+) => {$(
        impl Real for $float {
            type Key = $key;

            fn nearest(x: f64) -> Self {
                x as _
            }

            fn wide(self) -> f64 {
                self as _
            }

            /// On the bits alone, since threads take subnormal numbers for zero.
            fn key(self) -> $key {
                const SIGN: $key = 1 << (<$key>::BITS - 1);
                let (bits, magnitude) = (self.to_bits(), self.to_bits() & !SIGN);
                let key = if bits & SIGN == 0 { SIGN + magnitude } else { SIGN - magnitude };
                if magnitude > Self::INFINITY.to_bits() { 0 } else { key }
            }

            fn narrow(key: u64) -> $key {
                key as _
            }

            fn is_outside(key: $key, low: $key, span: $key) -> bool {
                key.wrapping_sub(low) > span
            }
        }
    )+};
}

real!(f32: u32, f64: u64);

/// A key in `low..=low + span` leads to node `next`, and any other to the one after it. A leaf
/// takes every key and leads to itself, and its `low` is the index of its first share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node<K> {
    pub low: K,
    pub span: K,
    /// An index into [`Compact::features`], or 0.
    pub feature: u32,
    pub next: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Share<T> {
    pub weight: T,
    pub target: u32,
    /// Whether the next share is of the same leaf.
    pub more: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Root {
    pub node: u32,
    pub depth: u32,
}

#[derive(Debug)]
pub(super) struct Compact<T: Real> {
    pub roots: Vec<Root>,
    pub nodes: Vec<Node<T::Key>>,
    /// A leaf with no votes points past the end.
    pub shares: Vec<Share<T>>,
    /// The columns that are tested, in order.
    pub features: Vec<usize>,
    pub targets: usize,
    pub aggregate: Aggregate,
    pub base: Vec<T>,
}

/// A test of whether a key is in `low..=high`.
#[derive(Clone, Copy)]
struct Range {
    feature: usize,
    low: u64,
    high: u64,
    links: [Link; 2],
}

impl<T: Real> Compact<T> {
    pub fn new(trees: &Trees) -> Result<Self> {
        let ranges = ranges::<T>(&trees.branches);
        let sizes = [2 * ranges.len() + trees.roots.len(), trees.votes.len(), trees.targets];
        ensure!(
            sizes.iter().all(|&size| u32::try_from(size).is_ok()),
            Unsupported,
            "the trees have over 2^32 nodes, weights or targets"
        );
        let depths = depths(&ranges)?;
        let mut features = Vec::from_iter(ranges.iter().map(|range| range.feature));
        features.sort_unstable();
        features.dedup();
        features.shrink_to_fit();
        let (shares, first_shares) = shares(trees);

        // A node is a copy of the test that it stands for, so that siblings can be adjacent even
        // where they are shared. The two that follow a test are placed when it is first reached.
        let leaf = |first: usize, at: usize| Node {
            low: T::narrow(first as u64),
            span: T::narrow(u64::MAX),
            feature: 0,
            next: at as u32,
        };
        let (mut nodes, mut roots) = (Vec::with_capacity(sizes[0]), Vec::new());
        let (mut pairs, mut pending) = (vec![None; ranges.len()], Vec::new());
        for &root in &trees.roots {
            roots.push(Root { node: nodes.len() as u32, depth: depth(root, &depths) });
            pending.push((root, nodes.len()));
            nodes.push(leaf(0, 0));
            while let Some((link, at)) = pending.pop() {
                nodes[at] = match link {
                    Link::Leaf(index) => leaf(first_shares[index], at),
                    Link::Branch(index) => {
                        let Range { feature, low, high, links } = ranges[index];
                        let next = *pairs[index].get_or_insert_with(|| {
                            pending.extend([(links[1], nodes.len() + 1), (links[0], nodes.len())]);
                            nodes.extend([leaf(0, 0); 2]);
                            nodes.len() as u32 - 2
                        });
                        let feature = features.binary_search(&feature).expect("listed") as u32;
                        Node { low: T::narrow(low), span: T::narrow(high - low), feature, next }
                    }
                };
            }
        }
        let base = trees.base.iter().map(|&x| T::nearest(x)).collect();
        let (targets, aggregate) = (trees.targets, trees.aggregate);
        Ok(Self { roots, nodes, shares, features, targets, aggregate, base })
    }
}

/// The votes by leaf, and where those of each leaf begin.
fn shares<T: Real>(trees: &Trees) -> (Vec<Share<T>>, Vec<usize>) {
    let mut votes = trees.votes.clone();
    votes.sort_by_key(|vote| vote.leaf);
    let (mut shares, mut firsts) =
        (Vec::with_capacity(votes.len()), vec![votes.len(); trees.leaves]);
    for votes in votes.chunk_by(|a, b| a.leaf == b.leaf) {
        firsts[votes[0].leaf] = shares.len();
        shares.extend(votes.iter().enumerate().map(|(index, vote)| Share {
            weight: T::nearest(vote.weight),
            target: vote.target as u32,
            more: index + 1 < votes.len(),
        }));
    }
    (shares, firsts)
}

/// One range for each branch, and after them those that tests of sets need besides.
fn ranges<T: Real>(branches: &[Branch]) -> Vec<Range> {
    let mut extra = Search { first: branches.len(), ranges: Vec::new() };
    let mut range = |&Branch { feature, ref test, nan_passes, links: [yes, no] }: &Branch| {
        let up_to = |high, nan: bool, links| Range { feature, low: (!nan).into(), high, links };
        let mut among = |values: &[f64], nan: bool, links| {
            let exact = values.iter().filter(|&&x| T::nearest(x).wide() == x);
            let keys = exact.map(|&x| T::nearest(x).key().into()).chain(nan.then_some(0));
            let mut keys = Vec::from_iter(keys);
            keys.sort_unstable();
            keys.dedup();
            extra.among(feature, &keys, links)
        };
        match *test {
            Test::AtMost(x) | Test::Below(x) | Test::AtLeast(x) | Test::Above(x) if x.is_nan() => {
                among(&[], nan_passes, [yes, no])
            }
            Test::AtMost(x) => up_to(last_key::<T>(x, true), nan_passes, [yes, no]),
            Test::Below(x) => up_to(last_key::<T>(x, false), nan_passes, [yes, no]),
            Test::AtLeast(x) => up_to(last_key::<T>(x, false), !nan_passes, [no, yes]),
            Test::Above(x) => up_to(last_key::<T>(x, true), !nan_passes, [no, yes]),
            Test::Equal(x) => among(&[x], nan_passes, [yes, no]),
            Test::Unequal(x) => among(&[x], false, [no, yes]),
            Test::Among(ref values) => among(values, nan_passes, [yes, no]),
        }
    };
    let mut ranges = Vec::from_iter(branches.iter().map(&mut range));
    ranges.append(&mut extra.ranges);
    ranges
}

/// The key of the largest number that is below `bound`, or equal to it if that `counts`.
fn last_key<T: Real>(bound: f64, counts: bool) -> u64 {
    let nearest = T::nearest(bound);
    let passes = nearest.wide() < bound || counts && nearest.wide() == bound;
    nearest.key().into() - u64::from(!passes)
}

/// Binary searches, as branches that are numbered from `first`.
struct Search {
    first: usize,
    ranges: Vec<Range>,
}

impl Search {
    /// The first test of a search through sorted `keys`.
    fn among(&mut self, feature: usize, keys: &[u64], links: [Link; 2]) -> Range {
        match *keys {
            [] => Range { feature, low: 0, high: 0, links: [links[1]; 2] },
            [key] => Range { feature, low: key, high: key, links },
            _ => {
                let (lower, upper) = keys.split_at(keys.len() / 2);
                let links = [lower, upper].map(|half| {
                    let range = self.among(feature, half, links);
                    self.ranges.push(range);
                    Link::Branch(self.first + self.ranges.len() - 1)
                });
                Range { feature, low: 0, high: upper[0] - 1, links }
            }
        }
    }
}

/// The most tests on any way from each range to a leaf. It refuses a cycle.
fn depths(ranges: &[Range]) -> Result<Vec<u32>> {
    let children = |index: usize| {
        ranges[index].links.into_iter().filter_map(|link| match link {
            Link::Branch(child) => Some(child),
            Link::Leaf(_) => None,
        })
    };
    let mut parents = vec![0u32; ranges.len()];
    (0..ranges.len()).flat_map(children).for_each(|child| parents[child] += 1);
    let mut order = Vec::from_iter((0..ranges.len()).filter(|&index| parents[index] == 0));
    for done in 0..ranges.len() {
        ensure!(done < order.len(), InvalidModel, "the nodes of a tree form a cycle");
        for child in children(order[done]) {
            parents[child] -= 1;
            order.extend((parents[child] == 0).then_some(child));
        }
    }
    let mut depths = vec![0; ranges.len()];
    for &index in order.iter().rev() {
        let [yes, no] = ranges[index].links.map(|link| depth(link, &depths));
        depths[index] = 1 + yes.max(no);
    }
    Ok(depths)
}

fn depth(link: Link, depths: &[u32]) -> u32 {
    match link {
        Link::Branch(index) => depths[index],
        Link::Leaf(_) => 0,
    }
}
