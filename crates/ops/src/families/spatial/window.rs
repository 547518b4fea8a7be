//! The attributes and the geometry that convolution and pooling share.

use despina_kernels::{Window, WindowAxis};
use despina_tensor::{Dim, Result, bail, ensure};

use crate::fact::undecided;
use crate::{Attributes, Fact};

#[derive(Clone, Debug)]
pub(crate) struct Sliding {
    pub kernel: Option<Vec<i64>>,
    strides: Option<Vec<i64>>,
    dilations: Option<Vec<i64>>,
    padding: Padding,
    pub round_up: bool,
    /// Whether an input that is too short by less than a stride is accepted.
    may_be_empty: bool,
}

/// What sets the size of a transposed operator's output, beside its window.
#[derive(Clone, Debug, Default)]
pub(super) struct Spread {
    /// At the end of each axis.
    pub extra: Option<Vec<i64>>,
    /// In the place of the pads.
    pub sizes: Option<Vec<i64>>,
}

#[derive(Clone, Debug)]
enum Padding {
    /// Before each axis, then after each axis.
    Given(Option<Vec<i64>>),
    /// Enough for the output to be the input over the stride.
    Same { odd_one_first: bool },
}

/// One spatial axis.
pub(crate) struct Axis {
    pub output: Dim,
    before: Dim,
    after: Dim,
    taps: i64,
    stride: i64,
    dilation: i64,
}

impl Sliding {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut list = |name: &str, least: i64| read_sizes(attributes, name, least);
        let (kernel, strides) = (list("kernel_shape", 1)?, list("strides", 1)?);
        let (dilations, pads) = (list("dilations", 1)?, list("pads", 0)?);
        let padding = match attributes.text("auto_pad")?.as_deref() {
            None | Some("NOTSET" | "") => Padding::Given(pads),
            Some(_) if pads.iter().flatten().any(|&pad| pad != 0) => {
                bail!(InvalidModel, "it has both pads and auto_pad")
            }
            Some("VALID") => Padding::Given(None),
            Some("SAME_UPPER") => Padding::Same { odd_one_first: false },
            Some("SAME_LOWER") => Padding::Same { odd_one_first: true },
            Some(other) => bail!(InvalidModel, "{other:?} is no kind of auto_pad"),
        };
        Ok(Self { kernel, strides, dilations, padding, round_up: false, may_be_empty: false })
    }

    /// A window without padding.
    pub(super) fn unpadded(strides: Option<Vec<i64>>, dilations: Option<Vec<i64>>) -> Self {
        let padding = Padding::Given(None);
        Self { kernel: None, strides, dilations, padding, round_up: false, may_be_empty: true }
    }

    pub(super) fn is_dilated(&self) -> bool {
        self.dilations.iter().flatten().any(|&dilation| dilation > 1)
    }

    pub fn last_dilation(&self) -> usize {
        self.dilations.iter().flatten().last().map_or(1, |&dilation| dilation as usize)
    }

    /// Whether it has no stride and no dilation.
    pub fn is_dense(&self) -> bool {
        self.strides.iter().chain(&self.dilations).flatten().all(|&step| step == 1)
    }

    /// The window of convolution weights.
    pub fn kernel_of(&self, weights: &Fact) -> Result<Vec<i64>> {
        let sizes = weights.shape.iter().skip(2).map(Dim::known).collect::<Option<Vec<_>>>();
        let kernel = sizes.or_else(|| self.kernel.clone());
        let kernel = kernel.ok_or_else(|| undecided("window of the weights"))?;
        let agrees = self.kernel.as_ref().is_none_or(|given| *given == kernel);
        ensure!(
            agrees && !kernel.contains(&0) && weights.rank() == kernel.len() + 2,
            InvalidModel,
            "the weights {weights} do not fit kernel_shape"
        );
        Ok(kernel)
    }

    /// The strides and the dilations.
    fn steps(&self, input: &Fact, kernel: &[i64]) -> Result<(Vec<i64>, Vec<i64>)> {
        let count = kernel.len();
        ensure!(
            count > 0 && input.rank() == count + 2,
            InvalidModel,
            "a window of {kernel:?} does not fit {input}"
        );
        Ok((
            list("strides", &self.strides, count, 1)?,
            list("dilations", &self.dilations, count, 1)?,
        ))
    }

    pub fn axes(&self, input: &Fact, kernel: &[i64]) -> Result<Vec<Axis>> {
        let (count, (strides, dilations)) = (kernel.len(), self.steps(input, kernel)?);
        expect_volume(count)?;
        let axis = |index: usize| {
            let (size, taps, stride, dilation) =
                (&input.shape[index + 2], kernel[index], strides[index], dilations[index]);
            let span = (Dim::from(taps) - 1) * dilation + 1;
            let (output, before, after) = match &self.padding {
                Padding::Given(pads) => {
                    let pads = list("pads", pads, 2 * count, 0)?;
                    let output = self.positions(
                        size + pads[index],
                        Dim::from(pads[index + count]) - &span,
                        stride,
                    );
                    (output, pads[index].into(), pads[index + count].into())
                }
                Padding::Same { odd_one_first } => {
                    let output = size.ceil_div(stride);
                    let total = ((&output - 1) * stride + &span - size).larger(&0.into());
                    let before = (&total + i64::from(*odd_one_first)).floor_div(&2.into());
                    (output, before.clone(), total - &before)
                }
            };
            let least = i64::from(!self.may_be_empty);
            let fits = output.known().is_none_or(|output| output >= least) && before.is_valid();
            ensure!(
                fits,
                InvalidModel,
                "a window that spans {span} does not fit axis {} of {input}",
                index + 2
            );
            Ok(Axis { output, before, after, taps, stride, dilation })
        };
        (0..count).map(axis).collect()
    }

    /// The axes of the transposed operator, where each element of the input fills a window.
    pub(super) fn spread_axes(
        &self,
        input: &Fact,
        kernel: &[i64],
        spread: &Spread,
    ) -> Result<Vec<Axis>> {
        let (count, (strides, dilations)) = (kernel.len(), self.steps(input, kernel)?);
        let extra = list("output_padding", &spread.extra, count, 0)?;
        // Some exporters give the batch and the channels too.
        let sizes = spread
            .sizes
            .as_ref()
            .map(|sizes| sizes[if sizes.len() == count + 2 { 2 } else { 0 }..].to_vec());
        let sizes = sizes.is_some().then(|| list("output_shape", &sizes, count, 0)).transpose()?;
        let axis = |index: usize| {
            let (size, taps, stride, dilation) =
                (&input.shape[index + 2], kernel[index], strides[index], dilations[index]);
            let full =
                (size - 1) * stride + &((Dim::from(taps) - 1) * dilation) + (1 + extra[index]);
            let cut_to = |output: Dim| {
                let odd_one_last = matches!(self.padding, Padding::Same { odd_one_first: false });
                let total = (&full - &output).larger(&0.into());
                (output, (total + i64::from(!odd_one_last)).floor_div(&2.into()))
            };
            let (output, before) = match (&sizes, &self.padding) {
                (Some(sizes), _) => cut_to(sizes[index].into()),
                (None, Padding::Same { .. }) => cut_to(size * stride),
                (None, Padding::Given(pads)) => {
                    let pads = list("pads", pads, 2 * count, 0)?;
                    (&full - (pads[index] + pads[index + count]), pads[index].into())
                }
            };
            ensure!(
                output.known().is_none_or(|output| output >= 0) && before.is_valid(),
                InvalidModel,
                "the pads leave nothing of axis {} of {input}",
                index + 2
            );
            Ok(Axis { after: full - &output - &before, output, before, taps, stride, dilation })
        };
        (0..count).map(axis).collect()
    }

    /// The windows that start within `front` elements and end at most `slack` after it.
    fn positions(&self, front: Dim, slack: Dim, stride: i64) -> Dim {
        let travel = slack + &front;
        match self.round_up {
            true => (travel.ceil_div(stride) + 1).smaller(&front.ceil_div(stride)),
            false => travel.floor_div(&stride.into()) + 1,
        }
    }

    pub fn window(&self, input: &Fact, kernel: &[i64]) -> Window {
        window_of(input, &self.axes(input, kernel).expect("inferred"))
    }

    /// The padding after each axis of the [window](Self::window).
    pub fn trailing_padding(&self, input: &Fact, kernel: &[i64]) -> [usize; 3] {
        let axes = self.axes(input, kernel).expect("inferred");
        three_axes(0, axes.iter().map(|axis| axis.after.size().expect("concrete")))
    }
}

