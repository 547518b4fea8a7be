//! Kernels with known answers on each core, and patterns in memory.

use std::hint::black_box;
use std::time::{Duration, Instant};

use despina_kernels::cores::{self, Confinement};
use despina_kernels::{
    Activation, Cpu, Epilogue, Isa, MatrixProduct, Packing, Team, activate, activate_f64,
};
use despina_tensor::{Buffer, Result};
use fastrand::Rng;

pub struct CoreReport {
    /// `None` where the system does not let a process choose.
    pub core: Option<usize>,
    pub rounds: u64,
    /// The names of the tests that have failed.
    pub failures: Vec<&'static str>,
}

pub struct MemoryReport {
    pub bytes: usize,
    pub wrong_words: u64,
}

type Test = fn(&Cpu, &mut Rng) -> bool;

const TESTS: [(&str, Test); 5] = [
    ("product", product),
    ("activation", activation),
    ("integer", integer),
    ("crc", crc),
    ("copy", copy),
];

/// The instruction set that models would use.
pub fn isa() -> Result<Isa> {
    Ok(despina_runtime::host(1)?.isa)
}

/// Tests each core in turn, for about `each`, and at least for one round.
pub fn test_cores(isa: Isa, each: Duration) -> Vec<CoreReport> {
    let usable = cores::usable();
    let unnamed = usable.is_empty().then_some(None);
    let test = |core| {
        let _pinned = Confinement::pin(core);
        test_here(&Cpu::new(isa, &Team::new(1)), core, each)
    };
    usable.iter().copied().map(Some).chain(unnamed).map(test).collect()
}

pub(crate) fn passes_here(isa: Isa) -> bool {
    test_here(&Cpu::new(isa, &Team::new(1)), None, Duration::ZERO).failures.is_empty()
}

fn test_here(cpu: &Cpu, core: Option<usize>, time: Duration) -> CoreReport {
    let (start, mut rng) = (Instant::now(), Rng::with_seed(0));
    let mut report = CoreReport { core, rounds: 0, failures: Vec::new() };
    while report.rounds == 0 || start.elapsed() < time {
        for (name, test) in TESTS {
            if !test(cpu, &mut rng) && !report.failures.contains(&name) {
                report.failures.push(name);
            }
        }
        report.rounds += 1;
    }
    report
}

/// Whole numbers, whose sums use every bit of a mantissa and lose none. The powers of two move them
/// through the exponents. The integer units give the answer.
fn product(cpu: &Cpu, rng: &mut Rng) -> bool {
    let (rows, depth, columns) = (24, 16, 128);
    let [a, b] = [rows * depth, depth * columns]
        .map(|len| Vec::from_iter((0..len).map(|_| rng.i32(-1023..=1023))));
    let scales = [(); 2].map(|()| 2f32.powi(rng.i32(-50..50)));
    let [left, right] = [(&a, scales[0]), (&b, scales[1])]
        .map(|(ints, scale)| Vec::from_iter(ints.iter().map(|&x| x as f32 * scale)));
    let packing = Packing::matrices(1, depth, columns, false);
    let (mut packed, mut output) =
        (vec![0.0; packing.packed_len(cpu.isa)], vec![0.0; rows * columns]);
    packing.pack(cpu, &right, &mut packed);
    MatrixProduct { matrices: 1, rows, depth, columns }.run(
        cpu,
        [&left, &packed],
        &|_| [0; 2],
        &Epilogue::default(),
        &mut output,
    );
    output.iter().enumerate().all(|(at, &found)| {
        let terms = a[at / columns * depth..][..depth]
            .iter()
            .zip(b[at % columns..].iter().step_by(columns));
        found == terms.map(|(a, b)| a * b).sum::<i32>() as f32 * scales[0] * scales[1]
    })
}

