//! Categories. Each encoder finds the position of an element among its keys, and goes on from that.

use std::collections::HashMap;
use std::sync::Arc;

use despina_tensor::{DType, Datum, Dim, Result, Tensor, bail, ensure, error};

use super::{first, ints_or_texts, list, reals, text_list};
use crate::builder::{Builder, Wire};
use crate::eager::Unplanned;
use crate::registry::{Form, expanded};
use crate::{Attributes, Eager, EagerCall, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// Which of a repeated key counts.
#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    First,
    Last,
}

pub fn label_encoder(a: &mut Attributes) -> Result<Form> {
    if let Some(classes) = a.texts("classes_strings")? {
        let indices = Vec::from_iter(0..classes.len() as i64);
        return two_way(a, "LabelEncoder", classes, indices);
    }
    let (keys, values, defaults) = (table(a, "keys")?, table(a, "values")?, Defaults::read(a)?);
    let default = match a.tensor("default_tensor")? {
        Some(default) => default,
        None => Arc::new(defaults.of(values.dtype())?),
    };
    // Only opset 4 says which; before it, this is what ONNX Runtime does.
    let repeats = if a.opset < 4 { Repeats::First } else { Repeats::Last };
    expanded(move |g, inputs| {
        let (found, wanted) = (g.dtype(first(inputs)), keys.dtype());
        let alike =
            (found.is_float(), found.is_integer()) == (wanted.is_float(), wanted.is_integer());
        ensure!(alike, InvalidModel, "the keys are {wanted}, and the input is {found}");
        mapped(g, "LabelEncoder", first(inputs), [&keys, &values, &default], repeats)
    })
}

pub fn category_mapper(a: &mut Attributes) -> Result<Form> {
    let texts = a.texts("cats_strings")?.unwrap_or_default();
    let ints = a.ints("cats_int64s")?.unwrap_or_default();
    two_way(a, "CategoryMapper", texts, ints)
}

/// Maps strings to integers or back, by the type of the input.
fn two_way(
    a: &mut Attributes,
    label: &'static str,
    texts: Vec<String>,
    ints: Vec<i64>,
) -> Result<Form> {
    let (texts, ints, defaults) = (text_list(texts)?, list(&ints)?, Defaults::read(a)?);
    expanded(move |g, inputs| {
        let x = first(inputs);
        let (keys, values) =
            if g.dtype(x) == DType::String { (texts, ints) } else { (ints, texts) };
        mapped(g, label, x, [&keys, &values, &defaults.of(values.dtype())?], Repeats::Last)
    })
}

pub fn one_hot(a: &mut Attributes) -> Result<Form> {
    let keys = ints_or_texts(a, "cats_int64s", "cats_strings")?;
    let op = OneHot { categories: keys.shape()[0], unknown_is_zeros: a.flag("zeros", true)? };
    expanded(move |g, inputs| {
        let positions = positions(g, "OneHotEncoder", first(inputs), &keys, Repeats::Last)?;
        g.apply("OneHotEncoder", op, &[Some(positions)])
    })
}

/// The one attribute of `role`, in whichever type it comes.
fn table(a: &mut Attributes, role: &str) -> Result<Arc<Tensor>> {
    let lists = [
        a.ints(&format!("{role}_int64s"))?.map(|ints| list(&ints)),
        a.floats(&format!("{role}_floats"))?.map(|floats| list(&floats)),
        a.texts(&format!("{role}_strings"))?.map(text_list),
    ];
    let lists = lists.into_iter().flatten().map(|list| list.map(Arc::new));
    let mut given = lists.chain(a.tensor(&format!("{role}_tensor"))?.map(Ok));
    match (given.next(), given.next()) {
        (Some(table), None) => table,
        _ => bail!(InvalidModel, "it must have exactly one of the attributes \"{role}_*\""),
    }
}

struct Defaults {
    int: i64,
    float: f32,
    text: String,
}

impl Defaults {
    fn read(a: &mut Attributes) -> Result<Self> {
        Ok(Self {
            int: a.int("default_int64")?.unwrap_or(-1),
            float: a.float("default_float")?.unwrap_or(-0.0),
            text: a.text("default_string")?.unwrap_or_else(|| "_Unused".into()),
        })
    }

    fn of(self, dtype: DType) -> Result<Tensor> {
        match dtype {
            DType::String => text_list(vec![self.text]),
            DType::I16 => list(&[self.int as i16]),
            DType::I32 => list(&[self.int as i32]),
            DType::I64 => list(&[self.int]),
            DType::F32 => list(&[self.float]),
            DType::F64 => list(&[f64::from(self.float)]),
            _ => bail!(Unsupported, "values of type {dtype} are not supported"),
        }
    }
}

