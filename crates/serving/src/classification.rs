//! Turns an output into its highest values, with their positions and labels.

use std::cmp::Ordering;

use bytemuck::{Pod, pod_read_unaligned};
use despina::DType;

use crate::{Model, NamedTensor, Quoted, Result, datatype, failure, require, strings};

const MAX_CLASSES: usize = 1_000_000;

/// One of the highest values of a batch item.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    pub index: usize,
    pub value: f64,
    /// Empty if there is none.
    pub label: String,
    /// The value as the protocols print it, exact for any integer.
    printed: String,
}

impl Model {
    /// For each batch item, at most `count` of the highest values of `output`, the best first.
    pub fn classify(&self, output: &NamedTensor, count: usize) -> Result<Vec<Vec<Class>>> {
        let name = Quoted(&output.name);
        let rows = self.batch_size_of(output).unwrap_or(1);
        let classes = output.count()?.checked_div(rows).unwrap_or(0);
        require!(
            classes <= MAX_CLASSES,
            "output {name} has {classes} classes, but classification takes {MAX_CLASSES} at most"
        );
        macro_rules! integer {
            ($type:ty) => {
                |row, count| highest(row, count, <$type>::cmp, |n| (n as f64, n.to_string()))
            };
        }
        let select: fn(&[u8], usize) -> Vec<Class> = match output.dtype {
            DType::U8 => integer!(u8),
            DType::U16 => integer!(u16),
            DType::U32 => integer!(u32),
            DType::U64 => integer!(u64),
            DType::I8 => integer!(i8),
            DType::I16 => integer!(i16),
            DType::I32 => integer!(i32),
            DType::I64 => integer!(i64),
            DType::F32 => highest_reals::<f32>,
            DType::F64 => highest_reals::<f64>,
            other => {
                let other = datatype::name(other);
                return Err(failure!(
                    InvalidArgument,
                    "output {name} is {other}, but classification needs integers, FP32 or FP64"
                ));
            }
        };
        let (labels, row_size) = (self.labels(&output.name), classes * output.dtype.size());
        let classify_row = |row: usize| {
            let mut found = select(&output.data[row * row_size..][..row_size], count);
            for class in &mut found {
                class.label = labels.get(class.index).cloned().unwrap_or_default();
            }
            found
        };
        Ok((0..rows).map(classify_row).collect())
    }

    /// [`Self::classify`] as the protocols carry it: `value:index` or `value:index:label`.
    pub fn classes_as_text(&self, output: &NamedTensor, count: usize) -> Result<NamedTensor> {
        let rows = self.classify(output, count)?;
        let mut data = Vec::new();
        for Class { printed, index, label, .. } in rows.iter().flatten() {
            let colon = if label.is_empty() { "" } else { ":" };
            strings::push(&mut data, format!("{printed}:{index}{colon}{label}").as_bytes())?;
        }
        let per_row = rows.first().map_or(0, Vec::len);
        let shape = self.batch_size_of(output).into_iter().chain([per_row]).collect();
        Ok(NamedTensor {
            name: output.name.clone(),
            dtype: DType::String,
            shape,
            data: data.into(),
        })
    }

    fn batch_size_of(&self, output: &NamedTensor) -> Option<usize> {
        output.shape.first().copied().filter(|_| self.signature().max_batch_size > 0)
    }
}

/// NaN ranks below every number.
fn highest_reals<T: Pod + Into<f64>>(row: &[u8], count: usize) -> Vec<Class> {
    let compare = |a: &T, b: &T| {
        let (a, b): (f64, f64) = ((*a).into(), (*b).into());
        a.partial_cmp(&b).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
    };
    highest(row, count, compare, |value| (value.into(), format!("{:.6}", value.into())))
}

/// Of equal values, the earlier ranks higher.
fn highest<T: Pod>(
    row: &[u8],
    count: usize,
    compare: impl Fn(&T, &T) -> Ordering,
    show: impl Fn(T) -> (f64, String),
) -> Vec<Class> {
    let values = row.chunks_exact(size_of::<T>()).map(pod_read_unaligned::<T>);
    let mut ranked: Vec<(usize, T)> = values.enumerate().collect();
    let order = |a: &(usize, T), b: &(usize, T)| compare(&b.1, &a.1).then(a.0.cmp(&b.0));
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, order);
        ranked.truncate(count);
    }
    ranked.sort_unstable_by(order);
    let class = |(index, value)| {
        let (value, printed) = show(value);
        Class { index, value, label: String::new(), printed }
    };
    ranked.into_iter().map(class).collect()
}
