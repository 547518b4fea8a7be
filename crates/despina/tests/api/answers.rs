use despina::{DType, ErrorKind::InvalidInput, Profile, RunOptions};

use super::*;

#[test]
fn answers_match_onnx_runtime_with_and_without_fusion() {
    for name in MODELS {
        let case = Case::of(name);
        for fusion in [true, false] {
            case.check(&case.run(&open(name, &Options::new().fusion(fusion))));
        }
    }
}

#[test]
fn exported_patterns_fuse() {
    let encoder = "Slice Gather Gather Add LayerNormalization Cast Sub Mul MatMul+Add MatMul+Add \
        MatMul+Add Attention MatMul+Add+Add LayerNormalization MatMul+Add+Gelu MatMul+Add+Add LayerNormalization";
    let convnet = "Relayout Conv+BatchNormalization+Relu MaxPool Conv+BatchNormalization+Relu \
        Conv+BatchNormalization+Add+Relu GlobalAveragePool Gemm";
    for (name, expected) in [("encoder", encoder), ("convnet", convnet)] {
        let mut profile = Profile::new();
        open(name, &Options::new())
            .run_with(&Case::of(name).feed(), RunOptions::new().observer(&mut profile))
            .unwrap();
        assert_eq!(
            Vec::from_iter(profile.steps().iter().map(|step| &*step.operator)).join(" "),
            expected
        );
    }
}

fn large_inputs(name: &str, rng: &mut fastrand::Rng) -> Case {
    let mut case = Case::of(name);
    let (batch, size) = (rng.usize(1..9), rng.usize(20..33));
    for (_, input) in &mut case.inputs {
        *input = if input.dtype() == DType::I64 {
            Tensor::from_slice(
                &[batch, size],
                &Vec::from_iter((0..batch * size).map(|_| rng.i64(0..2))),
            )
        } else {
            Tensor::from_slice(
                &[batch, 3, size, 50],
                &Vec::from_iter((0..batch * size * 150).map(|_| rng.f32())),
            )
        }
        .unwrap();
    }
    case
}

#[test]
fn neither_the_thread_count_nor_other_callers_change_a_bit() {
    for name in MODELS {
        let alone = open(name, &Options::new().threads(1));
        for threads in [2, 3, 16] {
            let shared = open(name, &Options::new().threads(threads));
            let caller = |seed: u64| {
                let mut rng = fastrand::Rng::with_seed(seed);
                for case in (0..6).map(|_| large_inputs(name, &mut rng)) {
                    assert!(
                        case.run(&shared).bytes() == case.run(&alone).bytes(),
                        "{name} x{threads}"
                    );
                }
            };
            caller(0);
            std::thread::scope(|scope| {
                (1..4).for_each(|seed| drop(scope.spawn(move || caller(seed))))
            });
        }
    }
}

#[test]
fn bad_inputs_are_named_and_the_session_goes_on() {
    let (session, case) = (open("encoder", &Options::new()), Case::of("encoder"));
    let ints = |shape: &[usize], value: i64| {
        Tensor::from_slice(shape, &vec![value; shape.iter().product()]).unwrap()
    };
    let (good, floats) = (ints(&[1, 4], 1), Tensor::zeros(DType::F32, &[1, 4]).unwrap());
    let cases: [(&[(&str, &Tensor)], &str); 9] = [
        (&[("ids", &good)], r#"input "mask" is missing"#),
        (&[("ids", &good), ("ids", &good)], r#"input "ids" is given twice"#),
        (&[("id", &good)], r#"no input "id"; its inputs are ["ids", "mask"]"#),
        (&[("ids", &floats), ("mask", &good)], r#"input "ids" must be int64, not float32"#),
        (
            &[("ids", &ints(&[4], 1)), ("mask", &good)],
            "must have the shape [batch, tokens], not [4]",
        ),
        (
            &[("ids", &good), ("mask", &ints(&[1, 5], 1))],
            r#"axis "tokens" has size 4 in input "ids" and 5"#,
        ),
        (
            &[("ids", &ints(&[1, 4], 50)), ("mask", &good)],
            "(Gather): index 50 is out of range for an axis of size 50",
        ),
        (&[("ids", &ints(&[1, 4], i64::MIN)), ("mask", &good)], "is out of range"),
        (
            &[("ids", &ints(&[1, 33], 1)), ("mask", &ints(&[1, 33], 1))],
            "[1, 33, 24] and [1, 32, 24] do not broadcast",
        ),
    ];
    for (inputs, cause) in cases {
        let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (*name, tensor.view())));
        assert_refused(session.run(&inputs), InvalidInput, cause);
    }
    assert_refused(
        session.run_with(&case.feed(), RunOptions::new().outputs(&["out"])),
        InvalidInput,
        "no output \"out\"",
    );
    for output in session.run_with(&case.feed(), RunOptions::new().outputs(&["output"; 2])).unwrap()
    {
        case.check(&output);
    }
}

#[test]
fn an_empty_batch_gives_an_empty_answer() {
    let image = Tensor::zeros(DType::F32, &[0, 3, 8, 8]).unwrap();
    let outputs = open("convnet", &Options::new()).run(&[("image", image.view())]).unwrap();
    assert_eq!(outputs[0].shape(), [0, 10]);
}
