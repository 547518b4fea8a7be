use std::sync::Mutex;

use super::Strassen;
use crate::activation::tests::reference;
use crate::testing::{each_cpu, guarded, packed, random, same_at_any_thread_count};
use crate::{
    Activation, Convolution, Cpu, Epilogue, Matrix, MatrixProduct, Packing, Tile, TileHook, Window,
    WindowAxis,
};

/// Of any size, since those that would gain are slow to check.
fn multiply(
    cpu: &Cpu,
    size: [usize; 3],
    [left, right]: [&[f32]; 2],
    epilogue: &Epilogue,
) -> Vec<f32> {
    let (strassen, [rows, depth, columns]) = (Strassen(size), size);
    let right = packed(cpu, Packing::matrices(1, depth, columns, false).surveyed(), right);
    let mut scratch = vec![f32::NAN; strassen.scratch_len(cpu.isa, cpu.team.threads())];
    guarded(rows * columns, |out| {
        strassen.multiply(cpu, [left, &right], epilogue, [&mut scratch, out])
    })
}

fn sums([rows, depth, columns]: [usize; 3], [left, right]: [&[f32]; 2]) -> Vec<f64> {
    let term = |at: usize, k: usize| {
        f64::from(left[at / columns * depth + k]) * f64::from(right[k * columns + at % columns])
    };
    (0..rows * columns).map(|at| (0..depth).map(|k| term(at, k)).sum()).collect()
}

/// Each row by itself, relative to its own length.
fn assert_rows_close(got: &[f32], want: &[f64], columns: usize) {
    assert_eq!(got.len(), want.len());
    for (row, (got, want)) in got.chunks(columns).zip(want.chunks(columns)).enumerate() {
        let error: f64 = got.iter().zip(want).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
        let length: f64 = want.iter().map(|value| value * value).sum();
        assert!(error.sqrt() <= 3e-6 * length.sqrt(), "row {row}: {error} of {length}");
    }
}

#[test]
fn products_match_the_reference_at_every_edge() {
    let edges = (1..=27).map(|rows| [rows, 32, [128, 131, 200][rows % 3]]);
    let large = [[49, 864, 128], [301, 64, 150], [61, 1600, 140]];
    for (case, size @ [rows, depth, columns]) in edges.chain(large).enumerate() {
        let [left, right, bias, residual] =
            [rows * depth, depth * columns, columns, rows * columns].map(random);
        let activation = [Activation::Identity, Activation::Relu, Activation::Gelu][case / 3 % 3];
        let terms = Some(Matrix { data: &residual, stride: columns });
        let epilogue = Epilogue { scale: 0.5, bias: Some(&bias), residual: terms, activation };
        let mut want = sums(size, [&left, &right]);
        for (at, sum) in want.iter_mut().enumerate() {
            let offset = f64::from(bias[at % columns]) + f64::from(residual[at]);
            *sum = reference(activation, *sum * 0.5 + offset);
        }
        same_at_any_thread_count(|cpu| {
            let got = multiply(cpu, size, [&left, &right], &epilogue);
            assert_rows_close(&got, &want, columns);
            got
        });
    }
}

#[test]
fn a_row_is_as_accurate_beside_a_far_larger_one_and_zeros_stay_zeros() {
    let size @ [rows, depth, columns] = [24, 64, 128];
    let (mut left, right) = (random(rows * depth), random(depth * columns));
    for (row, values) in left.chunks_mut(depth).enumerate() {
        let factor = [1e30, 1.0, 0.0, 1e-25, 3e3][row % 5];
        values.iter_mut().for_each(|value| *value *= factor);
    }
    let want = sums(size, [&left, &right]);
    each_cpu(|cpu| {
        assert_rows_close(
            &multiply(cpu, size, [&left, &right], &Epilogue::default()),
            &want,
            columns,
        )
    });
}

#[test]
fn what_is_not_finite_reaches_only_its_own_row_or_column() {
    let size @ [rows, depth, columns] = [50, 64, 256];
    let (mut left, mut right) = (random(rows * depth), random(depth * columns));
    (left[3 * depth + 5], left[40 * depth + 60]) = (f32::NAN, f32::INFINITY);
    right[7 * columns + 130] = f32::NEG_INFINITY;
    let want = sums(size, [&left, &right]);
    same_at_any_thread_count(|cpu| {
        let got = multiply(cpu, size, [&left, &right], &Epilogue::default());
        for (at, (&got, &want)) in got.iter().zip(&want).enumerate() {
            let same = f64::from(got) == want || (got.is_nan() && want.is_nan());
            assert!(same || (f64::from(got) - want).abs() < 1e-4, "{got} for {want} at {at}");
        }
        got.iter().map(|&value| if value.is_nan() { f32::NAN } else { value }).collect()
    });
}

/// Each sum by itself, relative to its own terms, as a plain sum is accurate.
fn assert_sums_close(size: [usize; 3], operands: [&[f32]; 2]) {
    let [left, right] = operands.map(|values| Vec::from_iter(values.iter().map(|x| x.abs())));
    let (want, bounds) = (sums(size, operands), sums(size, [&left, &right]));
    same_at_any_thread_count(|cpu| {
        let got = multiply(cpu, size, operands, &Epilogue::default());
        for (at, ((&got, want), bound)) in got.iter().zip(&want).zip(&bounds).enumerate() {
            assert!((f64::from(got) - want).abs() <= 1e-5 * bound, "{got} for {want} at {at}");
        }
        got
    });
}

