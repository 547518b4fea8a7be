//! What it means for an answer to be wrong.

use despina_tensor::{DType, Datum, Tensor};
use half::{bf16, f16};

/// The relative Euclidean distance past which an output has moved.
const LIMIT: f64 = 1e-3;

/// Whether an output has moved, or a class has changed: the largest element of a vector or of a row
/// of a matrix, or any element that is no float.
pub fn is_harmful(found: &[Datum], right: &[Datum]) -> bool {
    let (found, right) = (tensors(found), tensors(right));
    found.len() != right.len()
        || found.into_iter().zip(right).any(|(found, right)| differs(found, right))
}

pub fn has_non_finite(outputs: &[Datum]) -> bool {
    tensors(outputs).into_iter().filter_map(floats).flatten().any(|x| !x.is_finite())
}

fn tensors(data: &[Datum]) -> Vec<&Tensor> {
    let within = data.iter().flat_map(|datum| match datum {
        Datum::Tensor(tensor) => vec![&**tensor],
        Datum::Sequence(items) => tensors(items),
        Datum::Map { keys, values } => vec![&**keys, &**values],
        _ => Vec::new(),
    });
    within.collect()
}

fn floats(tensor: &Tensor) -> Option<Vec<f64>> {
    fn widened<T: despina_tensor::Element + Into<f64>>(tensor: &Tensor) -> Option<Vec<f64>> {
        Some(tensor.as_slice::<T>().ok()?.iter().map(|&x| x.into()).collect())
    }
    match tensor.dtype() {
        DType::F16 => widened::<f16>(tensor),
        DType::BF16 => widened::<bf16>(tensor),
        DType::F32 => widened::<f32>(tensor),
        _ => widened::<f64>(tensor),
    }
}

fn differs(found: &Tensor, right: &Tensor) -> bool {
    if found.shape() != right.shape() {
        return true;
    }
    if let (Ok(found), Ok(right)) = (found.strings(), right.strings()) {
        return found.ne(right);
    }
    let (false, Some(a), Some(b)) = (found.bytes() == right.bytes(), floats(found), floats(right))
    else {
        return found.bytes() != right.bytes();
    };
    let unlike = a.iter().zip(&b).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    let gap = unlike.map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    let norm = b.iter().filter(|b| b.is_finite()).map(|b| b * b).sum::<f64>().sqrt();
    let top = |row: &[f64]| (0..row.len()).max_by(|&i, &j| row[i].total_cmp(&row[j]));
    let classes = right.shape().last().filter(|_| right.shape().len() <= 2);
    gap.is_nan()
        || gap > LIMIT * norm
        || classes.is_some_and(|&width| a.chunks(width).map(top).ne(b.chunks(width).map(top)))
}
