//! Holds the engine to ONNX Runtime on one graph, in results and in speed.

use std::time::{Duration, Instant};

use despina::{DType, RunOptions, Tensor, TensorInfo};

use super::{Graph, samples};
use crate::backend::{self, Library, Session, Views};
use crate::{Result, Settings, failure, require};

/// The two take turns, so that a change in the machine's load falls on both.
const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(40);
/// ONNX does not say how these draw their numbers, even from a seed.
const RANDOM: [&str; 6] = [
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
];

/// One graph on both, with the same inputs and the same number of threads.
pub struct Comparison {
    /// The name and shape of each input.
    pub inputs: Vec<(String, Vec<usize>)>,
    pub threads: usize,
    pub difference: Difference,
    /// The median time of a run on the engine, and on ONNX Runtime. None if the engine failed.
    pub times: Option<[Duration; 2]>,
}

pub enum Difference {
    /// In the output where it is largest, over the largest magnitude that ONNX Runtime gives there.
    Relative { size: f64, output: String },
    /// The outputs are of other shapes or texts, or the engine failed.
    Mismatch(String),
    /// The graph draws random numbers, so its outputs cannot be compared.
    Random,
}

pub(super) fn compare(graph: &Graph, library: &Library, settings: &Settings) -> Result<Comparison> {
    let is_compiled = graph.file.extension().is_some_and(|extension| extension == "om");
    require!(!is_compiled, "ONNX Runtime does not read .om files");
    let ours = despina::Session::open(&graph.file, &backend::options(&graph.config, settings)?)?;
    let (ports, threads) = (ours.model().inputs(), ours.model().threads());
    let mut theirs = Session::open(library, &graph.file, threads)?;
    let specs = graph.signature.outputs.iter().chain(&graph.signature.state_outputs);
    let mut outputs: Vec<_> = specs.map(|spec| &*spec.name).collect();
    outputs.sort_unstable();
    outputs.dedup();

    let (inputs, expected) = find_inputs(graph, ports, &mut theirs, &outputs)?;
    let views = views(ports, &inputs);
    let run = || ours.run_with(&views, RunOptions::new().outputs(&outputs));
    let (difference, times) = match run() {
        Err(error) => (Difference::Mismatch(format!("only the engine fails: {error}")), None),
        Ok(found) => {
            let operators = ours.model().operators();
            let difference = match RANDOM.iter().any(|&name| operators.contains_key(name)) {
                true => Difference::Random,
                false => largest_difference(&outputs, &found, &expected),
            };
            let mut run_ours = || Ok(run().map(drop)?);
            let mut run_theirs = || theirs.run_and_discard(&views, &outputs);
            (difference, Some(median_times([&mut run_ours, &mut run_theirs])?))
        }
    };
    let inputs = views.iter().map(|(name, view)| ((*name).into(), view.shape().into())).collect();
    Ok(Comparison { inputs, threads, difference, times })
}

fn views<'a>(ports: &'a [TensorInfo], tensors: &'a [Tensor]) -> Box<Views<'a>> {
    ports.iter().zip(tensors).map(|(port, tensor)| (&*port.name, tensor.view())).collect()
}

/// Inputs on which ONNX Runtime runs, and its outputs: without a NaN, if any sample gives such.
fn find_inputs(
    graph: &Graph,
    ports: &[TensorInfo],
    reference: &mut Session,
    outputs: &[&str],
) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let (mut first_failure, mut with_nan, mut tries_left) = (None, None, 4);
    for sample in samples::all() {
        let ran = sample.make(ports, Some(&graph.signature)).and_then(|inputs| {
            reference.run(&views(ports, &inputs), outputs).map(|made| (inputs, made))
        });
        match ran {
            Ok(ran) if ran.1.iter().flat_map(numbers).any(f64::is_nan) => {
                with_nan.get_or_insert(ran);
                tries_left -= 1;
            }
            Ok(ran) => return Ok(ran),
            Err(error) => drop(first_failure.get_or_insert(error)),
        }
        if tries_left == 0 {
            break;
        }
    }
    with_nan.ok_or_else(|| {
        let cause = first_failure.map(|error| error.message).unwrap_or_default();
        failure!(InvalidArgument, "it runs on none of the made-up inputs; on the first, {cause}")
    })
}

fn largest_difference(names: &[&str], found: &[Tensor], expected: &[Tensor]) -> Difference {
    let (mut largest, mut output) = (0.0, names.first().copied().unwrap_or_default());
    for ((name, ours), theirs) in names.iter().zip(found).zip(expected) {
        let quoted = crate::Quoted(name);
        if ours.shape() != theirs.shape() {
            let (ours, theirs) = (ours.shape(), theirs.shape());
            return Difference::Mismatch(format!("output {quoted} is {ours:?}, not {theirs:?}"));
        }
        if let (Ok(ours), Ok(theirs)) = (ours.strings(), theirs.strings())
            && ours.ne(theirs)
        {
            return Difference::Mismatch(format!("output {quoted} has other strings"));
        }
        let size = relative_difference(&numbers(ours), &numbers(theirs));
        if size > largest {
            (largest, output) = (size, name);
        }
    }
    Difference::Relative { size: largest, output: output.to_owned() }
}

/// Infinite if a NaN or an infinity is on one side only.
fn relative_difference(found: &[f64], expected: &[f64]) -> f64 {
    let gap = |(&a, &b): (&f64, &f64)| match a == b || a.is_nan() && b.is_nan() {
        true => 0.0,
        false if a.is_nan() || b.is_nan() => f64::INFINITY,
        false => (a - b).abs(),
    };
    let largest = found.iter().zip(expected).map(gap).fold(0.0, f64::max);
    let scale = expected.iter().filter(|b| b.is_finite()).fold(0.0, |most, b| b.abs().max(most));
    if scale == 0.0 { largest } else { largest / scale }
}

/// None for text.
fn numbers(tensor: &Tensor) -> Vec<f64> {
    let mut numbers = Vec::new();
    if tensor.dtype() != DType::String {
        despina_dump::for_each_block([tensor.view()], |[block]| numbers.extend(block));
    }
    numbers
}

fn median_times(mut runs: [&mut dyn FnMut() -> Result<()>; 2]) -> Result<[Duration; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (run, times) in runs.iter_mut().zip(&mut times) {
            // The first run of a turn finds the other's data in the caches, and its own threads asleep.
            run()?;
            let turn = Instant::now();
            loop {
                let start = Instant::now();
                run()?;
                times.push(start.elapsed());
                if turn.elapsed() >= TURN {
                    break;
                }
            }
        }
    }
    Ok(times.map(|mut times| {
        times.sort_unstable();
        times[times.len() / 2]
    }))
}