pub(super) fn window_of(input: &Fact, axes: &[Axis]) -> Window {
    let shape = input.sizes();
    let axis = |index: usize| {
        let Axis { output, before, taps, stride, dilation, .. } = &axes[index];
        let [output, padding] = [output, before].map(|dim| dim.size().expect("concrete"));
        let [taps, stride, dilation] = [taps, stride, dilation].map(|&value| value as usize);
        WindowAxis { input: shape[index + 2], output, taps, stride, dilation, padding }
    };
    let [z, y, x] = three_axes(WindowAxis::FLAT, (0..axes.len()).map(axis));
    Window { batch: shape[0], channels: shape[1], z, y, x }
}

/// An attribute with sizes of at least `least`.
pub(super) fn read_sizes(
    attributes: &mut Attributes,
    name: &str,
    least: i64,
) -> Result<Option<Vec<i64>>> {
    let values = attributes.ints(name)?.filter(|values| !values.is_empty());
    let valid = values.iter().flatten().all(|value| (least..=i32::MAX.into()).contains(value));
    ensure!(valid, InvalidModel, "{name} must be from {least} to {}", i32::MAX);
    Ok(values)
}

/// Refuses more axes than the kernels have.
pub(super) fn expect_volume(axes: usize) -> Result<()> {
    ensure!(axes <= 3, Unsupported, "windows of {axes} axes are not supported");
    Ok(())
}

fn list(name: &str, values: &Option<Vec<i64>>, len: usize, default: i64) -> Result<Vec<i64>> {
    let values = values.clone().unwrap_or_else(|| vec![default; len]);
    ensure!(values.len() == len, InvalidModel, "{name} must have {len} values, not {values:?}");
    Ok(values)
}

/// Kernels take volumes, so an image or a signal gets `flat` axes in front.
pub(super) fn three_axes<T: Copy>(flat: T, axes: impl ExactSizeIterator<Item = T>) -> [T; 3] {
    let mut all = [flat; 3];
    all[3 - axes.len()..].iter_mut().zip(axes).for_each(|(slot, axis)| *slot = axis);
    all
}
