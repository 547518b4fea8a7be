//! Each test runs on every instruction set of the machine, and so on AVX-512 BF16 where it exists.

use std::sync::Mutex;

use half::bf16;

use super::Bf16Product;
use crate::Activation::{Clip, Gelu, Identity, Relu};
use crate::activation::tests::reference;
use crate::testing::{
    assert_close, each_cpu, guarded, packed, random, random_volume, same_at_any_thread_count, taps,
};
use crate::{
    Activation, Convolution, Cpu, Epilogue, Isa, Matrix, MatrixProduct, Packing, Tile, TileHook,
    Window, WindowAxis,
};

const ACTIVATIONS: [Activation; 4] = [Identity, Relu, Clip { low: -0.5, high: 0.25 }, Gelu];

fn rounded(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| bf16::from_f32(value).to_f64()).collect()
}

/// Scratch starts as NaNs, so that a kernel that counted on zeros would show.
fn run(
    cpu: &Cpu,
    (product, packing): (&Bf16Product, Packing),
    [left, right]: [&[f32]; 2],
    operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
    epilogue: &Epilogue,
) -> Vec<f32> {
    let (right, size, mut got) = (packed(cpu, packing, right), product.size, Vec::new());
    guarded(product.scratch_len(cpu.isa), |scratch| {
        scratch.fill(f32::from_bits(u32::MAX));
        got = guarded(size.matrices * size.rows * size.columns, |output| {
            product.run(cpu, [left, &right], operands, epilogue, [scratch, output]);
        });
    });
    got
}

fn multiply(cpu: &Cpu, [rows, depth, columns]: [usize; 3], inputs: [&[f32]; 2]) -> Vec<f32> {
    let size = MatrixProduct { matrices: 1, rows, depth, columns };
    let packing = Bf16Product::matrix_packing(1, depth, columns, false).unwrap();
    let product = Bf16Product::matrices(size, rows * depth);
    run(cpu, (&product, packing), inputs, &|_| [0; 2], &Epilogue::default())
}

/// Records each sum with its matrix, row and column.
#[derive(Default)]
struct Spy(Mutex<Vec<([usize; 3], f32)>>);

impl TileHook for Spy {
    fn tile(&self, mut tile: Tile<'_>) {
        for row in tile.rows.clone() {
            let (matrix, columns) = (tile.matrix, tile.columns.clone());
            let sums =
                columns.zip(tile.row(row)).map(|(column, sum)| ([matrix, row, column], *sum));
            self.0.lock().unwrap().extend(sums);
        }
    }
}

impl Spy {
    fn sums_by(self, order: impl Fn([usize; 3]) -> [usize; 3]) -> Vec<f32> {
        let mut seen = self.0.into_inner().unwrap();
        seen.sort_by_key(|&(place, _)| order(place));
        seen.into_iter().map(|(_, sum)| sum).collect()
    }
}

/// Checks the answers, and the `sums` that a hook sees once they are put in `order`.
fn check(
    (product, packing): (&Bf16Product, Packing),
    inputs: [&[f32]; 2],
    operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
    (sums, columns): (&[f64], usize),
    order: fn([usize; 3]) -> [usize; 3],
    case: usize,
) {
    let (bias, residual, activation) = (random(columns), random(sums.len()), ACTIVATIONS[case % 4]);
    let bias = (!case.is_multiple_of(5)).then_some(&bias[..]);
    let residual = case.is_multiple_of(3).then_some(Matrix { data: &residual, stride: columns });
    let want = Vec::from_iter(sums.iter().enumerate().map(|(at, sum)| {
        let terms = [bias.map(|bias| bias[at % columns]), residual.map(|terms| terms.data[at])];
        reference(activation, sum * 0.5 + terms.into_iter().flatten().map(f64::from).sum::<f64>())
    }));
    let (epilogue, depth) =
        (Epilogue { scale: 0.5, bias, residual, activation }, product.size.depth);
    same_at_any_thread_count(|cpu| {
        let got = run(cpu, (product, packing), inputs, operands, &epilogue);
        assert_close(&got, &want, depth, &(cpu, product));
        if cpu.team.threads() == 1 {
            let spy = Spy::default();
            let watching = Cpu { hook: Some(&spy), ..*cpu };
            assert_eq!(run(&watching, (product, packing), inputs, operands, &epilogue), got);
            assert_close(&spy.sums_by(order), sums, depth, &(cpu, product));
        }
        got
    });
}

