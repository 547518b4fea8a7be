//! What the kernels' tests share.

use std::cell::RefCell;
use std::fmt::Debug;

use crate::{Cpu, Isa, Packing, Team, Window, WindowAxis};

/// Uniform in -1..1. Each test has a thread, and so a sequence, of its own.
pub fn random(len: usize) -> Vec<f32> {
    thread_local!(static RNG: RefCell<fastrand::Rng> = const { RefCell::new(fastrand::Rng::with_seed(7)) });
    RNG.with_borrow_mut(|rng| (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect())
}

pub fn each_cpu(test: impl Fn(&Cpu)) {
    let team = Team::new(2);
    Isa::available().for_each(|isa| test(&Cpu::new(isa, &team)));
}

/// Runs `test` on every instruction set, and checks that the thread count changes no bit.
pub fn same_at_any_thread_count(test: impl Fn(&Cpu) -> Vec<f32>) {
    for isa in Isa::available() {
        let bits = |threads| {
            let result = test(&Cpu::new(isa, &Team::new(threads)));
            Vec::from_iter(result.into_iter().map(f32::to_bits))
        };
        assert!(bits(1) == bits(7), "{isa:?} depends on the thread count");
    }
}

/// What `kernel` writes to an unaligned output between two sentinels.
pub fn guarded(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    const GUARD: usize = 67;
    const SENTINEL: f32 = -12345.0;
    let mut memory = vec![SENTINEL; len + 2 * GUARD];
    kernel(&mut memory[GUARD..][..len]);
    let output = memory.drain(GUARD..GUARD + len).collect();
    assert!(memory.iter().all(|&guard| guard == SENTINEL), "a write outside the output");
    output
}

pub fn packed(cpu: &Cpu, packing: Packing, source: &[f32]) -> Vec<f32> {
    guarded(packing.packed_len(cpu.isa), |packed| packing.pack(cpu, source, packed))
}

/// Allows one rounding at magnitude 1 for each of `terms` terms, and a few for the rest.
pub fn assert_close(got: &[f32], want: &[f64], terms: usize, case: &dyn Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    let allowed = (terms + 4) as f64 * f64::from(f32::EPSILON);
    for (at, (&got, want)) in got.iter().zip(want).enumerate() {
        assert!((f64::from(got) - want).abs() <= allowed, "{got} for {want} at {at} of {case:?}");
    }
}

pub fn random_window(rng: &mut fastrand::Rng, channels: usize) -> Window {
    let mut axis = |longest: usize| {
        let (taps, stride) = ([1, 1, 2, 3, 3, 5, 7][rng.usize(..7)], [1, 1, 2, 3][rng.usize(..4)]);
        let dilation = [1, 1, 1, 2][rng.usize(..4)];
        let span = (taps - 1) * dilation + 1;
        let (padding, after) = (rng.usize(..span), rng.usize(..span));
        let input = rng.usize(1..longest).max(span.saturating_sub(padding + after));
        let output = (input + padding + after - span) / stride + 1;
        WindowAxis { input, output, taps, stride, dilation, padding }
    };
    Window { z: WindowAxis::FLAT, y: axis(5), x: axis(20), batch: rng.usize(1..3), channels }
}

/// One in four has three axes.
pub fn random_volume(rng: &mut fastrand::Rng, channels: usize) -> Window {
    let (window, z) = (random_window(rng, channels), random_window(rng, channels).y);
    if z.taps < 7 && rng.usize(..4) == 0 { Window { z, ..window } } else { window }
}

/// The index of each tap of an output pixel's window that is not padding, and its input pixel.
pub fn taps(Window { z, y, x, .. }: &Window, pixel: usize) -> Vec<(usize, usize)> {
    let (sheet, row, column) =
        (pixel / (y.output * x.output), pixel / x.output % y.output, pixel % x.output);
    let place = |axis: &WindowAxis, output: usize, tap: usize| {
        let at = (output * axis.stride + tap * axis.dilation).checked_sub(axis.padding)?;
        (at < axis.input).then_some(at)
    };
    let tap = |tap: usize| {
        let z_at = place(z, sheet % z.output, tap / (y.taps * x.taps))?;
        let (y_at, x_at) = (place(y, row, tap / x.taps % y.taps)?, place(x, column, tap % x.taps)?);
        Some((tap, ((sheet / z.output * z.input + z_at) * y.input + y_at) * x.input + x_at))
    };
    (0..z.taps * y.taps * x.taps).filter_map(tap).collect()
}
