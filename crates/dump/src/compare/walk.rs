//! Follows the error along the graph, and tells an operator that adds much from many that add little.

use std::collections::{HashMap, HashSet};
use std::mem::swap;

use despina_tensor::{DType, Result, Tensor, ensure};

use super::matching::Counterparts;
use super::trace::{Operator, Output};
use super::{Metrics, Trace};
use crate::Rounding;

/// An operator that multiplies the error by more than this has made it jump.
const GROWTH: f64 = 10.0;
/// An error may hide for an operator or two, as under a mask. This much of it is remembered past each.
const MEMORY: f64 = 0.7;
/// These pass on no more absolute error than they are given, however small their result is.
const CANCELLING: [&str; 14] = [
    "Add",
    "Sub",
    "Sum",
    "Mean",
    "ReduceMean",
    "AveragePool",
    "GlobalAveragePool",
    "Relu",
    "Clip",
    "Max",
    "Min",
    "Slice",
    "Split",
    "Gather",
];
const MAX_UNSEEN: usize = 8;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The greatest error with which two tensors agree.
    pub tolerance: f64,
    /// The least error that can be a jump. By default it follows from the coarser side's numbers.
    pub jump: Option<f64>,
}

pub struct Comparison {
    pub rows: Vec<Row>,
    pub unmatched: Vec<Unmatched>,
    pub verdict: Verdict,
    /// The runs that have failed, and the results that were not matched, in words.
    pub gaps: Vec<String>,
    pub tolerance: f64,
    pub jump: f64,
    pub rounding: Rounding,
}

/// A number is that of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Agree,
    /// The two were not given the same.
    Inputs(usize),
    Jump(usize),
    /// The first row past the tolerance.
    Drift(usize),
    /// What was matched agrees, but a run has failed, or neither's result was matched.
    Incomplete,
}

/// A tensor that both sides have.
pub struct Row {
    pub operator: String,
    pub name: String,
    pub nodes: Vec<String>,
    /// The nodes that make it on the other side, if that is known and they are others.
    pub other_nodes: Vec<String>,
    /// Some nodes just before it whose outputs the other side lacks.
    pub unseen: Vec<String>,
    pub tensor: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Or else why there are none.
    pub metrics: Result<Metrics, String>,
    pub error: f64,
    /// That of its inputs, unless none was compared.
    pub inherited: Option<f64>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Agrees,
    /// It is so near zero that its inputs' rounding is a large share of it.
    Cancels,
    Differs,
    Jumps,
}

pub struct Unmatched {
    pub tensor: String,
    pub is_subjects: bool,
    pub cause: String,
}

/// What a tensor passes on to those that read it.
#[derive(Clone, Default)]
struct Legacy {
    error: Option<f64>,
    /// Its error, if that is only cancellation.
    noise: f64,
    /// The absolute error that it could explain, if it was compared.
    slack: Option<f64>,
    unseen: Vec<String>,
}

impl Comparison {
    pub fn new(mut subject: Trace, mut reference: Trace, limits: Limits) -> Result<Self> {
        subject.see_through_pairs(&reference);
        reference.see_through_pairs(&subject);
        let rounding = subject.rounding.max(reference.rounding);
        let jump = limits.jump.unwrap_or(one_operators_error(rounding)).max(limits.tolerance);
        let subject_leads = subject.has_graph || !reference.has_graph;
        let (lead, other) =
            if subject_leads { (&subject, &reference) } else { (&reference, &subject) };
        let (rows, unmatched, verdict) = (Vec::new(), Vec::new(), Verdict::Agree);
        let this = Self {
            rows,
            unmatched,
            verdict,
            gaps: Vec::new(),
            tolerance: limits.tolerance,
            jump,
            rounding,
        };
        let mut walk = Walk {
            this,
            subject_leads,
            counterparts: Counterparts::new(lead, other),
            fused_by_other: fused_nodes(other),
            read: lead.operators.iter().flat_map(|op| op.reads.iter().flatten()).collect(),
            legacies: HashMap::new(),
            previous: Legacy::default(),
        };
        lead.operators.iter().try_for_each(|operator| walk.visit(operator))?;

        let Walk { mut this, counterparts, .. } = walk;
        let fused = fused_nodes(lead);
        counterparts.left().for_each(|left| this.miss(left, !subject_leads, &fused));
        for (trace, is_subjects) in [(&subject, true), (&reference, false)] {
            let unreadable = trace.unreadable.iter().cloned();
            this.unmatched.extend(unreadable.map(|(tensor, cause)| Unmatched {
                tensor,
                is_subjects,
                cause,
            }));
        }
        let example = |trace: &Trace| format!("{:?}", trace.names().last().unwrap_or_default());
        ensure!(
            this.rows.iter().any(|row| row.operator != "Data"),
            InvalidInput,
            "the two have no operator's output in common; one has names such as {}, and the other {}",
            example(&subject),
            example(&reference)
        );
        let is_incomplete = this.find_gaps([&subject, &reference]);
        let otherwise = if is_incomplete { Verdict::Incomplete } else { Verdict::Agree };
        Ok(Self { verdict: this.first_difference().unwrap_or(otherwise), ..this })
    }

