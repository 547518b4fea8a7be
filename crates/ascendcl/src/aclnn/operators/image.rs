//! Convolution, pooling and resampling.

use despina_nn::resampling::*;
use despina_nn::window::*;

use crate::aclnn::prelude::*;
use crate::aclnn::special::CubeMath;

fn window(kernel: &[i64], stride: &[i64], padding: &[i64], dilation: &[i64]) -> Result<Window> {
    Window::new(kernel, Steps { stride, padding, dilation })
}

operators! { |g|
    /// `torch.convolution`, on 1 to 3 spatial axes
    "convolution" Convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Ints,
        dilation: Ints, transposed: bool, outputPadding: Option<Ints>, groups: i64, output: Output,
        cubeMathType: CubeMath
    ) => {
        let steps = Steps { stride: &stride, padding: &padding, dilation: &dilation };
        let extra = transposed.then(|| outputPadding.as_deref().unwrap_or(&[0]));
        g.write(output, convolution(g, [input, weight], bias, steps, extra, groups)?)
    };

    /// `F.avg_pool2d`. A `divisorOverride` of 0 is none
    "avgpool2d" AvgPool2d(
        self_: Tensor, kernelSize: Ints, stride: Ints, padding: Ints, ceilMode: bool,
        countIncludePad: bool, divisorOverride: i64, cubeMathType: CubeMath, out: Output
    ) => {
        let divisor = match (divisorOverride, countIncludePad) {
            (0, false) => Divisor::Elements,
            (0, true) => Divisor::ElementsAndPadding,
            (divisor, _) => Divisor::Fixed(divisor),
        };
        let window = window(&kernelSize, &stride, &padding, &[1])?;
        g.write(out, avg_pool(g, self_, window, ceilMode, divisor)?)
    };

    /// `F.max_pool2d`. `autoPad` must be 0. Four paddings are top, bottom, left and right
    "max_pool" MaxPool(
        self_: Tensor, kernelSize: Ints, stride: Ints, autoPad: i64, padding: Ints, dilation: Ints,
        ceilMode: bool, out: Output
    ) => {
        ensure!(autoPad == 0, Unsupported, "autoPad {autoPad} is not supported");
        let window = window(&kernelSize, &stride, &padding, &dilation)?;
        g.write(out, max_pool(g, self_, &window, ceilMode)?)
    };

    /// `F.max_pool2d_with_indices`
    "max_pool2d_with_indices" MaxPool2dWithIndices(
        self_: Tensor, kernelSize: Ints, stride: Ints, padding: Ints, dilation: Ints,
        ceilMode: bool, out: Output, indices: Output
    ) => {
        let window = window(&kernelSize, &stride, &padding, &dilation)?;
        g.write(out, max_pool(g, self_, &window, ceilMode)?)?;
        g.write_indices(indices, max_pool_indices(g, self_, &window, ceilMode)?)
    };

    /// `F.max_pool2d`, and an `int8` mask `[N, C, kH * kW, (ceil(outH * outW / 16) + 1) * 32]`. Its
    /// layout is Despina's own: a 1 at `[n, c, tap, window]` marks the largest element
    "max_pool2d_with_indices" MaxPool2dWithMask(
        self_: Tensor, kernelSize: Ints, stride: Ints, padding: Ints, dilation: Ints,
        ceilMode: bool, out: Output, indices: Output
    ) => {
        let window = window(&kernelSize, &stride, &padding, &dilation)?;
        g.expect_output_type(indices, DType::I8)?;
        g.write(out, max_pool(g, self_, &window, ceilMode)?)?;
        g.write(indices, max_pool_mask(g, self_, &window, ceilMode)?)
    };

    /// `F.adaptive_avg_pool2d`
    "adaptive_avg_pool2d" AdaptiveAvgPool2d(self_: Tensor, outputSize: Ints, out: Output)
        => g.write(out, adaptive_avg_pool(g, self_, &outputSize)?);

    /// `F.interpolate` in the mode `nearest`
    "upsample_nearest_2d" UpsampleNearest2d(self_: Tensor, outputSize: Ints, out: Output)
        => g.write(out, nearest(g, self_, &outputSize)?);

    /// `F.interpolate` in the mode `bilinear`. A scale of 0 follows from the sizes
    "upsample_bilinear_2d" UpsampleBilinear2d(
        self_: Tensor, outputSize: Ints, alignCorners: bool, scalesH: f64, scalesW: f64, out: Output
    ) => g.write(out, bilinear(g, self_, &outputSize, alignCorners, [scalesH, scalesW])?);

    /// `F.unfold`
    "im2col" Im2col(
        self_: Tensor, kernelSize: Ints, dilation: Ints, padding: Ints, stride: Ints, out: Output
    ) => g.write(out, unfold(g, self_, window(&kernelSize, &stride, &padding, &dilation)?)?);
}
