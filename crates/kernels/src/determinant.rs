//! Determinants, by Gaussian elimination with partial pivoting.

use crate::Cpu;
use crate::threads::Disjoint;

/// Uses up `matrices`, each of which has `size` rows and columns.
pub fn determinants(cpu: &Cpu, size: usize, matrices: &mut [f64], output: &mut [f64]) {
    let (matrices, area) = (Disjoint::new(matrices), size * size);
    cpu.for_each_costly_part(output, 1, area * size, |first, output| {
        for (index, result) in (first..).zip(output) {
            // SAFETY: each result is in one part, and has a matrix of its own.
            *result = determinant(size, unsafe { matrices.slice(index * area, area) });
        }
    });
}

fn determinant(size: usize, mut rows: &mut [f64]) -> f64 {
    let mut product = 1.0;
    for column in 0..size {
        let magnitude = |row: &usize| rows[row * size + column].abs().to_bits();
        let best = (0..size - column).rev().max_by_key(magnitude).expect("a row is left");
        let pivot;
        (pivot, rows) = rows.split_at_mut(size);
        if best > 0 {
            pivot.swap_with_slice(&mut rows[(best - 1) * size..][..size]);
            product = -product;
        }
        product *= pivot[column];
        if pivot[column] == 0.0 {
            continue;
        }
        for row in rows.chunks_exact_mut(size) {
            let factor = row[column] / pivot[column];
            row.iter_mut().zip(&*pivot).skip(column + 1).for_each(|(x, p)| *x -= factor * p);
        }
    }
    product
}