    /// Returns whether agreement would mean nothing. One side alone may well hold only some layers.
    fn find_gaps(&mut self, traces: [&Trace; 2]) -> bool {
        let mut unmatched_ends = 0;
        for (trace, (side, is_subjects)) in
            traces.iter().zip([("subject", true), ("reference", false)])
        {
            self.gaps.extend(
                trace.failure.iter().map(|error| format!("The {side}'s run failed: {error}.")),
            );
            let last = trace.names().last().filter(|_| trace.has_graph);
            let is_last =
                |one: &&Unmatched| one.is_subjects == is_subjects && Some(&*one.tensor) == last;
            if let Some(Unmatched { tensor, .. }) = self.unmatched.iter().find(is_last) {
                self.gaps.push(format!("The {side}'s last tensor, {tensor:?}, was not matched."));
                unmatched_ends += 1;
            }
        }
        unmatched_ends == 2 || traces.iter().any(|trace| trace.failure.is_some())
    }

    fn miss(
        &mut self,
        (operator, output): (&Operator, &Output),
        is_subjects: bool,
        fused: &HashSet<&str>,
    ) {
        let other = if is_subjects { "reference" } else { "subject" };
        let cause = match fused.contains(&*operator.name) {
            true => format!("the {other} fuses it away"),
            false => format!("the {other} lacks it"),
        };
        let unmatched = Unmatched { tensor: output.name.clone(), is_subjects, cause };
        self.unmatched.extend((!output.is_auxiliary).then_some(unmatched));
    }

    fn first_difference(&self) -> Option<Verdict> {
        let first = |is_it: &dyn Fn(&Row) -> bool| self.rows.iter().position(is_it);
        let inputs = first(&|row| row.operator == "Data" && row.state == State::Differs);
        (inputs.map(Verdict::Inputs))
            .or(first(&|row| row.state == State::Jumps).map(Verdict::Jump))
            .or(first(&|row| row.state == State::Differs).map(Verdict::Drift))
    }
}

fn fused_nodes(trace: &Trace) -> HashSet<&str> {
    let fused = trace.operators.iter().filter(|operator| operator.nodes.len() > 1);
    fused.flat_map(|operator| &operator.nodes).map(String::as_str).collect()
}

/// Several times what rounding gives one sound operator. In `f32` that is below any tolerance.
fn one_operators_error(rounding: Rounding) -> f64 {
    match rounding {
        Rounding::F32 => 0.0,
        Rounding::F16 => 5e-3,
        Rounding::Bf16 => 2e-2,
        Rounding::Quantized => 0.15,
    }
}

