//! Filling weight memory.

use despina_compiler::{Program, Weight};
use despina_kernels::{Cpu, Team};
use despina_ops::Host;
use despina_tensor::memory::HUGE_PAGE;
use despina_tensor::{Buffer, Context, Result};

use crate::Planner;

const SMALL_PAGE: usize = 4096;

/// Memory for a caller who brings none. What is not packed, such as embeddings, is only looked up.
pub fn weight_memory(program: &Program) -> Result<Buffer> {
    let memory = Buffer::zeroed(program.weight_size)?;
    let tables = program.weights.iter().filter(|weight| weight.packing.is_none());
    tables.for_each(|table| memory.prefer_small_pages(table.range.clone()));
    Ok(memory)
}

/// Reads and packs one constant at a time, so the peak is the weight memory and the largest of
/// them. `progress` is given the bytes done, and of all.
pub fn load_weights(
    Planner { target: host, program, .. }: &Planner<Host>,
    memory: &mut [u8],
    progress: &dyn Fn(u64, u64),
) -> Result<()> {
    crate::check_memory("weight", memory, program.weight_size)?;
    let team = Team::new(host.threads);
    // Page faults are much of a load, so all the threads take them together, first.
    Cpu::new(host.isa, &team).for_each_part(
        &mut memory[..program.weight_size],
        HUGE_PAGE,
        |_, part| {
            part.iter_mut().step_by(SMALL_PAGE).for_each(|byte| *byte = 0);
        },
    );
    let to_pack = program.weights.iter().filter(|weight| weight.packing.is_some());
    let mut unpacked =
        Buffer::zeroed(to_pack.map(|weight| weight.constant.bytes()).max().unwrap_or(0))?;
    let total = program.weights.iter().map(|weight| weight.constant.bytes() as u64).sum();
    let mut done = 0;
    for Weight { name, constant, packing, range } in &program.weights {
        let (target, place) = (&mut memory[range.clone()], || format!("weights {name:?}"));
        if let Some(packing) = packing {
            let unpacked = &mut unpacked[..constant.bytes()];
            constant.read(unpacked).context(place)?;
            packing.pack_bytes(&Cpu::new(host.isa, &team), unpacked, target);
        } else {
            constant.read(target).context(place)?;
        }
        done += constant.bytes() as u64;
        progress(done, total);
    }
    Ok(())
}
