//! The two ways in which attributes describe trees, checked and brought to one form.

use despina_kernels::classical::{Aggregate, Branch, Link, Test, Trees, Vote};
use despina_tensor::{Result, bail, ensure, error};

use super::{expect_length, named, reals};
use crate::Attributes;
use crate::attributes::required;

type Comparison = fn(f64) -> Test;

/// In the order of TreeEnsemble's codes, where the leaf's code stands for membership of a set.
const MODES: [(&str, Option<Comparison>); 7] = [
    ("BRANCH_LEQ", Some(Test::AtMost)),
    ("BRANCH_LT", Some(Test::Below)),
    ("BRANCH_GTE", Some(Test::AtLeast)),
    ("BRANCH_GT", Some(Test::Above)),
    ("BRANCH_EQ", Some(Test::Equal)),
    ("BRANCH_NEQ", Some(Test::Unequal)),
    ("LEAF", None),
];

/// Branches and leaves in one table, named by the ids of their tree and their own. The attributes
/// of the votes begin with `prefix`.
pub fn by_id(
    a: &mut Attributes,
    prefix: &str,
    targets: usize,
    aggregate: Aggregate,
) -> Result<Trees> {
    let modes = a.texts("nodes_modes")?.unwrap_or_default();
    let modes = modes.iter().map(|mode| named("nodes_modes", mode, &MODES));
    let modes = modes.collect::<Result<Vec<_>>>()?;
    let count = modes.len();
    let ids = Ids::new(column(a, "nodes_treeids", count)?, column(a, "nodes_nodeids", count)?)?;
    let children =
        [column(a, "nodes_truenodeids", count)?, column(a, "nodes_falsenodeids", count)?];
    let (features, nan_passes) = (features(a, count)?, nan_passes(a, count)?);
    let bounds = floats_or_tensor(a, "nodes_values")?;
    expect_length("nodes_values", bounds.len(), count)?;
    floats_or_tensor(a, "nodes_hitrates")?;

    let (mut links, mut leaves) = (Vec::with_capacity(count), 0);
    for (row, mode) in modes.iter().enumerate() {
        links.push(if mode.is_some() { Link::Branch(row - leaves) } else { Link::Leaf(leaves) });
        leaves += usize::from(mode.is_none());
    }
    let mut branches = Vec::with_capacity(count - leaves);
    for (row, mode) in modes.iter().enumerate() {
        let Some(test) = mode else { continue };
        let child =
            |side: usize| ids.row(ids.trees[row], children[side][row]).map(|row| links[row]);
        branches.push(Branch {
            feature: index("nodes_featureids", features[row], usize::MAX)?,
            test: test(bounds[row]),
            nan_passes: nan_passes[row] != 0,
            links: [child(0)?, child(1)?],
        });
    }

    let name = |suffix: &str| format!("{prefix}_{suffix}");
    let (weights, target_name) = (floats_or_tensor(a, &name("weights"))?, name("ids"));
    let vote_trees = column(a, &name("treeids"), weights.len())?;
    let vote_nodes = column(a, &name("nodeids"), weights.len())?;
    let vote_targets = column(a, &target_name, weights.len())?;
    let mut votes = Vec::with_capacity(weights.len());
    for (at, &weight) in weights.iter().enumerate() {
        // Old exporters give weights to branches too, which no row ends at.
        if let Link::Leaf(leaf) = links[ids.row(vote_trees[at], vote_nodes[at])?] {
            votes.push(Vote {
                leaf,
                target: index(&target_name, vote_targets[at], targets)?,
                weight,
            });
        }
    }
    let roots = ids.roots().into_iter().map(|row| links[row]).collect();
    let base = floats_or_tensor(a, "base_values")?;
    Ok(Trees { roots, branches, leaves, votes, targets, aggregate, base })
}

