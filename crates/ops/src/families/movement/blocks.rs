//! Trading an image's channels for square blocks of pixels, and back.

use despina_kernels::Walk;
use despina_tensor::{Dim, Result, bail, ensure};

use super::transpose::copy;
use crate::attributes::required;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site};

#[derive(Debug)]
pub(super) struct Blocks {
    to_space: bool,
    side: i64,
    /// Whether the deep tensor has the pixels of a block adjacent, and not the channels of a pixel.
    channel_major: bool,
}

impl Blocks {
    pub fn read(attributes: &mut Attributes, to_space: bool) -> Result<Self> {
        let side = required("blocksize", attributes.int("blocksize")?)?;
        ensure!((1..1 << 31).contains(&side), InvalidModel, "blocksize {side} is out of range");
        let channel_major = match attributes.text("mode")?.as_deref() {
            None | Some("DCR") => false,
            Some("CRD") => true,
            Some(other) => bail!(Unsupported, "mode {other:?} is not supported"),
        };
        Ok(Self { to_space, side, channel_major })
    }

    fn walk(&self, site: &Site) -> Walk<1> {
        let (shape, side) = (site.inputs[0].sizes(), self.side as usize);
        let strides = site.input_layouts[0].strides(&shape);
        let [batch, channel, y, x] = [0, 1, 2, 3].map(|axis| (shape[axis], strides[axis]));
        // The sizes and strides into which each of the output's axes divides.
        let axes = if self.to_space {
            let (channels, stride) = (channel.0 / (side * side), channel.1);
            let (of_channel, of_pixel) = if self.channel_major {
                (side * side * stride, stride)
            } else {
                (stride, channels * stride)
            };
            [
                vec![batch],
                vec![(channels, of_channel)],
                vec![y, (side, side * of_pixel)],
                vec![x, (side, of_pixel)],
            ]
        } else {
            let mut deep = vec![(side, y.1), (side, x.1)];
            deep.insert(if self.channel_major { 0 } else { 2 }, channel);
            [vec![batch], deep, vec![(y.0 / side, y.1 * side)], vec![(x.0 / side, x.1 * side)]]
        };
        let (shape, strides): (Vec<_>, Vec<_>) =
            site.stored_order(&axes).into_iter().flatten().unzip();
        Walk::new(&shape, [&strides])
    }
}

impl Op for Blocks {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, side) = (&inputs[0], self.side);
        let [batch, channels, height, width] = &input.shape[..] else {
            bail!(InvalidModel, "{input} must have four axes")
        };
        let divide = |size: &Dim, by: i64| -> Result<Dim> {
            let whole = size.known().is_none_or(|size| size % by == 0);
            ensure!(whole, InvalidModel, "{input} does not divide into blocks of {side} by {side}");
            Ok(size.floor_div(&by.into()))
        };
        let [channels, height, width] = match self.to_space {
            true => [divide(channels, side * side)?, height * side, width * side],
            false => [channels * (side * side), divide(height, side)?, divide(width, side)?],
        };
        Ok(vec![Fact::new(input.dtype, vec![batch.clone(), channels, height, width])])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, self.walk(site))
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}
