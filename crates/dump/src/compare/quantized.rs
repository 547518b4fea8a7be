//! Gives the tensors of a quantised model the meaning that they have in its original.

use std::collections::{HashMap, HashSet};

use despina_tensor::{Result, Tensor};

use super::Trace;
use super::trace::{Operator, Values};
use crate::numbers::for_each_block;

impl Trace {
    /// A tensor that is quantised and at once dequantised stands for the result. Before that it may
    /// lack a Relu, which the quantiser has left to the clamping.
    pub(super) fn see_through_pairs(&mut self, other: &Self) {
        let others = HashSet::<_>::from_iter(other.names());
        let producers = self.operators.iter().enumerate().flat_map(|(index, operator)| {
            operator
                .outputs
                .iter()
                .enumerate()
                .map(move |(at, output)| (output.name.clone(), (index, at)))
        });
        let producers = HashMap::<_, _>::from_iter(producers);
        let source = |operator: &Operator, kind: &str| {
            let read = operator
                .reads
                .as_ref()?
                .first()
                .filter(|_| operator.operator.rsplit('.').next() == Some(kind))?;
            producers.get(read).copied().filter(|_| !operator.outputs.is_empty())
        };
        let sources =
            self.operators.iter().filter_map(|operator| source(operator, "QuantizeLinear"));
        let mut unclamped = HashSet::<_>::from_iter(sources);
        for last in 0..self.operators.len() {
            let Some((middle, _)) = source(&self.operators[last], "DequantizeLinear") else {
                continue;
            };
            let Some((first, at)) = source(&self.operators[middle], "QuantizeLinear") else {
                continue;
            };
            self.operators[middle].outputs[0].is_auxiliary = true;
            let result = &mut self.operators[last].outputs[0];
            if !others.contains(&*result.name) {
                result.is_auxiliary = true;
                let values = result.values.clone();
                if !self.operators[first].is_input() {
                    self.operators[first].outputs[at].values = values;
                    unclamped.remove(&(first, at));
                }
            }
        }
        // Where fusion has hidden the result, what lacks the Relu has no counterpart.
        let clamping = other.operators.iter().filter(|operator| operator.clamps());
        let clamped =
            HashSet::<_>::from_iter(clamping.flat_map(|op| &op.outputs).map(|out| &out.name));
        for (index, at) in unclamped {
            let operator = &mut self.operators[index];
            if !operator.clamps() && clamped.contains(&operator.outputs[at].name) {
                operator.outputs[at].name += " before its clamp";
            }
        }
    }

    /// ONNX Runtime's quantiser turns a tensor `X` into the integers `X_quantized`, with the
    /// constants `X_scale` and `X_zero_point`. This turns them back, where `other` has only `X`.
    pub fn dequantize(
        &mut self,
        other: &Self,
        constant: &dyn Fn(&str) -> Option<Tensor>,
    ) -> Result<()> {
        let own = HashSet::<_>::from_iter(self.names().map(String::from));
        let others = HashSet::<_>::from_iter(other.names());
        let mut renamed = HashMap::new();
        for output in self.operators.iter_mut().flat_map(|operator| &mut operator.outputs) {
            let original = output.name.strip_suffix("_quantized");
            let Some(name) = original.filter(|&name| others.contains(name) && !own.contains(name))
            else {
                continue;
            };
            let scalar = |role: &str| match numbers(&constant(&format!("{name}_{role}"))?)[..] {
                [only] => Some(only),
                _ => None,
            };
            let Some((scale, zero)) = scalar("scale").zip(scalar("zero_point")) else { continue };
            let name = other.clamped(name).unwrap_or(name).to_owned();
            if own.contains(&name) {
                continue;
            }
            let integers = output.values.load()?;
            let floats =
                Vec::from_iter(numbers(&integers).iter().map(|q| ((q - zero) * scale) as f32));
            output.values = Values::Held(Tensor::from_slice(integers.shape(), &floats)?.into());
            renamed.insert(std::mem::replace(&mut output.name, name.clone()), name);
        }
        for read in
            self.operators.iter_mut().flat_map(|operator| operator.reads.iter_mut().flatten())
        {
            if let Some(name) = renamed.get(read) {
                read.clone_from(name);
            }
        }
        Ok(())
    }

    /// What a Relu or a Clip makes of a tensor that nothing else reads. The quantiser drops such a
    /// node, since the integers' range does its work.
    fn clamped(&self, name: &str) -> Option<&str> {
        let reads_it =
            |operator: &&Operator| operator.reads.iter().flatten().any(|read| read == name);
        match Vec::from_iter(self.operators.iter().filter(reads_it))[..] {
            [only] if only.clamps() => Some(&only.outputs.first()?.name),
            _ => None,
        }
    }
}

impl Operator {
    fn clamps(&self) -> bool {
        matches!(self.operator.rsplit('+').next(), Some("Relu" | "Clip"))
    }
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    let mut all = Vec::new();
    for_each_block([tensor.view()], |[block]| all.extend(block));
    all
}