struct Walk<'a> {
    this: Comparison,
    subject_leads: bool,
    counterparts: Counterparts<'a>,
    fused_by_other: HashSet<&'a str>,
    /// The leading side's tensors that an operator reads. The others are results.
    read: HashSet<&'a String>,
    legacies: HashMap<&'a str, Legacy>,
    /// That of the last tensor, which stands in for an input that is unknown.
    previous: Legacy,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, operator: &'a Operator) -> Result<()> {
        let given = self.inputs_of(operator);
        for output in &operator.outputs {
            let legacy = match self.counterparts.take(output) {
                Some(counterpart) => self.compare((operator, output), counterpart, &given)?,
                None => {
                    self.this.miss((operator, output), self.subject_leads, &self.fused_by_other);
                    let own = operator.nodes.iter().filter(|_| !output.is_auxiliary);
                    let unseen = given.unseen.iter().chain(own).cloned().collect();
                    // Quantising a tensor that stands for its own result adds nothing.
                    Legacy { slack: given.slack.filter(|_| output.is_auxiliary), unseen, ..given }
                }
            };
            self.previous = Legacy { slack: None, ..legacy.clone() };
            self.legacies.insert(&output.name, legacy);
        }
        Ok(())
    }

    fn inputs_of(&self, operator: &Operator) -> Legacy {
        let Some(reads) = &operator.reads else { return self.previous.clone() };
        let mut all = Legacy { slack: Some(0.0), ..Legacy::default() };
        for input in reads.iter().map(|name| self.legacies.get(&**name).unwrap_or(&self.previous)) {
            all.error = all.error.into_iter().chain(input.error).reduce(f64::max);
            all.noise = all.noise.max(input.noise);
            all.slack = all.slack.zip(input.slack).map(|(sum, slack)| sum + slack);
            let new = Vec::from_iter(input.unseen.iter().filter(|node| !all.unseen.contains(node)));
            all.unseen.extend(new.into_iter().cloned());
        }
        all.unseen.drain(..all.unseen.len().saturating_sub(MAX_UNSEEN));
        all
    }

    fn compare(
        &mut self,
        (operator, output): (&Operator, &Output),
        (other_operator, other): (&Operator, &Output),
        given: &Legacy,
    ) -> Result<Legacy> {
        let (mut subject, mut reference) = (output.values.load()?, other.values.load()?);
        if !self.subject_leads {
            swap(&mut subject, &mut reference);
        }
        let metrics = measure(&subject, &reference);
        let error = metrics.as_ref().map_or(f64::INFINITY, |metrics| metrics.error);
        let inherited = given.error.unwrap_or(0.0);
        let slack = given.slack.filter(|_| CANCELLING.contains(&&*operator.operator));
        let is_explained = match (&metrics, slack) {
            _ if error.is_infinite() => false,
            (Ok(metrics), Some(slack)) => metrics.root_mean_square <= slack,
            _ => error <= GROWTH * given.noise,
        };
        let Comparison { tolerance, jump, .. } = self.this;
        let state = if error <= tolerance {
            State::Agrees
        } else if operator.is_input() {
            State::Differs
        } else if is_explained {
            // Noise that has reached a result is a difference, though no operator's fault.
            let is_harmless = slack.is_some() || self.read.contains(&output.name);
            if inherited <= tolerance && is_harmless { State::Cancels } else { State::Differs }
        } else if error > jump && error > GROWTH * inherited {
            State::Jumps
        } else {
            State::Differs
        };
        let (own, noise) = match state {
            State::Cancels if slack.is_some() => (0.0, error),
            State::Cancels => (0.0, error.min(given.noise)),
            _ => (error, 0.0),
        };
        // Indices and shapes are not rounded, and lend their size to no result.
        let slack = |m: &Metrics| match subject.dtype().is_float() {
            true => 2.0 * (m.root_mean_square + f64::from(f32::EPSILON) * m.magnitude),
            false => 0.0,
        };
        let legacy = Legacy {
            error: Some(own.max(inherited * MEMORY)),
            noise,
            slack: metrics.as_ref().ok().map(slack),
            unseen: Vec::new(),
        };
        let is_new = |node: &String| !operator.nodes.contains(node) && !operator.is_input();
        let other_nodes = Some(&other_operator.nodes).filter(|nodes| nodes.iter().any(is_new));
        self.this.rows.push(Row {
            operator: operator.operator.clone(),
            name: operator.name.clone(),
            nodes: operator.nodes.clone(),
            other_nodes: other_nodes.cloned().unwrap_or_default(),
            unseen: given.unseen.clone(),
            tensor: output.name.clone(),
            dtype: subject.dtype(),
            shape: subject.shape().into(),
            metrics,
            error,
            inherited: given.error,
            state,
        });
        Ok(legacy)
    }
}

/// Axes of size 1 make no difference, and a flat array fits any shape of its size.
fn measure(subject: &Tensor, reference: &Tensor) -> Result<Metrics, String> {
    let [a, b] =
        [subject, reference].map(|t| Vec::from_iter(t.shape().iter().copied().filter(|&n| n != 1)));
    let is_flat = subject.shape().len() == 1 || reference.shape().len() == 1;
    let fits = a == b || (is_flat && a.iter().product::<usize>() == b.iter().product::<usize>());
    if !fits || [subject, reference].iter().any(|tensor| tensor.dtype() == DType::String) {
        return Err(format!("it is {subject:?}, and the reference is {reference:?}"));
    }
    Ok(Metrics::of(subject.view(), reference.view()))
}
