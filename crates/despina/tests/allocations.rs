//! A run on planned shapes allocates nothing, on the caller's thread or on any worker.

use std::alloc::System;

use despina::{
    AxisRange, Buffer, DType, GearKind, Gears, Interface, Model, Options, Precision, Tensor,
};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() -> despina::Result<()> {
    // Large enough for the work to be split among threads.
    for (name, shape) in
        [("encoder", &[24, 32][..]), ("convnet", &[2, 3, 96, 96]), ("wide", &[2, 16, 20, 20])]
    {
        let f32 = [(1, true), (2, true), (4, false)].map(|run| (run, Precision::F32));
        let bf16 = [(2, true), (4, false)].map(|run| (run, Precision::Bf16));
        for ((threads, fusion), precision) in f32.into_iter().chain(bf16) {
            let options = Options::new().threads(threads).fusion(fusion).precision(precision);
            let model = Model::open(format!("tests/models/{name}.onnx"), &options)?;
            let session = model.load_in(Buffer::zeroed(model.weight_size())?)?;
            let inputs = model.inputs().iter().map(|input| Tensor::zeros(input.dtype, shape));
            let inputs = inputs.collect::<despina::Result<Vec<_>>>()?;
            let inputs = Vec::from_iter(inputs.iter().map(Tensor::view));

            let planning = Region::new(ALLOCATOR);
            let plan = model.plan(&vec![shape; inputs.len()])?;
            assert!(planning.change().allocations > 0, "the counter does not count");
            let mut work = Buffer::zeroed(plan.work_size())?;
            let mut output = Buffer::zeroed(plan.output_size(0))?;

            let running = Region::new(ALLOCATOR);
            for _ in 0..3 {
                session.run_in(&inputs, &mut [&mut output], &mut work, None)?;
            }
            assert_eq!(
                running.change(),
                Stats::default(),
                "{name} in {precision} on {threads} threads"
            );
            assert!(output.iter().any(|&byte| byte != 0));
        }
    }
    every_gear_keeps_its_plan()?;
    [Precision::F32, Precision::Bf16].into_iter().try_for_each(skipping_padding)?;
    println!("planned runs allocate nothing: ok");
    Ok(())
}

fn skipping_padding(precision: Precision) -> despina::Result<()> {
    let options = Options::new().threads(2).precision(precision).skip_padding(true);
    let (model, shape) = (Model::open("tests/models/encoder.onnx", &options)?, [24, 32]);
    let (session, plan) = (model.load()?, model.plan(&[&shape[..]; 2])?);
    let mask = Vec::from_iter((0..24 * 32).map(|at| i64::from(at % 32 <= at / 32)));
    let (ids, mask) = (Tensor::zeros(DType::I64, &shape)?, Tensor::from_slice(&shape, &mask)?);
    let mut work = Buffer::zeroed(plan.work_size())?;
    let mut output = Buffer::zeroed(plan.output_size(0))?;
    let running = Region::new(ALLOCATOR);
    session.run_in(&[ids.view(), mask.view()], &mut [&mut output], &mut work, None)?;
    assert_eq!(running.change(), Stats::default(), "with padding skipped");
    Ok(())
}

fn every_gear_keeps_its_plan() -> despina::Result<()> {
    let (mut interface, batches) = (Interface::default(), 1..=Gears::MAX);
    let [channels, side] = [3, 4].map(AxisRange::exactly);
    interface.input_shapes.push(("image".into(), vec![AxisRange::ANY, channels, side, side]));
    interface.gears = Some((GearKind::Batch, batches.clone().map(|batch| vec![batch]).collect()));
    let model = Model::open("tests/models/convnet.onnx", &Options::new().interface(interface))?;
    let session = model.load()?;
    let mut work = Buffer::zeroed(model.work_size()?)?;
    let mut output = Buffer::zeroed(Gears::MAX * 10 * 4)?;
    for batch in batches {
        let image = Tensor::zeros(DType::F32, &[batch, 3, 4, 4])?;
        let running = Region::new(ALLOCATOR);
        session.run_in(&[image.view()], &mut [&mut output], &mut work, None)?;
        assert_eq!(running.change(), Stats::default(), "a batch of {batch}");
    }
    Ok(())
}