#[test]
fn features_and_columns_of_very_different_sizes_lose_no_accuracy() {
    let size @ [rows, depth, columns] = [36, 64, 256];
    let scale = |values: &mut [f32], factor: f32, chosen: &dyn Fn(usize) -> bool| {
        values.iter_mut().enumerate().filter(|(at, _)| chosen(*at)).for_each(|(_, x)| *x *= factor)
    };
    // A huge feature, whose weights are tiny or zero in all the columns or in some.
    for (feature, weights, every) in
        [(1.7e9, 0.0, 1), (1e4, 1e-4, 1), (1e6, 1e-6, 1), (1e9, 0.0, 7)]
    {
        let (mut left, mut right) = (random(rows * depth), random(depth * columns));
        scale(&mut left, feature, &|at| at % depth == 5);
        scale(&mut right, weights, &|at| at / columns == 5 && at % every == 0);
        if every > 1 {
            right[5 * columns..][..columns]
                .iter_mut()
                .for_each(|x| *x = x.ceil() - f32::from(*x < 0.0));
            left.iter_mut().skip(5).step_by(depth).for_each(|x| *x = feature.copysign(*x));
        }
        assert_sums_close(size, [&left, &right]);
    }
    for factor in [0.0, 1e-3, 1e5] {
        let mut right = random(depth * columns);
        scale(&mut right, factor, &|at| at % columns == 131);
        assert_sums_close(size, [&random(rows * depth), &right]);
    }
    // A bank of narrow filters, over a spectrum that spans many decades.
    let spectrum = Vec::from_iter(random(rows * depth).iter().map(|x| (12.0 * x).exp()));
    let mut bank = vec![1.0; depth * columns];
    scale(&mut bank, 0.0, &|at| (at / columns).abs_diff(at % columns / 4) > 1);
    assert_sums_close(size, [&spectrum, &bank]);
}

/// Records each sum, and adds to it.
struct Spy(Mutex<Vec<(usize, usize, f32)>>, f32);

impl TileHook for Spy {
    fn tile(&self, mut tile: Tile<'_>) {
        for row in tile.rows.clone() {
            for (column, sum) in tile.columns.clone().zip(tile.row(row)) {
                self.0.lock().unwrap().push((row, column, *sum));
                *sum += self.1;
            }
        }
    }
}

#[test]
fn the_hook_sees_each_sum_once_and_changes_only_what_it_writes() {
    let size @ [rows, depth, columns] = [27, 64, 150];
    let (mut left, right, bias) = (random(rows * depth), random(depth * columns), random(columns));
    left[20 * depth] = f32::INFINITY;
    let epilogue =
        Epilogue { scale: 2.0, bias: Some(&bias), residual: None, activation: Activation::Tanh };
    each_cpu(|cpu| {
        let watch = |spy: &Spy| {
            multiply(&Cpu { hook: Some(spy), ..*cpu }, size, [&left, &right], &epilogue)
        };
        let spy = Spy(Mutex::default(), 0.0);
        assert_eq!(watch(&spy), multiply(cpu, size, [&left, &right], &epilogue));
        let mut seen = spy.0.into_inner().unwrap();
        seen.sort_by_key(|&(row, column, _)| (row, column));
        let bare = multiply(cpu, size, [&left, &right], &Epilogue::default());
        assert_eq!(Vec::from_iter(seen.iter().map(|sum| sum.2)), bare);
        let pushed = watch(&Spy(Mutex::default(), 1e6));
        assert!(pushed[..20 * columns].iter().all(|&value| value == 1.0));
    });
}

#[test]
fn convolutions_match_the_direct_ones() {
    let axis = |input: usize, taps: usize, stride: usize, padding: usize| {
        let output = (input + 2 * padding - taps) / stride + 1;
        WindowAxis { input, output, taps, stride, dilation: 1, padding }
    };
    let flat = WindowAxis::FLAT;
    let cases = [
        (flat, axis(41, 3, 2, 0), 32),
        (axis(7, 3, 2, 1), axis(9, 3, 2, 1), 32),
        (axis(5, 1, 2, 0), axis(8, 2, 2, 0), 48),
        (flat, axis(9, 2, 1, 1), 1040),
    ];
    for (y, x, channels) in cases {
        let window = Window { batch: 2, channels, z: flat, y, x };
        let conv = Convolution { window, groups: 1, filters: 130 };
        let [input, weights] = [window.input_pixels() * channels, conv.depth() * 130].map(random);
        let (strassen, len) = (Strassen(conv.size()), window.output_pixels() * 130);
        same_at_any_thread_count(|cpu| {
            let (weights, epilogue) =
                (packed(cpu, conv.packing().surveyed(), &weights), Epilogue::default());
            let direct = guarded(len, |out| conv.run(cpu, [&input, &weights], &epilogue, out));
            let mut scratch = vec![f32::NAN; strassen.scratch_len(cpu.isa, cpu.team.threads())];
            let got = guarded(len, |out| {
                strassen.convolve(&conv, cpu, [&input, &weights], &epilogue, [&mut scratch, out])
            });
            assert_rows_close(&got, &Vec::from_iter(direct.into_iter().map(f64::from)), 130);
            got
        });
    }
}

#[test]
fn only_large_products_of_even_depth_suit() {
    let suits = |matrices, rows, depth, columns| {
        Strassen::for_matrices(&MatrixProduct { matrices, rows, depth, columns }).is_some()
    };
    assert!(suits(1, 128, 1536, 384) && suits(1, 197, 768, 50257));
    assert!(!suits(1, 16, 768, 768) && !suits(1, 3000, 513, 512) && !suits(1, 3000, 512, 80));
    assert!(!suits(2, 128, 768, 768));
}
