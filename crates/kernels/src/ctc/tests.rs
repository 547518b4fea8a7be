use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::*;
use crate::testing::{each_cpu, guarded, random, same_at_any_thread_count};

struct Problem {
    ctc: CtcLoss,
    log_probs: Vec<f32>,
    targets: Vec<i64>,
    weights: Vec<f32>,
    states: usize,
}

fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let peak = terms.clone().fold(f64::MIN, f64::max);
    peak + terms.map(|term| (term - peak).exp()).sum::<f64>().ln()
}

/// The textbook recursion on logarithms: alpha by frame and state.
fn alphas(rows: &[&[f32]], classes: &[usize]) -> Vec<Vec<f64>> {
    let mut alpha = vec![f64::NEG_INFINITY; classes.len()];
    alpha[0] = 0.0;
    let advance = |row: &&[f32]| {
        let state = |s: usize| {
            let reach = if s >= 2 && classes[s] != classes[s - 2] { 2 } else { 1 };
            log_sum(alpha[s.saturating_sub(reach)..=s].iter().copied()) + f64::from(row[classes[s]])
        };
        alpha = Vec::from_iter((0..classes.len()).map(state));
        alpha.clone()
    };
    rows.iter().map(advance).collect()
}

impl Problem {
    /// Logits are uniform within `spread`, and the blank's are raised by `bias`.
    fn new(lengths: &[(usize, usize)], classes: usize, spread: f32, bias: f32) -> Self {
        let frames = lengths.iter().map(|&(frames, _)| frames).max().unwrap() + 1;
        let (blank, mut rng) = (classes / 2, fastrand::Rng::with_seed(1));
        let mut log_probs = random(frames * lengths.len() * classes);
        for row in log_probs.chunks_mut(classes) {
            row.iter_mut().for_each(|logit| *logit *= spread);
            row[blank] += bias;
            let total = log_sum(row.iter().map(|&logit| logit.into())) as f32;
            row.iter_mut().for_each(|logit| *logit -= total);
        }
        let mut targets = Vec::new();
        let sample = |&(frames, labels): &(usize, usize)| {
            targets.extend((0..labels).map(|_| rng.usize(..classes) as i64));
            CtcSample { frames, labels, first_label: targets.len() - labels }
        };
        let samples = Vec::from_iter(lengths.iter().map(sample));
        let states = 2 * samples.iter().map(|sample| sample.labels).max().unwrap() + 4;
        let (dtype, batch_first, zero_infinity) = (DType::F32, classes % 2 == 1, true);
        let ctc = CtcLoss { dtype, frames, classes, samples, batch_first, blank, zero_infinity };
        Self { ctc, log_probs, targets, weights: random(lengths.len()), states }
    }

    /// The losses, the logarithms of alpha, and the gradient.
    fn reference(&self) -> [Vec<f64>; 3] {
        let Self { ctc, states, .. } = self;
        let mut losses = Vec::new();
        let mut log_alpha = vec![f64::NEG_INFINITY; ctc.samples.len() * ctc.frames * states];
        let mut gradient = vec![0.0; self.log_probs.len()];
        for (index, sample) in ctc.samples.iter().enumerate() {
            let mut classes = vec![ctc.blank];
            for &label in &self.targets[sample.first_label..][..sample.labels] {
                classes.extend([label as usize, ctc.blank]);
            }
            let start = |frame| ctc.rows(index).at(frame).start / size_of::<f32>();
            let row = |frame| &self.log_probs[start(frame)..][..ctc.classes];
            let rows = Vec::from_iter((0..sample.frames).map(row));
            let alpha = alphas(&rows, &classes);
            let reversed = Vec::from_iter(classes.iter().rev().copied());
            let beta = alphas(&Vec::from_iter(rows.iter().rev().copied()), &reversed);
            let total =
                alpha.last().map_or(0.0, |last| log_sum(last.iter().rev().take(2).copied()));
            losses.push(if total.is_finite() { -total } else { 0.0 });
            for (frame, (alpha, beta)) in alpha.iter().zip(beta.iter().rev()).enumerate() {
                log_alpha[(index * ctc.frames + frame) * states..][..alpha.len()]
                    .copy_from_slice(alpha);
                if !total.is_finite() {
                    continue;
                }
                let (gradient, weight) =
                    (&mut gradient[start(frame)..], f64::from(self.weights[index]));
                for (gradient, &log_prob) in gradient.iter_mut().zip(rows[frame]) {
                    *gradient = weight * f64::from(log_prob).exp();
                }
                for ((alpha, beta), &class) in alpha.iter().zip(beta.iter().rev()).zip(&classes) {
                    if alpha.is_finite() {
                        let paths = alpha + beta - f64::from(rows[frame][class]);
                        gradient[class] -= weight * (paths - total).exp();
                    }
                }
            }
        }
        [losses, log_alpha, gradient]
    }

