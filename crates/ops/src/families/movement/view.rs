//! Operators that give the same elements another shape.

use despina_kernels::movement::copy;
use despina_tensor::shape::List;
use despina_tensor::{Dim, Result, bail, ensure};

use super::list_length;
use crate::fact::{decided, mark_axes};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub enum View {
    Identity,
    /// The input, if it has this many axes. After it, an unknown rank is known.
    OfRank(usize),
    Reshape {
        allow_zero: bool,
    },
    Flatten {
        axis: i64,
    },
    /// Only fusion gives the axes here; a model has them as an input.
    Squeeze {
        axes: Option<Vec<i64>>,
    },
    Unsqueeze,
}

impl View {
    pub(crate) fn reshape(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self::Reshape { allow_zero: attributes.flag("allowzero", false)? })
    }

    pub(crate) fn flatten(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self::Flatten { axis: attributes.int("axis")?.unwrap_or(1) })
    }
}

impl Op for View {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        let shape = match self {
            Self::Identity => input.shape.clone(),
            Self::OfRank(rank) => {
                ensure!(input.rank() == *rank, InvalidModel, "{input} must have {rank} axes");
                input.shape.clone()
            }
            Self::Reshape { allow_zero } => match decided(inputs.dims(1, "shape"))? {
                Some(target) => reshaped(input, &target.unwrap_or_default(), *allow_zero)?,
                None => vec![Dim::unknown(); list_length(&inputs[1], "shape")?],
            },
            Self::Flatten { axis } => {
                let axis =
                    if *axis == input.rank() as i64 { input.rank() } else { input.axis(*axis)? };
                vec![Dim::product(&input.shape[..axis]), Dim::product(&input.shape[axis..])]
            }
            Self::Squeeze { axes } => match decided(inputs.ints(1, "axes"))? {
                Some(given) => squeezed(input, axes.clone().or(given).unwrap_or_default())?,
                None => match list_length(&inputs[1], "axes")? {
                    0 => squeezed(input, Vec::new())?,
                    count if count <= input.rank() => vec![Dim::unknown(); input.rank() - count],
                    count => bail!(InvalidModel, "{input} cannot lose {count} axes"),
                },
            },
            Self::Unsqueeze => {
                let Some(axes) = decided(inputs.ints(1, "axes"))?.flatten() else {
                    let rank = input.rank() + list_length(&inputs[1], "axes")?;
                    return Ok(vec![Fact::of_rank(input.dtype, rank)]);
                };
                let mut old = input.shape.iter().cloned();
                let marked = mark_axes(&axes, input.rank() + axes.len())?.into_iter();
                marked.filter_map(|new| if new { Some(1.into()) } else { old.next() }).collect()
            }
        };
        Ok(vec![Fact::new(input.dtype, shape)])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        Kernel::new(|call| copy(call.cpu, call.inputs.get(0), call.outputs[0]))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }

    fn is_view(&self) -> bool {
        true
    }
}

fn reshaped(input: &Fact, target: &[Dim], allow_zero: bool) -> Result<Vec<Dim>> {
    let refusal = || format!("{input} cannot be reshaped to {}", List(target));
    let (mut shape, mut inferred) = (Vec::with_capacity(target.len()), None);
    for (axis, dim) in target.iter().enumerate() {
        shape.push(match dim.known() {
            Some(-1) if inferred.replace(axis).is_none() => 1.into(),
            Some(0) if !allow_zero && axis < input.rank() => input.shape[axis].clone(),
            Some(0) if allow_zero => 0.into(),
            Some(..=0) => bail!(InvalidModel, "{}", refusal()),
            _ => dim.clone(),
        });
    }
    let count = Dim::product(&input.shape);
    if let Some(axis) = inferred {
        // Axes that are kept cancel first, so that an empty batch does not make it 0 / 0.
        let others = |dims: &[Dim], against: &[Dim]| {
            let differs =
                |&(index, dim): &(usize, &Dim)| index == axis || against.get(index) != Some(dim);
            Dim::product(dims.iter().enumerate().filter(differs).map(|(_, dim)| dim))
        };
        shape[axis] = others(&input.shape, &shape).floor_div(&others(&shape, &input.shape));
    }
    let new_count = Dim::product(&shape);
    ensure!(
        new_count.is_valid() && !new_count.conflicts_with(&count),
        InvalidModel,
        "{}",
        refusal()
    );
    Ok(shape)
}

fn squeezed(input: &Fact, axes: Vec<i64>) -> Result<Vec<Dim>> {
    let one = Dim::from(1);
    if axes.is_empty() {
        let fixed = input.known_sizes().is_some();
        ensure!(
            fixed,
            Undecided,
            "with no axes given, the rank after {input} depends on its open axes"
        );
        return Ok(input.shape.iter().filter(|&dim| *dim != one).cloned().collect());
    }
    let dims = input.shape.iter().zip(mark_axes(&axes, input.rank())?);
    let single = !dims.clone().any(|(dim, marked)| marked && dim.conflicts_with(&one));
    ensure!(single, InvalidModel, "axes {axes:?} of {input} must have size 1");
    Ok(dims.filter(|(_, marked)| !marked).map(|(dim, _)| dim.clone()).collect())
}