fn mapped(
    g: &Builder,
    label: &str,
    x: Wire,
    [keys, values, default]: [&Tensor; 3],
    repeats: Repeats,
) -> Result<Vec<Wire>> {
    let (count, dtype) = (count(keys), values.dtype());
    ensure!(
        count == self::count(values),
        InvalidModel,
        "the keys are {keys:?}, and the values {values:?}"
    );
    ensure!(
        (default.dtype(), self::count(default)) == (dtype, 1),
        InvalidModel,
        "the default must be one {dtype}, not {default:?}"
    );
    let choices = match dtype {
        DType::String => {
            text_list(values.strings()?.chain(default.strings()?).map(Into::into).collect())
        }
        _ => Tensor::from_bytes(dtype, &[count + 1], &[values.bytes(), default.bytes()].concat()),
    };
    Ok(vec![g.op("Gather", [g.constant(choices?)?, positions(g, label, x, keys, repeats)?])?])
}

fn count(tensor: &Tensor) -> usize {
    tensor.shape().iter().product()
}

/// The position of each element among `keys`, or their number if it is none of them.
fn positions(g: &Builder, label: &str, x: Wire, keys: &Tensor, repeats: Repeats) -> Result<Wire> {
    let (found, wanted, absent) = (g.dtype(x), keys.dtype(), count(keys) as i64);
    let alike = (found == DType::String) == (wanted == DType::String);
    ensure!(alike, InvalidModel, "the keys are {wanted}, and the input is {found}");
    if wanted == DType::String {
        let positions = by_key(keys.strings()?.map(String::from).collect(), repeats);
        return Ok(g.apply(label, Unplanned(FindText { positions, absent }), &[Some(x)])?[0]);
    }
    let codes = match wanted {
        DType::I16 => keys.as_slice::<i16>()?.iter().map(|&key| key.into()).collect(),
        DType::I32 => keys.as_slice::<i32>()?.iter().map(|&key| key.into()).collect(),
        DType::I64 => keys.as_slice()?.to_vec(),
        _ => reals("keys_tensor", keys)?.into_iter().map(float_code).collect(),
    };
    let mut sorted = Vec::from_iter(by_key(codes, repeats));
    sorted.sort_unstable();
    let op = FindNumber { sorted: sorted.into(), absent, float_keys: wanted.is_float() };
    let x = g.cast(x, if found.is_float() { DType::F64 } else { DType::I64 })?;
    Ok(g.apply(label, op, &[Some(x)])?[0])
}

fn by_key<K: Eq + std::hash::Hash>(keys: Vec<K>, repeats: Repeats) -> HashMap<K, i64> {
    let pairs = keys.into_iter().enumerate().map(|(position, key)| (key, position as i64));
    if repeats == Repeats::Last { pairs.collect() } else { pairs.rev().collect() }
}

/// The same for both zeros, and for every NaN.
fn float_code(x: f64) -> i64 {
    (if x.is_nan() { f64::NAN } else { x + 0.0 }).to_bits() as i64
}

/// Gives the position of each string.
#[derive(Debug)]
pub struct FindText {
    pub positions: HashMap<String, i64>,
    pub absent: i64,
}

impl Eager for FindText {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::I64, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let mut output = call.zeros(DType::I64, input.shape())?;
        for (position, text) in elements_mut(output.bytes_mut()).iter_mut().zip(input.strings()?) {
            *position = self.positions.get(text).copied().unwrap_or(self.absent);
        }
        Ok(vec![output.into()])
    }
}

/// On `int64` or `float64`. A float that meets integer keys loses its fraction.
#[derive(Clone, Debug)]
struct FindNumber {
    /// The code of each key, and its position.
    sorted: Arc<[(i64, i64)]>,
    absent: i64,
    float_keys: bool,
}

impl Op for FindNumber {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::I64, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (Self { sorted, absent, float_keys }, floats) =
            (self.clone(), site.inputs[0].dtype.is_float());
        let position = move |bits: i64| {
            let code = match f64::from_bits(bits as u64) {
                _ if !floats => bits,
                x if float_keys => float_code(x),
                x if x.is_finite() => x as i64,
                _ => return absent,
            };
            sorted.binary_search_by_key(&code, |key| key.0).map_or(absent, |at| sorted[at].1)
        };
        Kernel::new(move |call| {
            let input = call.inputs.get::<i64>(0);
            call.cpu.for_each_part(elements_mut(call.outputs[0]), 1, |first, output| {
                output
                    .iter_mut()
                    .zip(&input[first..])
                    .for_each(|(output, &x)| *output = position(x));
            });
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct OneHot {
    categories: usize,
    unknown_is_zeros: bool,
}

impl Op for OneHot {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(
            DType::F32,
            [&inputs[0].shape[..], &[Dim::of(self.categories)]].concat(),
        )])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let Self { categories, unknown_is_zeros } = *self;
        Kernel::fallible(move |call| {
            let positions = call.inputs.get::<i64>(0);
            if !unknown_is_zeros
                && let Some(at) = positions.iter().position(|&at| at as usize == categories)
            {
                return Err(error!(
                    InvalidInput,
                    "element {at} of the input is of no known category"
                ));
            }
            call.cpu.for_each_part(
                elements_mut::<f32>(call.outputs[0]),
                categories,
                |first, output| {
                    output.fill(0.0);
                    for (row, &position) in output.chunks_mut(categories).zip(&positions[first..]) {
                        if let Some(hot) = row.get_mut(position as usize) {
                            *hot = 1.0;
                        }
                    }
                },
            );
            Ok(())
        })
    }
}