#[test]
fn products_match_the_reference_on_rounded_operands_at_every_edge() {
    let widths = [1, 4, 7, 8, 16, 23, 32, 33, 48, 49, 64, 81];
    let edges = (1..=13).flat_map(|rows| widths.map(|n| [1, rows, 8 + (rows + n / 8) % 4, n]));
    let large = [[3, 7, 19, 70], [1, 301, 40, 80], [2, 1, 700, 211], [1, 1, 2501, 128]];
    let deep = [[1, 20, 1152, 130], [2, 151, 1153, 17], [1, 13, 2311, 64], [1, 9, 1154, 96]];
    let empty = [[1, 0, 9, 5], [1, 3, 9, 0], [0, 3, 9, 5]];
    let sizes = edges.chain(large).chain(deep).chain(empty);
    for (case, [matrices, rows, depth, columns]) in sizes.enumerate() {
        let transposed = case % 7 < 3;
        let [left, right] = [rows, columns].map(|free| random(matrices * free * depth));
        let (a, b) = (rounded(&left), rounded(&right));
        let operands = |matrix: usize| [matrices - 1 - matrix, matrix / 2];
        let sums = Vec::from_iter((0..matrices * rows * columns).map(|at| {
            let (row, column) = (at / columns, at % columns);
            let [of_left, of_right] = operands(row / rows);
            let (a, b) =
                (&a[(of_left * rows + row % rows) * depth..], &b[of_right * depth * columns..]);
            let weight = |k| b[if transposed { column * depth + k } else { k * columns + column }];
            (0..depth).map(|k| a[k] * weight(k)).sum()
        }));
        let size = MatrixProduct { matrices, rows, depth, columns };
        let product = Bf16Product::matrices(size, left.len());
        let packing = Bf16Product::matrix_packing(matrices, depth, columns, transposed).unwrap();
        let inputs = [&left[..], &right];
        check((&product, packing), inputs, &operands, (&sums, columns), |at| at, case / 3);
    }
}

#[test]
fn convolutions_match_the_reference_on_rounded_operands() {
    let (mut rng, mut case) = (fastrand::Rng::with_seed(1), 0);
    while case < 150 {
        let [groups, channels, group_filters] =
            [&[1, 1, 1, 2, 3][..], &[1, 3, 8, 67], &[1, 16, 67]]
                .map(|sizes| sizes[rng.usize(..sizes.len())]);
        let (window, filters) =
            (random_volume(&mut rng, groups * channels), groups * group_filters);
        // A single output pixel has a kernel of its own.
        let [z, y, x] = [window.z, window.y, window.x].map(|axis| WindowAxis { output: 1, ..axis });
        let window = if case % 7 == 6 { Window { batch: 1, z, y, x, ..window } } else { window };
        let conv = Convolution { window, groups, filters };
        let shape = [filters, channels, window.z.taps, window.y.taps, window.x.taps];
        let Some(packing) = Bf16Product::filter_packing(&shape, groups, window.x.dilation) else {
            continue;
        };
        let [input, weights] =
            [window.input_pixels() * window.channels, filters * conv.depth()].map(random);
        let (a, b, mut sums) = (rounded(&input), rounded(&weights), Vec::new());
        for taps in (0..window.output_pixels()).map(|pixel| taps(&window, pixel)) {
            sums.extend((0..filters).map(|filter| {
                let first = filter / group_filters * channels;
                let term = |(tap, pixel): (usize, usize), channel: usize| {
                    a[pixel * window.channels + first + channel]
                        * b[(filter * channels + channel) * window.taps() + tap]
                };
                let terms = taps.iter().flat_map(|&tap| (0..channels).map(move |at| term(tap, at)));
                terms.sum::<f64>()
            }));
        }
        let (product, inputs) = (Bf16Product::convolution(&conv), [&input[..], &weights]);
        let order = |[group, pixel, filter]: [usize; 3]| [pixel, group, filter];
        check((&product, packing), inputs, &|_| unreachable!(), (&sums, filters), order, case);
        case += 1;
    }
}

