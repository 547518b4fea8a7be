//! Resizing on the CPU. The tables are made in scratch, where the limit on memory covers them.

use std::ops::AddAssign;

use bytemuck::Pod;
use despina_kernels::{Cpu, Interpolation, Nearest};
use despina_tensor::DType;

use super::tables::{Axis, Blend, Method, Rounding};
use crate::{Kernel, elements_mut};

/// `axes` are in the order in which they are stored.
pub(super) fn prepare(axes: Vec<Axis>, method: Method, dtype: DType, fill: f32) -> Kernel {
    match method {
        _ if axes.iter().all(Axis::is_kept) => Kernel::new(|call| {
            let input = call.inputs.get::<u8>(0);
            call.cpu.for_each_part(call.outputs[0], 64, |first, output| {
                output.copy_from_slice(&input[first * 64..][..output.len()]);
            });
        }),
        Method::Nearest(rounding) => nearest(axes, rounding, dtype, fill),
        Method::Blend(blend) if dtype == DType::F32 => blended::<f32>(
            &axes,
            blend,
            fill,
            |x| x as f32,
            |pass, cpu, from, to| pass.run(cpu, from, to),
        ),
        Method::Blend(blend) => {
            blended::<f64>(&axes, blend, fill, |x| x, |pass, cpu, from, to| pass.run(cpu, from, to))
        }
    }
}

fn nearest(mut axes: Vec<Axis>, rounding: Rounding, dtype: DType, fill: f32) -> Kernel {
    let mut block = 1;
    while let Some(axis) = axes.pop_if(|axis| axis.is_kept()) {
        block *= axis.input;
    }
    let nearest =
        Nearest { axes: axes.iter().map(|axis| [axis.input, axis.output]).collect(), block };
    // Only floats are cropped.
    let fill = match dtype {
        DType::F32 => fill.to_ne_bytes().to_vec(),
        DType::F64 => f64::from(fill).to_ne_bytes().to_vec(),
        _ => vec![0; dtype.size()],
    };
    let len = axes.iter().map(|axis| axis.output).sum::<usize>();
    let kernel = Kernel::new(move |call| {
        let sources = &mut elements_mut::<usize>(call.scratch)[..len];
        let mut start = 0;
        for axis in &axes {
            axis.nearest(rounding, &mut sources[start..start + axis.output]);
            start += axis.output;
        }
        nearest.run(call.cpu, sources, &fill, call.inputs.get(0), call.outputs[0]);
    });
    kernel.with_scratch_bytes(len.saturating_mul(size_of::<usize>()))
}

/// One axis at a time.
struct Pass {
    axis: Axis,
    inner: usize,
    /// Of its output.
    len: usize,
}

/// Axes that shrink go first and outermost first, and those that grow innermost first, so that the
/// passes with short rows, which are slow, have the fewest elements.
fn passes(axes: &[Axis]) -> Vec<Pass> {
    let shrinks = |&index: &usize| axes[index].output < axes[index].input;
    let resized = (0..axes.len()).filter(|&index| !axes[index].is_kept());
    let order =
        resized.clone().filter(shrinks).chain(resized.rev().filter(|index| !shrinks(index)));
    let mut shape = Vec::from_iter(axes.iter().map(|axis| axis.input));
    let pass = |index: usize| {
        shape[index] = axes[index].output;
        Pass {
            axis: axes[index],
            inner: shape[index + 1..].iter().product(),
            len: shape.iter().product(),
        }
    };
    order.map(pass).collect()
}

fn blended<T: Pod + AddAssign + Send + Sync>(
    axes: &[Axis],
    blend: Blend,
    fill: f32,
    narrow: impl Fn(f64) -> T + Copy + Send + Sync + 'static,
    run: fn(Interpolation<T>, &Cpu, &[T], &mut [T]),
) -> Kernel {
    let passes = passes(axes);
    let weight_count = move |axis: &Axis| axis.output.saturating_mul(blend.taps(axis));
    let most = |len: &dyn Fn(&Axis) -> usize| passes.iter().map(|pass| len(&pass.axis)).max();
    // Results between passes take turns in two buffers.
    let between = |turn: usize| {
        passes[..passes.len() - 1].iter().skip(turn).step_by(2).map(|pass| pass.len).max()
    };
    let parts = [
        (most(&|axis| axis.output), size_of::<usize>()),
        (most(&weight_count), size_of::<T>()),
        (between(0), size_of::<T>()),
        (between(1), size_of::<T>()),
    ];
    let parts = parts.map(|(len, size)| {
        len.unwrap_or(0).saturating_mul(size).checked_next_multiple_of(64).unwrap_or(usize::MAX)
    });
    let kernel = Kernel::new(move |call| {
        let mut scratch = call.scratch;
        let [sources, weights, even, odd] =
            parts.map(|bytes| scratch.split_off_mut(..bytes).expect("planned"));
        let (mut next, mut previous) = (elements_mut::<T>(even), elements_mut::<T>(odd));
        for (index, &Pass { ref axis, inner, len }) in passes.iter().enumerate() {
            let sources = &mut elements_mut(sources)[..axis.output];
            let weights = &mut elements_mut(weights)[..weight_count(axis)];
            blend.fill_tables(axis, (sources, weights), narrow);
            let pass = Interpolation {
                input: axis.input,
                inner,
                sources,
                weights,
                fill: narrow(fill.into()),
            };
            let input = if index == 0 { call.inputs.get(0) } else { &*previous };
            let last = index + 1 == passes.len();
            run(
                pass,
                call.cpu,
                input,
                if last { elements_mut(call.outputs[0]) } else { &mut next[..len] },
            );
            (next, previous) = (previous, next);
        }
    });
    kernel.with_scratch_bytes(parts.into_iter().fold(0, usize::saturating_add))
}
