use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use despina::{Buffer, Observer, RunOptions, Step};
use despina_compiler::{FusedGraph, Settings};
use despina_kernels::{Arithmetic, Isa, Stage, Tile, TileHook};
use despina_ops::Host;
use despina_runtime::{Memory, Planner, Watchers, execute, load_weights};

use super::*;

#[derive(Default)]
struct Recorder(HashMap<String, Tensor>);

impl Observer for Recorder {
    fn before(&mut self, step: &Step<'_>) -> Result<()> {
        assert_eq!(step.outputs().count(), 0);
        step.inputs().try_for_each(|(name, tensor)| {
            let tensor = tensor.to_tensor()?;
            assert!(
                self.0.get(name).is_none_or(|written| written.bytes() == tensor.bytes()),
                "{name}"
            );
            self.0.insert(name.into(), tensor);
            Ok(())
        })
    }

    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        for (name, tensor) in step.outputs() {
            self.0.insert(name.into(), tensor.to_tensor()?);
        }
        Ok(())
    }
}

#[test]
fn an_observer_reads_tensors_in_the_models_layout() {
    let (case, mut recorder) = (Case::of("convnet"), Recorder::default());
    let session = open("convnet", &Options::new());
    let outputs =
        session.run_with(&case.feed(), RunOptions::new().observer(&mut recorder)).unwrap();
    assert_eq!(outputs[0].bytes(), case.run(&session).bytes());
    // The convolution reads the image channels last, and the recorder saw the same image again.
    assert_eq!(recorder.0["image"].bytes(), case.inputs[0].1.bytes());
    let (pooled, means) = (&recorder.0["Relu_10_out"], &recorder.0["GlobalAveragePool_11_out"]);
    assert_eq!(pooled.shape(), [2, 12, 6, 5]);
    for (channel, mean) in
        pooled.as_slice::<f32>().unwrap().chunks(30).zip(means.as_slice::<f32>().unwrap())
    {
        assert!((channel.iter().sum::<f32>() / 30.0 - mean).abs() <= mean * 1e-6);
    }
}

#[test]
fn an_observer_gets_a_tensor_without_its_padding_under_another_name() {
    let case = Case::of("encoder");
    let [whole, skipping] = [false, true].map(|skips| {
        let (session, mut recorder) =
            (open("encoder", &Options::new().skip_padding(skips)), Recorder::default());
        session.run_with(&case.feed(), RunOptions::new().observer(&mut recorder)).unwrap();
        recorder.0
    });
    let differs = |name: &&String| {
        whole.get(*name).is_some_and(|tensor| tensor.bytes() != skipping[*name].bytes())
    };
    assert_eq!(Vec::from_iter(skipping.keys().filter(differs)), ["output"]);
    let renamed = skipping.keys().filter_map(|name| name.strip_prefix("live rows of "));
    assert!(renamed.filter(|name| whole.contains_key(*name)).count() >= 6, "one for each product");
}

struct Stopper<'a>(&'a AtomicBool);

impl Observer for Stopper<'_> {
    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        match step.nodes().next() {
            Some("MaxPool_3") => Err(Error::new(ErrorKind::Internal, "the observer objects")),
            _ => {
                self.0.store(true, Ordering::Relaxed);
                Ok(())
            }
        }
    }
}

#[test]
fn an_observer_or_a_flag_can_end_the_run() {
    let (case, session, flag) =
        (Case::of("convnet"), open("convnet", &Options::new()), AtomicBool::new(false));
    let run = |cancel: &AtomicBool| {
        session
            .run_with(&case.feed(), RunOptions::new().cancel(cancel).observer(&mut Stopper(&flag)))
    };
    assert_refused(run(&flag), ErrorKind::Cancelled, "cancelled");
    assert_refused(run(&AtomicBool::new(false)), ErrorKind::Internal, "the observer objects");
}

/// Counts the sums of each stage.
#[derive(Default)]
struct Census(Mutex<[usize; 3]>);

impl TileHook for Census {
    fn tile(&self, tile: Tile<'_>) {
        let stage =
            [Stage::Product, Stage::Scores, Stage::Context].iter().position(|&s| s == tile.stage);
        self.0.lock().unwrap()[stage.unwrap()] += tile.rows.len() * tile.columns.len();
    }
}

#[test]
fn the_tile_hook_sees_every_product_on_every_instruction_set() {
    let encoder = [2 * 19 * (5 * 24 + 70), 2 * 2 * 19 * 19, 2 * 19 * 24];
    let convnet = [2 * (12 * (11 * 9 + 2 * 6 * 5) + 10), 0, 0];
    let wide = [9 * 9 * 128 + 8 * 8 * 256, 0, 0];
    for (name, sums) in [("encoder", encoder), ("convnet", convnet), ("wide", wide)] {
        let (source, _retained, _) =
            despina_compiler::open(&path(&format!("{name}.onnx")), &Settings::default()).unwrap();
        for isa in Isa::available() {
            let host = Host { isa, threads: 2, arithmetic: Arithmetic::default() };
            let planner = Planner::new(&FusedGraph::new(&source), host, usize::MAX);
            let case = Case::of(name);
            let plan = planner.plan(case.shapes().into_iter()).unwrap();
            let [mut weights, mut work] = [planner.program.weight_size, plan.work_size]
                .map(|size| Buffer::zeroed(size).unwrap());
            load_weights(&planner, &mut weights, &|_, _| ()).unwrap();

            let (census, mut output) = (
                Census::default(),
                Tensor::zeros(case.answer.dtype(), case.answer.shape()).unwrap(),
            );
            let memory = Memory {
                inputs: &case.views(),
                outputs: &mut [output.bytes_mut()],
                weights: &weights,
                work: &mut work,
            };
            execute(
                &planner,
                &plan,
                memory,
                Watchers { hook: Some(&census), ..Watchers::default() },
            )
            .unwrap();
            case.check(&output);
            assert_eq!(*census.0.lock().unwrap(), sums, "{name} {isa:?}");
        }
    }
}