#[test]
fn both_operands_round_to_the_nearest_with_ties_to_even() {
    // Around a tie on either side of an odd and an even number, and at the ends of the range.
    let highs = [0x3f80, 0x3f81, 0xbf80, 0xc0ff, 0x0080, 0x7f7f, 0xff7f, 0x7f80, 0x7fff, 0xffff];
    let lows = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    let bits = highs.iter().flat_map(|high: &u32| lows.map(|low| high << 16 | low));
    let values = Vec::from_iter(bits.map(f32::from_bits));
    let want = rounded(&values);
    // Long enough for whole vectors and a tail, with each value alone among zeros.
    const DEPTH: usize = 37;
    let (len, ones) = (values.len(), [1.0; DEPTH]);
    let (mut rows, mut columns) = (vec![0.0; len * DEPTH], vec![0.0; len * DEPTH]);
    for (at, &value) in values.iter().enumerate() {
        rows[at * DEPTH + at % DEPTH] = value;
        columns[at % DEPTH * len + at] = value;
    }
    each_cpu(|cpu| {
        let as_left = multiply(cpu, [len, DEPTH, 1], [&rows, &ones]);
        let as_right = multiply(cpu, [1, DEPTH, len], [&ones, &columns]);
        for (&got, want) in as_left.iter().chain(&as_right).zip(want.iter().cycle()) {
            let same = f64::from(got) == *want || got.is_nan() && want.is_nan();
            assert!(same, "{got} for {want} on {cpu:?}");
        }
    });
}

#[test]
fn a_nan_after_an_odd_run_stays_in_its_own_row() {
    let mut left = [1.0; 3 * 9];
    left[9] = f32::NAN;
    each_cpu(|cpu| {
        let got = multiply(cpu, [3, 9, 1], [&left, &[1.0; 9]]);
        assert!(got[0] == 9.0 && got[1].is_nan() && got[2] == 9.0, "{got:?} on {cpu:?}");
    });
}

#[test]
fn what_the_hook_writes_reaches_the_output() {
    struct Corrupter;
    impl TileHook for Corrupter {
        fn tile(&self, mut tile: Tile<'_>) {
            if tile.rows.contains(&7) {
                tile.row(7)[3] = 1000.0;
            }
        }
    }
    each_cpu(|cpu| {
        let cpu = &Cpu { hook: Some(&Corrupter), ..*cpu };
        let mut want = [8.0; 9 * 16];
        want[7 * 16 + 3] = 1000.0;
        assert_eq!(multiply(cpu, [9, 8, 16], [&[1.0; 9 * 8], &[1.0; 8 * 16]]), want);
    });
}

#[test]
fn weights_take_half_the_memory_and_some_products_stay_in_f32() {
    for isa in Isa::available() {
        let packing = Bf16Product::matrix_packing(3, 100, 64, false).unwrap();
        assert_eq!(packing.packed_size(isa), 3 * 100 * 64 * 2);
    }
    assert!(Bf16Product::matrix_packing(1, 7, 64, false).is_none(), "shallow");
    assert!(Bf16Product::filter_packing(&[64, 3, 1, 1], 1, 1).is_none(), "shallow");
    assert!(Bf16Product::filter_packing(&[64, 1, 3, 3], 64, 1).is_none(), "depthwise");
}
