//! The attributes and the geometry that convolution and pooling share.

use despina_kernels::{Window, WindowAxis};
use despina_tensor::{Dim, Result, bail, ensure};

use crate::{Attributes, Fact};

#[derive(Clone, Debug)]
pub(crate) struct Sliding {
    pub kernel: Option<Vec<i64>>,
    strides: Option<Vec<i64>>,
    dilations: Option<Vec<i64>>,
    padding: Padding,
    pub round_up: bool,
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
        let mut list = |name: &str, least: i64| {
            let values = attributes.ints(name)?.filter(|values| !values.is_empty());
            let valid =
                values.iter().flatten().all(|value| (least..=i32::MAX.into()).contains(value));
            ensure!(valid, InvalidModel, "{name} must be from {least} to {}", i32::MAX);
            Ok::<_, despina_tensor::Error>(values)
        };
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
        Ok(Self { kernel, strides, dilations, padding, round_up: false })
    }

    pub fn axes(&self, input: &Fact, kernel: &[i64]) -> Result<Vec<Axis>> {
        let count = kernel.len();
        ensure!(
            count > 0 && input.rank() == count + 2,
            InvalidModel,
            "a window of {kernel:?} does not fit {input}"
        );
        ensure!(count <= 3, Unsupported, "windows of {count} axes are not supported");
        let list = |name: &str, values: &Option<Vec<i64>>, len: usize, default: i64| {
            let values = values.clone().unwrap_or_else(|| vec![default; len]);
            ensure!(
                values.len() == len,
                InvalidModel,
                "{name} must have {len} values, not {values:?}"
            );
            Ok(values)
        };
        let (strides, dilations) = (
            list("strides", &self.strides, count, 1)?,
            list("dilations", &self.dilations, count, 1)?,
        );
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
            let fits = output.known().is_none_or(|output| output > 0) && before.is_valid();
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

    /// The windows that start within `front` elements and end at most `slack` after it.
    fn positions(&self, front: Dim, slack: Dim, stride: i64) -> Dim {
        let travel = slack + &front;
        match self.round_up {
            true => (travel.ceil_div(stride) + 1).smaller(&front.ceil_div(stride)),
            false => travel.floor_div(&stride.into()) + 1,
        }
    }

    pub fn window(&self, input: &Fact, kernel: &[i64]) -> Window {
        let (shape, axes) = (input.sizes(), self.axes(input, kernel).expect("inferred"));
        let axis = |index: usize| {
            let Axis { output, before, taps, stride, dilation, .. } = &axes[index];
            let [output, padding] = [output, before].map(|dim| dim.size().expect("concrete"));
            let [taps, stride, dilation] = [taps, stride, dilation].map(|&value| value as usize);
            WindowAxis { input: shape[index + 2], output, taps, stride, dilation, padding }
        };
        let [z, y, x] = three_axes(WindowAxis::FLAT, (0..axes.len()).map(axis));
        Window { batch: shape[0], channels: shape[1], z, y, x }
    }

    /// The padding after each axis of the [window](Self::window).
    pub fn trailing_padding(&self, input: &Fact, kernel: &[i64]) -> [usize; 3] {
        let axes = self.axes(input, kernel).expect("inferred");
        three_axes(0, axes.iter().map(|axis| axis.after.size().expect("concrete")))
    }
}

/// Kernels take volumes, so an image or a signal gets `flat` axes in front.
pub(super) fn three_axes<T: Copy>(flat: T, axes: impl ExactSizeIterator<Item = T>) -> [T; 3] {
    let mut all = [flat; 3];
    all[3 - axes.len()..].iter_mut().zip(axes).for_each(|(slot, axis)| *slot = axis);
    all
}