/// The vector units against scalar ones in `f64`. The kernels promise three roundings.
fn activation(cpu: &Cpu, rng: &mut Rng) -> bool {
    let input = Vec::from_iter((0..256).map(|_| rng.f32() * 8.0 + 0.25));
    let wide = Vec::from_iter(input.iter().map(|&x| f64::from(x)));
    [Activation::Sigmoid, Activation::Tanh, Activation::Gelu, Activation::Sqrt].into_iter().all(
        |function| {
            let (mut found, mut expected) = (vec![0.0; input.len()], vec![0.0; input.len()]);
            activate(cpu, function, &input, &mut found);
            activate_f64(cpu, function, &wide, &mut expected);
            let allowed = 8.0 * f64::from(f32::EPSILON);
            found
                .iter()
                .zip(expected)
                .all(|(&found, expected)| (f64::from(found) / expected - 1.0).abs() <= allowed)
        },
    )
}

/// Division undoes multiplication.
fn integer(_: &Cpu, rng: &mut Rng) -> bool {
    (0..256).all(|_| {
        let (a, b) = (u128::from(rng.u64(..)), u128::from(rng.u64(1..)));
        let rest = u128::from(rng.u64(..)) % b;
        let whole = black_box(a * b + rest);
        (whole / black_box(b), whole % black_box(b)) == (a, rest)
    })
}

/// The instruction against the polynomial's definition.
fn crc(_: &Cpu, rng: &mut Rng) -> bool {
    let bytes = Vec::from_iter((0..256).map(|_| rng.u8(..)));
    let bit = |crc: u32, _| crc >> 1 ^ (crc & 1).wrapping_neg() & 0x82f6_3b78;
    crc32c::crc32c(&bytes)
        == !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), bit))
}

/// Through the caches, at any alignment.
fn copy(_: &Cpu, rng: &mut Rng) -> bool {
    let mut bytes = vec![0; 1 << 16];
    rng.fill(&mut bytes);
    let part = &bytes[rng.usize(..64)..];
    black_box(part.to_vec()) == part
}

/// Writes each pattern over all of `bytes` before it reads any back. Every bit is tried as 0 and as 1,
/// and each word holds its own number once, which shows two addresses that are one.
pub fn test_memory(bytes: usize) -> Result<MemoryReport> {
    let mut memory = Buffer::zeroed(bytes - bytes % 8)?;
    Ok(MemoryReport {
        bytes: memory.len(),
        wrong_words: count_wrong_words(bytemuck::cast_slice_mut(&mut memory), |_| {}),
    })
}

fn count_wrong_words(words: &mut [u64], meanwhile: impl Fn(&mut [u64])) -> u64 {
    const ALTERNATE: u64 = 0x5555_5555_5555_5555;
    let patterns: [fn(u64) -> u64; 3] =
        [|_| ALTERNATE, |_| !ALTERNATE, |at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15)];
    let mut wrong = 0;
    for pattern in patterns {
        words.iter_mut().zip(0..).for_each(|(word, at)| *word = pattern(at));
        meanwhile(black_box(words));
        wrong += words.iter().zip(0..).filter(|&(&word, at)| word != pattern(at)).count() as u64;
    }
    wrong
}

#[cfg(test)]
mod tests {
    use despina_kernels::{Tile, TileHook};

    use super::*;

    struct StuckBit(u32);

    impl TileHook for StuckBit {
        fn tile(&self, mut tile: Tile<'_>) {
            for row in tile.rows.clone() {
                let sum = &mut tile.row(row)[3];
                *sum = f32::from_bits(sum.to_bits() | 1 << self.0);
            }
        }
    }

    #[test]
    fn any_bit_that_is_stuck_in_one_lane_is_found() {
        let team = Team::new(1);
        for isa in Isa::available() {
            assert!(passes_here(isa));
        }
        for bit in 0..32 {
            let cpu = Cpu { hook: Some(&StuckBit(bit)), ..Cpu::new(Isa::best(), &team) };
            let mut rng = Rng::with_seed(0);
            assert!((0..20).any(|_| !product(&cpu, &mut rng)), "bit {bit}");
        }
    }

    #[test]
    fn a_stuck_cell_and_two_addresses_that_are_one_are_found() {
        let mut words = [0; 64];
        assert_eq!(count_wrong_words(&mut words, |_| {}), 0);
        assert!(count_wrong_words(&mut words, |words| words[9] &= !4) > 0);
        assert!(count_wrong_words(&mut words, |words| words[9] = words[41]) > 0);
    }
}
