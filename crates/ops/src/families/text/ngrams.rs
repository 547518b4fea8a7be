//! TfIdfVectorizer: counting the n-grams of a vocabulary in rows of tokens.

use std::collections::HashMap;
use std::sync::Arc;

use despina_tensor::{DType, Dim, Result, bail, ensure};

use crate::attributes::required;
use crate::eager::Unplanned;
use crate::families::ml::{FindText, expect_length, expect_samples, named};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

const LABEL: &str = "TfIdfVectorizer";

pub fn vectorizer(a: &mut Attributes) -> Result<Form> {
    let (ints, texts) = (a.ints("pool_int64s")?, a.texts("pool_strings")?);
    let (pool, words) = match (ints.unwrap_or_default(), texts.unwrap_or_default()) {
        (ints, texts) if ints.is_empty() == texts.is_empty() => {
            bail!(
                InvalidModel,
                "it must have one of the attributes \"pool_int64s\" and \"pool_strings\""
            )
        }
        (ints, texts) if texts.is_empty() => (ints, None),
        (_, texts) => {
            let mut positions = HashMap::new();
            let ids =
                texts.into_iter().zip(0..).map(|(word, at)| *positions.entry(word).or_insert(at));
            (ids.collect(), Some(FindText { positions, absent: -1 }))
        }
    };
    let op = CountNgrams(Arc::new(Vocabulary::read(a, &pool)?));
    expanded(move |g, inputs| {
        let tokens = inputs[0].expect("a mandatory input");
        let ids = match (words, g.dtype(tokens)) {
            (Some(words), DType::String) => g.apply(LABEL, Unplanned(words), inputs)?[0],
            (None, DType::I32 | DType::I64) => g.cast(tokens, DType::I64)?,
            (_, dtype) => {
                bail!(InvalidModel, "the input is {dtype}, and the pool is of another type")
            }
        };
        g.apply(LABEL, op, &[Some(ids)])
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Count,
    Weight,
    WeightedCount,
}

/// The n-grams as a trie, whose root is node 0.
#[derive(Debug)]
struct Vocabulary {
    children: HashMap<(usize, i64), usize>,
    /// For each node, the output column and the weight of the n-gram that ends there.
    columns: Vec<Option<(usize, f32)>>,
    width: usize,
    /// The most tokens that may be skipped between each two of an n-gram.
    skips: usize,
    mode: Mode,
}

impl Vocabulary {
    fn read(a: &mut Attributes, pool: &[i64]) -> Result<Self> {
        let modes = [("TF", Mode::Count), ("IDF", Mode::Weight), ("TFIDF", Mode::WeightedCount)];
        let mode = named("mode", &required("mode", a.text("mode")?)?, &modes)?;
        let mut size = |name| Ok(sizes(name, &[required(name, a.int(name)?)?])?[0]);
        let [least, most, skips]: [Result<usize>; 3] =
            ["min_gram_length", "max_gram_length", "max_skip_count"].map(&mut size);
        let (lengths, skips) = (least?..=most?, skips?);
        let valid = !lengths.is_empty() && !lengths.contains(&0);
        ensure!(valid, InvalidModel, "n-grams cannot have the lengths {lengths:?}");
        let mut list = |name| sizes(name, &required(name, a.ints(name)?)?);
        let (mut starts, targets) = (list("ngram_counts")?, list("ngram_indexes")?);
        starts.push(pool.len());
        let mut ngrams = Vec::new();
        for (length, bounds) in (1..).zip(starts.windows(2)) {
            let Some(run) = pool.get(bounds[0]..bounds[1]).filter(|run| run.len() % length == 0)
            else {
                bail!(
                    InvalidModel,
                    "attribute \"ngram_counts\" marks no whole {length}-grams in the pool"
                )
            };
            ngrams.extend(run.chunks(length));
        }
        expect_length("ngram_indexes", targets.len(), ngrams.len())?;
        let width = targets.iter().max().map_or(0, |last| last.saturating_add(1));
        let weights = a.floats("weights")?.filter(|_| mode != Mode::Count).unwrap_or_default();
        if !weights.is_empty() {
            expect_length("weights", weights.len(), ngrams.len())?;
        }

        let (mut children, mut columns) = (HashMap::new(), vec![None]);
        for (at, (ngram, column)) in ngrams.into_iter().zip(targets).enumerate() {
            if lengths.contains(&ngram.len()) {
                let end = ngram.iter().fold(0, |node, &token| {
                    *children.entry((node, token)).or_insert_with(|| {
                        columns.push(None);
                        columns.len() - 1
                    })
                });
                let weight = weights.get(at).copied().unwrap_or(1.0);
                let is_new = columns[end].replace((column, weight)).is_none();
                ensure!(is_new, InvalidModel, "the n-gram of column {column} is in the pool twice");
            }
        }
        Ok(Self { children, columns, width, skips, mode })
    }

    fn count(&self, tokens: &[i64], output: &mut [f32]) {
        output.fill(0.0);
        let mut record = |node: usize| {
            let Some((column, weight)) = self.columns[node] else { return };
            output[column] = weight + if self.mode == Mode::Weight { 0.0 } else { output[column] };
        };
        for (start, &token) in tokens.iter().enumerate() {
            let Some(&first) = self.children.get(&(0, token)) else { continue };
            record(first);
            for step in 1..=self.skips.min(tokens.len()) + 1 {
                tokens[start..].iter().step_by(step).skip(1).try_fold(first, |node, &token| {
                    self.children.get(&(node, token)).copied().inspect(|&node| record(node))
                });
            }
        }
    }
}

fn sizes(name: &str, values: &[i64]) -> Result<Vec<usize>> {
    ensure!(values.iter().all(|&x| x >= 0), InvalidModel, "attribute {name:?} cannot be negative");
    Ok(values.iter().map(|&x| x as usize).collect())
}

#[derive(Debug)]
struct CountNgrams(Arc<Vocabulary>);

impl Op for CountNgrams {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_samples(&inputs[0])?;
        let rows = &inputs[0].shape[..inputs[0].rank() - 1];
        Ok(vec![Fact::new(DType::F32, [rows, &[Dim::of(self.0.width)]].concat())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        /// A look-up takes about as long as writing this many elements.
        const LOOKUP_COST: usize = 32;
        let (vocabulary, length) =
            (self.0.clone(), *site.inputs[0].sizes().last().expect("inferred"));
        let (width, cost) = (vocabulary.width, vocabulary.width + length * LOOKUP_COST);
        Kernel::new(move |call| {
            let (tokens, output) = (call.inputs.get::<i64>(0), elements_mut(call.outputs[0]));
            call.cpu.for_each_costly_part(output, width, cost, |first, output| {
                for (row, output) in (first..).zip(output.chunks_mut(width)) {
                    vocabulary.count(&tokens[row * length..][..length], output);
                }
            });
        })
    }
}
