//! A run on planned shapes allocates nothing, on the caller's thread or on any worker.

use std::alloc::System;

use despina::{Buffer, Model, Options, Tensor};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() -> despina::Result<()> {
    // Large enough for the work to be split among threads.
    for (name, shape) in [("encoder", &[24, 32][..]), ("convnet", &[2, 3, 96, 96])] {
        for (threads, fusion) in [(1, true), (2, true), (4, false)] {
            let options = Options::new().threads(threads).fusion(fusion);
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
            assert_eq!(running.change(), Stats::default(), "{name} on {threads} threads");
            assert!(output.iter().any(|&byte| byte != 0));
        }
    }
    println!("planned runs allocate nothing: ok");
    Ok(())
}