    /// The same three from the kernel, with dirty scratch of exactly the size that it asks for.
    fn run<R: Pod + From<f32> + Into<f64>>(&self, cpu: &Cpu, dtype: DType) -> [Vec<f64>; 3] {
        let (ctc, threads) = (CtcLoss { dtype, ..self.ctc.clone() }, cpu.team.threads());
        let convert = |values: &[f32]| Vec::from_iter(values.iter().map(|&value| R::from(value)));
        let (log_probs, weights) = (convert(&self.log_probs), convert(&self.weights));
        let inputs =
            CtcInputs { log_probs: cast_slice(&log_probs), targets: Indices::I64(&self.targets) };
        let lens = [weights.len(), weights.len() * ctc.frames * self.states, log_probs.len()];
        let mut outputs = lens.map(|len| vec![R::from(f32::NAN); len]);
        let [losses, log_alpha, gradient] = outputs.each_mut().map(|output| cast_slice_mut(output));
        guarded(ctc.loss_scratch(threads) / 4, |scratch| {
            ctc.loss(cpu, inputs, losses, log_alpha, cast_slice_mut(scratch)).unwrap();
        });
        guarded(ctc.gradient_scratch(threads) / 4, |scratch| {
            ctc.gradient(cpu, inputs, cast_slice(&weights), gradient, cast_slice_mut(scratch))
                .unwrap();
        });
        outputs.map(|output| output.into_iter().map(Into::into).collect())
    }

    fn check(&self) {
        let want = self.reference();
        let compare = |got: [Vec<f64>; 3], allowed: f64, cpu: &Cpu| {
            for ((got, want), name) in got.iter().zip(&want).zip(["loss", "alpha", "gradient"]) {
                for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
                    let close =
                        want.is_finite() && (got - want).abs() <= allowed * want.abs().max(1.0);
                    assert!(got == want || close, "{got} for {want} at {at} of {name} on {cpu:?}");
                }
            }
        };
        // A few roundings for each frame, which add up as a random walk does.
        let roundings = 4.0 * (self.ctc.frames as f64).sqrt();
        same_at_any_thread_count(|cpu| {
            let got = self.run::<f32>(cpu, DType::F32);
            compare(got.clone(), roundings * f64::from(f32::EPSILON), cpu);
            got.concat().into_iter().map(|value| value as f32).collect()
        });
        // Here the larger error is that of the reference, whose roundings are of the loss's size.
        let loss = want[0].iter().copied().fold(1.0, f64::max);
        each_cpu(|cpu| {
            compare(self.run::<f64>(cpu, DType::F64), roundings * loss * f64::EPSILON, cpu)
        });
    }
}

#[test]
fn every_length_around_the_edges_of_vectors_and_blocks_matches_the_textbook() {
    let lengths = (0..35).flat_map(|labels| [(labels, labels), (2 * labels + 1, labels)]);
    let lengths = Vec::from_iter(lengths.chain([(40, 0), (1, 2)]));
    for classes in [1, 3, 16, 37] {
        Problem::new(&lengths, classes, 2.0, 0.0).check();
    }
}

#[test]
fn states_far_below_the_peak_of_their_frame_still_count() {
    for (spread, bias) in [(1.7, 0.0), (9.0, 0.0), (1.7, 8.0), (300.0, 0.0)] {
        Problem::new(&[(1000, 200)], 32, spread, bias).check();
    }
}

#[test]
fn classes_that_are_ruled_out_have_no_gradient() {
    for ruled_out in [f32::NEG_INFINITY, -1e30] {
        let mut problem = Problem::new(&[(30, 4), (50, 18)], 6, 2.0, 0.0);
        problem.log_probs.iter_mut().step_by(17).for_each(|log_prob| *log_prob = ruled_out);
        assert!(problem.reference()[0].iter().all(|loss| (1.0..1e3).contains(loss)));
        problem.check();
    }
}

#[test]
fn a_nan_spoils_its_own_sample_alone() {
    let mut problem = Problem::new(&[(40, 5), (40, 5)], 6, 2.0, 0.0);
    problem.log_probs[problem.ctc.rows(0).at(10).start / 4 + problem.targets[2] as usize] =
        f32::NAN;
    each_cpu(|cpu| {
        for [losses, _, gradient] in
            [problem.run::<f32>(cpu, DType::F32), problem.run::<f64>(cpu, DType::F64)]
        {
            assert!(losses[0].is_nan() && losses[1].is_finite(), "{losses:?} on {cpu:?}");
            let blank = |frame, sample| gradient[problem.ctc.rows(sample).at(frame).start / 4 + 3];
            assert!((0..40).all(|frame| blank(frame, 0).is_nan() && blank(frame, 1).is_finite()));
        }
    });
}
