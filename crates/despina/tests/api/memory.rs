use std::sync::Arc;

use despina::ErrorKind::{InvalidInput, OutOfMemory};
use despina::{Buffer, Model};
use despina_compiler::{FusedGraph, Settings};
use despina_kernels::{Arithmetic, Isa};
use despina_ops::Host;
use despina_runtime::Planner;

use super::*;

/// Memory that holds NaNs, so that a kernel that counted on zeros would show.
fn dirty(len: usize) -> Buffer {
    let mut buffer = Buffer::zeroed(len).unwrap();
    buffer.fill(0xff);
    buffer
}

#[test]
fn the_stated_sizes_are_enough_and_one_byte_less_is_refused() {
    for name in MODELS {
        let (model, case) =
            (Model::open(path(&format!("{name}.onnx")), &Options::new()).unwrap(), Case::of(name));
        assert_refused(
            model.load_in(dirty(model.weight_size() - 1)),
            InvalidInput,
            "the weight memory has",
        );
        let session = model.load_in(dirty(model.weight_size())).unwrap();

        let plan = model.plan(&case.shapes()).unwrap();
        let (size, bytes) = (plan.work_size(), plan.output_size(0));
        let (mut work, mut output) = (dirty(size + 64), dirty(bytes + 64));
        let run = |work: &mut [u8], output: &mut [u8]| {
            session.run_in(&case.views(), &mut [output], work, None)
        };
        assert_refused(
            run(&mut work[..size - 1], &mut output),
            InvalidInput,
            "the work memory has",
        );
        assert_refused(run(&mut work[4..], &mut output), InvalidInput, "multiple of 64 bytes");
        assert_refused(
            run(&mut work, &mut output[..bytes - 1]),
            InvalidInput,
            "the buffer for output \"output\" has",
        );
        assert_refused(run(&mut work, &mut output[1..]), InvalidInput, "multiple of 4 bytes");

        run(&mut work, &mut output).unwrap();
        assert!(work[size..].iter().chain(&output[bytes..]).all(|&byte| byte == 0xff));
        case.check(
            &Tensor::from_bytes(case.answer.dtype(), plan.output_shape(0), &output[..bytes])
                .unwrap(),
        );
    }
}

#[test]
fn the_work_size_needs_fixed_shapes() {
    let open = |options: &Options| Model::open(path("encoder.onnx"), options);
    let model = open(&Options::new()).unwrap();
    assert_refused(model.work_size(), InvalidInput, "open shape [batch, tokens] of input \"ids\"");
    for options in [
        Options::new().input_shape("ids", &[2, 8]),
        Options::new().axis_size("batch", 2).axis_size("tokens", 8),
    ] {
        assert!(open(&options).unwrap().work_size().unwrap() > 0);
    }
    let both = Options::new().input_shape("ids", &[2, 8]).input_shape("mask", &[2, 9]);
    assert_refused(open(&both), InvalidInput, "axis \"tokens\" is given both 8 and 9");
    assert_refused(open(&Options::new().input_shape("ids", &[2])), InvalidInput, "does not fit");
}

#[test]
fn sizes_past_the_limit_or_past_counting_are_refused() {
    let open =
        |limit| Model::open(path("convnet.onnx"), &Options::new().memory_limit(limit)).unwrap();
    assert_refused(open(1000).load(), OutOfMemory, "the memory limit is 1000");
    assert_refused(
        open(1 << 20).plan(&[&[64, 3, 64, 64]]),
        OutOfMemory,
        "the memory limit is 1048576",
    );
    for size in [1 << 22, 1 << 29, 1 << 32, usize::MAX] {
        assert_eq!(open(usize::MAX).plan(&[&[1, 3, size, size]]).unwrap_err().kind(), OutOfMemory);
    }
}

#[test]
fn the_plan_cache_keeps_the_recent_and_is_bounded() {
    let (source, _retained, _) =
        despina_compiler::open(&path("convnet.onnx"), &Settings::default()).unwrap();
    let host = Host { isa: Isa::best(), threads: 1, arithmetic: Arithmetic::default() };
    let planner = Planner::new(&FusedGraph::new(&source), host, usize::MAX);
    let plan =
        |width: usize| Arc::downgrade(&planner.plan([&[1, 3, 8, width][..]].into_iter()).unwrap());
    let favourite = plan(1);
    let others = Vec::from_iter((2..200).map(|width| {
        assert!(plan(1).ptr_eq(&favourite));
        plan(width)
    }));
    assert_eq!(others.iter().filter(|plan| plan.strong_count() > 0).count(), 63);
}

#[test]
fn a_session_lets_go_of_the_bytes_that_it_was_loaded_from() {
    let bytes: Arc<[u8]> = std::fs::read(path("encoder.onnx")).unwrap().into();
    let session = Model::from_bytes(bytes.clone(), &Options::new()).unwrap().load().unwrap();
    assert_eq!(Arc::strong_count(&bytes), 1);
    assert_refused(session.model().load(), InvalidInput, "open the model again");
    let case = Case::of("encoder");
    case.check(&case.run(&session));
}
