//! Layer and RMS normalisation.

use despina_kernels::RowNorm;
use despina_tensor::{DType, Dim, Result, ensure};

use super::axes_from;
use super::moments::{Moments, deviation};
use super::widen::{stash_type, stashed};
use crate::builder::{Builder, Wire};
use crate::fact::expect_broadcast_to;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// Its inputs are the data, and perhaps a scale and a bias with the shape of the normalised axes.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    /// The first of the normalised axes.
    pub axis: i64,
    pub epsilon: f32,
    /// If not, it is RMS normalisation.
    pub centred: bool,
}

impl LayerNorm {
    pub(super) fn read(attributes: &mut Attributes, centred: bool) -> Result<Form> {
        let (stash, wanted) = (stash_type(attributes)?, attributes.outputs.clone());
        let axis = attributes.int("axis")?.unwrap_or(-1);
        let norm = Self { axis, epsilon: attributes.float("epsilon")?.unwrap_or(1e-5), centred };
        expanded(move |g, inputs| {
            let [x, scale] = [0, 1].map(|index| inputs[index].expect("mandatory"));
            let x = g.cast(x, stashed(g.dtype(x), stash)?)?;
            let y = norm.add(g, x, [Some(scale), inputs.get(2).copied().flatten()])?;
            let mut outputs = vec![g.cast(y, g.dtype(scale))?];
            if wanted.iter().skip(1).any(|&wanted| wanted) {
                let (mean, factor) = norm.statistics(g, x)?;
                for statistic in mean.into_iter().chain([factor]) {
                    outputs.push(g.cast(statistic, stash)?);
                }
            }
            Ok(outputs)
        })
    }

    pub fn label(self) -> &'static str {
        if self.centred { "LayerNormalization" } else { "RMSNormalization" }
    }

    /// Normalises `x`, which is `float32` or `float64`, with any scale and bias that broadcast.
    pub(super) fn add(self, g: &Builder, x: Wire, affine: [Option<Wire>; 2]) -> Result<Wire> {
        let (data, mut affine) = (g.fact(x), affine);
        for wire in affine.iter_mut().flatten() {
            *wire = g.cast(*wire, data.dtype)?;
            if data.ranked && g.fact(*wire).ranked {
                expect_broadcast_to(&g.fact(*wire), &data.shape)?;
            }
        }
        let mut y = if data.dtype == DType::F32 {
            let fits = |wire: &&Option<Wire>| wire.is_none_or(|w| self.spans(&data, &g.fact(w)));
            let taken = affine.iter().take_while(fits).count();
            let inputs = [Some(x)].into_iter().chain(affine[..taken].iter_mut().map(Option::take));
            g.apply(self.label(), self, &Vec::from_iter(inputs))?[0]
        } else {
            self.moments(g, x)?.normalized(g, self.epsilon)?
        };
        for (operator, operand) in ["Mul", "Add"].into_iter().zip(affine) {
            y = operand.map_or(Ok(y), |operand| g.op(operator, [y, operand]))?;
        }
        Ok(y)
    }

    /// The mean, if it is centred, and the inverse of the deviation.
    pub(super) fn statistics(self, g: &Builder, x: Wire) -> Result<(Option<Wire>, Wire)> {
        let Moments { mean, variance, .. } = self.moments(g, x)?;
        let one = g.scalar(1.0, g.dtype(x))?;
        Ok((mean, g.op("Div", [one, deviation(g, variance, self.epsilon)?])?))
    }

    fn moments(self, g: &Builder, x: Wire) -> Result<Moments> {
        Moments::of(g, x, &axes_from(g, x, self.axis)?, self.centred)
    }

    /// Whether a scale or bias that broadcasts to `data` has just one value for each place in a row.
    fn spans(self, data: &Fact, affine: &Fact) -> bool {
        let row = match data.axis(self.axis) {
            Ok(axis) if data.ranked => data.shape[axis..].to_vec(),
            _ if self.axis == -1 => vec![Dim::unknown()],
            _ => return false,
        };
        let Some(extra) = affine.rank().checked_sub(row.len()) else { return false };
        let (leading, own) = affine.shape.split_at(extra);
        let whole = |(own, of_row): (&Dim, &Dim)| {
            own.known() > Some(1) || own == of_row && !own.is_unknown()
        };
        leading.iter().all(|dim| dim.known() == Some(1)) && own.iter().zip(&row).all(whole)
    }

    pub fn rows(self, site: &Site) -> RowNorm {
        let axis = site.inputs[0].axis(self.axis).expect("inferred");
        let len = site.inputs[0].sizes()[axis..].iter().product();
        RowNorm { len, epsilon: self.epsilon, centred: self.centred }
    }
}

impl Op for LayerNorm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let row = &inputs[0].shape[inputs[0].axis(self.axis)?..];
        for affine in inputs.present().skip(1) {
            expect_broadcast_to(affine, &inputs[0].shape)?;
            let own = &affine.shape[affine.rank().saturating_sub(row.len())..];
            let per_element = [own, &affine.shape]
                .iter()
                .all(|dims| !Dim::product(*dims).conflicts_with(&Dim::product(row)));
            ensure!(
                per_element,
                InvalidModel,
                "a scale or bias of {affine} must have the shape of the normalised axes"
            );
        }
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let rows = self.rows(site);
        Kernel::new(move |call| {
            let affine = [1, 2].map(|index| call.inputs.optional(index));
            rows.run(call.cpu, call.inputs.get(0), affine, elements_mut(call.outputs[0]));
        })
    }
}