/// A table of branches and one of leaves, which refer to each other by position.
pub fn by_position(a: &mut Attributes, targets: usize, aggregate: Aggregate) -> Result<Trees> {
    let mut floats = |name| reals(name, &*required(name, a.tensor(name)?)?);
    let (bounds, weights) = (floats("nodes_splits")?, floats("leaf_weights")?);
    let (count, leaves) = (bounds.len(), weights.len());
    let modes = required("nodes_modes", a.tensor("nodes_modes")?)?;
    let Ok(modes) = modes.as_slice::<u8>() else {
        bail!(InvalidModel, "attribute \"nodes_modes\" must hold uint8, not {}", modes.dtype())
    };
    expect_length("nodes_modes", modes.len(), count)?;
    let (features, nan_passes) = (features(a, count)?, nan_passes(a, count)?);
    let mut side = |ids: &str, are_leaves: &str| {
        let pairs = column(a, ids, count)?.into_iter().zip(column(a, are_leaves, count)?);
        let link = |(id, is_leaf)| match is_leaf {
            0 => index(ids, id, count).map(Link::Branch),
            _ => index(ids, id, leaves).map(Link::Leaf),
        };
        pairs.map(link).collect::<Result<Vec<_>>>()
    };
    let yes = side("nodes_truenodeids", "nodes_trueleafs")?;
    let no = side("nodes_falsenodeids", "nodes_falseleafs")?;
    a.tensor("nodes_hitrates")?;
    let members = a.tensor("membership_values")?.map(|sets| reals("membership_values", &sets));
    let members = members.transpose()?.unwrap_or_default();
    let mut sets = members.split_inclusive(|x| x.is_nan());

    let branch = |row: usize| {
        let test = match MODES[index("nodes_modes", modes[row].into(), MODES.len())?].1 {
            Some(test) => test(bounds[row]),
            None => Test::Among(sets.next().map(<[f64]>::to_vec).ok_or_else(|| {
                error!(InvalidModel, "attribute \"membership_values\" has no set for node {row}")
            })?),
        };
        let feature = index("nodes_featureids", features[row], usize::MAX)?;
        Ok(Branch { feature, test, nan_passes: nan_passes[row] != 0, links: [yes[row], no[row]] })
    };
    let branches = (0..count).map(branch).collect::<Result<_>>()?;
    let vote = |(leaf, target)| {
        Ok(Vote { leaf, target: index("leaf_targetids", target, targets)?, weight: weights[leaf] })
    };
    let votes = column(a, "leaf_targetids", leaves)?.into_iter().enumerate().map(vote);
    let votes = votes.collect::<Result<_>>()?;
    let roots = required("tree_roots", a.ints("tree_roots")?)?.into_iter();
    let roots = roots.map(|root| index("tree_roots", root, count).map(Link::Branch));
    let roots = roots.collect::<Result<_>>()?;
    Ok(Trees { roots, branches, leaves, votes, targets, aggregate, base: Vec::new() })
}

/// Finds the row of a node by its ids.
struct Ids {
    trees: Vec<i64>,
    /// The tree, the node and the row, in order.
    sorted: Vec<(i64, i64, usize)>,
}

impl Ids {
    fn new(trees: Vec<i64>, nodes: Vec<i64>) -> Result<Self> {
        let mut sorted = Vec::from_iter((0..trees.len()).map(|row| (trees[row], nodes[row], row)));
        sorted.sort_unstable();
        for pair in sorted.windows(2) {
            let (tree, node, _) = pair[0];
            let distinct = (tree, node) != (pair[1].0, pair[1].1);
            ensure!(distinct, InvalidModel, "tree {tree} has two nodes with the id {node}");
        }
        Ok(Self { trees, sorted })
    }

    fn row(&self, tree: i64, node: i64) -> Result<usize> {
        match self.sorted.binary_search_by_key(&(tree, node), |&(tree, node, _)| (tree, node)) {
            Ok(at) => Ok(self.sorted[at].2),
            Err(_) => bail!(InvalidModel, "tree {tree} has no node {node}"),
        }
    }

    /// The first row of each tree.
    fn roots(&self) -> Vec<usize> {
        let trees = self.sorted.chunk_by(|a, b| a.0 == b.0);
        let mut roots = Vec::from_iter(trees.filter_map(|tree| tree.iter().map(|id| id.2).min()));
        roots.sort_unstable();
        roots
    }
}

fn column(a: &mut Attributes, name: &str, count: usize) -> Result<Vec<i64>> {
    let values = a.ints(name)?.unwrap_or_default();
    expect_length(name, values.len(), count).map(|()| values)
}

fn features(a: &mut Attributes, count: usize) -> Result<Vec<i64>> {
    column(a, "nodes_featureids", count)
}

fn nan_passes(a: &mut Attributes, count: usize) -> Result<Vec<i64>> {
    let name = "nodes_missing_value_tracks_true";
    let flags = a.ints(name)?.filter(|flags| !flags.is_empty()).unwrap_or_else(|| vec![0; count]);
    expect_length(name, flags.len(), count).map(|()| flags)
}

/// A list of floats, or the tensor that holds it in double precision.
fn floats_or_tensor(a: &mut Attributes, name: &str) -> Result<Vec<f64>> {
    let (floats, other) = (a.floats(name)?.unwrap_or_default(), format!("{name}_as_tensor"));
    let Some(tensor) = a.tensor(&other)?.filter(|tensor| !tensor.bytes().is_empty()) else {
        return Ok(floats.into_iter().map(f64::from).collect());
    };
    ensure!(floats.is_empty(), InvalidModel, "it has both attributes {name:?} and {other:?}");
    reals(&other, &tensor)
}

fn index(name: &str, value: i64, limit: usize) -> Result<usize> {
    let index = usize::try_from(value).ok().filter(|&index| index < limit);
    index.ok_or_else(|| error!(InvalidModel, "{value} is out of range in attribute {name:?}"))
}
