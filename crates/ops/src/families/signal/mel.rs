//! Triangular filters, evenly spaced on the mel scale.

use despina_tensor::{DType, Result, ensure};

use super::{one_side, output_type, size};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

/// Its inputs are the number of bands, the transform's length, the sample rate and the two edges.
#[derive(Debug)]
pub(super) struct MelWeights;

impl MelWeights {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        let dtype = output_type(attributes)?;
        expanded(move |g, inputs| {
            let mut inputs = inputs.to_vec();
            for wire in inputs[2..].iter_mut().flatten() {
                *wire = g.cast(*wire, DType::F64)?;
            }
            Ok(vec![g.cast(g.apply("MelWeightMatrix", Self, &inputs)?[0], dtype)?])
        })
    }
}

/// The mel scale, up to a factor that cancels.
fn mel(hertz: f64) -> f64 {
    (hertz / 700.0).ln_1p()
}

impl Op for MelWeights {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        for (role, fact) in
            ["sample rate", "lower edge", "upper edge"].iter().zip(inputs.present().skip(2))
        {
            let single = fact.count().is_none_or(|count| count == 1);
            ensure!(single, InvalidModel, "the {role} must be one number, not {fact}");
        }
        let bands = size(inputs, 0, "number of bands", 0)?.expect("mandatory");
        let len = size(inputs, 1, "length of the transform", 1)?.expect("mandatory");
        Ok(vec![Fact::new(DType::F64, vec![one_side(&len), bands])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [bins, bands] = site.outputs[0].sizes()[..] else { unreachable!("a matrix") };
        let len = site.inputs[1].ints().and_then(|len| len[0].size()).expect("inferred") as f64;
        Kernel::fallible(move |call| {
            let [rate, lower, upper] = [2, 3, 4].map(|index| call.inputs.get::<f64>(index)[0]);
            // The specification's own spacing, whose last corner falls short of the upper edge.
            let step = (mel(upper) - mel(lower)) / (bands + 2) as f64;
            let corner = |index: usize| {
                let hertz = 700.0 * (mel(lower) + index as f64 * step).exp_m1();
                ((len + 1.0) * hertz / rate) as usize
            };
            ensure!(
                rate > 0.0 && (0.0..=upper).contains(&lower) && corner(bands + 1) < bins,
                InvalidInput,
                "{lower} to {upper} Hz is no range within half of the sample rate, {rate}"
            );
            let weights = elements_mut::<f64>(call.outputs[0]);
            weights.fill(0.0);
            for band in 0..bands {
                let [start, peak, end] = [band, band + 1, band + 2].map(corner);
                let mut set = |bin: usize, weight: f64| weights[bin * bands + band] = weight;
                (start..peak)
                    .for_each(|bin| set(bin, (bin - start) as f64 / (peak - start) as f64));
                (peak..end).for_each(|bin| set(bin, (end - bin) as f64 / (end - peak) as f64));
                set(peak, 1.0);
            }
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index < 2 { Operand::Planned } else { Operand::Data }
    }
}
