//! Conversion between numbers and strings.

use despina_tensor::{DType, Datum, Element, Result, Tensor, TensorView, error};

use super::Cast;
use crate::{Eager, EagerCall, Fact, Operands, elements};

/// A cast of which exactly one side is strings.
#[derive(Debug)]
pub(super) struct TextCast(pub Cast);

impl Eager for TextCast {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(self.0.to, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.0.to]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let output = match (input.dtype(), self.0.to) {
            (DType::String, to) if to.is_integer() => self.parse(call, input, parse_integer),
            (DType::String, _) => self.parse(call, input, |text| text.parse::<f64>().ok()),
            (DType::U64, _) => print(call, input, |x: u64| x.to_string()),
            (from, _) if from.is_float() => print(call, input, float_text),
            _ => print(call, input, |x: i64| x.to_string()),
        };
        Ok(vec![output?.into()])
    }
}

impl TextCast {
    fn parse<T: Element>(
        &self,
        call: &EagerCall,
        input: TensorView,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Tensor> {
        let number = |text: &str| {
            let shown = || String::from_iter(text.chars().take(40));
            parse(text.trim()).ok_or_else(|| {
                error!(InvalidInput, "{:?} cannot be read as {}", shown(), self.0.to)
            })
        };
        let numbers = input.strings()?.map(number).collect::<Result<Vec<_>>>()?;
        let mut output = call.zeros(self.0.to, input.shape())?;
        self.0.conversion(T::DTYPE).run(
            call.cpu,
            bytemuck::cast_slice(&numbers),
            output.bytes_mut(),
        );
        Ok(output)
    }
}

/// The bits of a signed or unsigned integer. A fraction is cut off.
fn parse_integer(text: &str) -> Option<i64> {
    let real = || text.parse::<f64>().ok().filter(|x| x.is_finite()).map(|x| x as i128);
    let whole = text.parse::<i128>().ok().or_else(real)?;
    (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&whole).then_some(whole as i64)
}

fn print<T: Element>(call: &EagerCall, input: TensorView, text: fn(T) -> String) -> Result<Tensor> {
    let mut wide = call.zeros(T::DTYPE, input.shape())?;
    Cast::to(T::DTYPE).conversion(input.dtype()).run(call.cpu, input.bytes(), wide.bytes_mut());
    Tensor::from_strings(input.shape(), elements(wide.bytes()).iter().map(|&x| text(x)).collect())
}

/// C's `%.8g`, which is what ONNX Runtime gives, with ONNX's names for the special values.
fn float_text(x: f64) -> String {
    const DIGITS: i32 = 8;
    if !x.is_finite() {
        return if x.is_nan() { "NaN".into() } else { x.to_string().to_uppercase() };
    }
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_string(),
        false => text.to_string(),
    };
    let scientific = format!("{x:.*e}", DIGITS as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    match exponent.parse::<i32>().expect("the exponent is an integer") {
        exponent @ -4..DIGITS => trimmed(&format!("{x:.*}", (DIGITS - 1 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
