//! One `aipp_op` block, checked.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use despina_tensor::{Result, bail, ensure};
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Block {
    pub input_index: usize,
    /// It wins over the index, unless it is empty.
    pub input_name: String,
    pub pixels: Pixels,
    /// Which stored channel each channel is, once they are swapped.
    pub order: Vec<usize>,
    /// For the height, and for the width.
    pub sides: [Side; 2],
    pub colour: Option<Colour>,
    /// For each channel, what is subtracted, and the factor after that.
    pub offsets: [f32; 4],
    pub factors: [f32; 4],
    pub padding_value: f32,
}

/// How an image lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pixels {
    /// The channels of each pixel side by side.
    Packed { channels: usize },
    /// A plane of Y, and then one of U and V in turn. Each U and V serves 2 columns of `rows` rows.
    SemiPlanar { rows: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Side {
    /// `h` or `w`, as the keys end.
    pub letter: char,
    pub source: Option<usize>,
    /// The start, and the size if it is given.
    pub crop: Option<(usize, Option<usize>)>,
    pub padding: [usize; 2],
}

/// `(matrix * (pixel - input_bias) >> 8) + output_bias`, held to the range of a byte.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Colour {
    pub matrix: [[f32; 3]; 3],
    pub input_bias: [f32; 3],
    pub output_bias: [f32; 3],
}

/// The name, the layout, and whether the channels are Y, U and V.
const FORMATS: [(&str, Pixels, bool); 7] = [
    ("RGB888_U8", Pixels::Packed { channels: 3 }, false),
    ("XRGB8888_U8", Pixels::Packed { channels: 4 }, false),
    ("ARGB8888_U8", Pixels::Packed { channels: 4 }, false),
    ("YUV400_U8", Pixels::Packed { channels: 1 }, true),
    ("AYUV444_U8", Pixels::Packed { channels: 4 }, true),
    ("YUV420SP_U8", Pixels::SemiPlanar { rows: 2 }, true),
    ("YUV422SP_U8", Pixels::SemiPlanar { rows: 1 }, true),
];

/// Keys that are refused unless they are off.
const UNSUPPORTED: [&str; 5] =
    ["resize", "rotation_angle", "support_rotation", "single_line_mode", "cpadding_value"];

const BYTE: RangeInclusive<i32> = 0..=255;
const SIZE: RangeInclusive<i32> = 0..=1 << 16;

struct Keys<'a>(&'a DynamicMessage);

impl Keys<'_> {
    fn value(&self, key: &str) -> Cow<'_, Value> {
        self.0.get_field_by_name(key).expect("the schema has the key")
    }

    fn is_on(&self, key: &str) -> bool {
        !matches!(*self.value(key), Value::Bool(false) | Value::I32(0) | Value::F32(0.0))
    }

    fn name(&self, key: &str) -> Option<String> {
        let number = self.value(key).as_enum_number().filter(|&number| number != 0)?;
        let kind = self.0.descriptor().get_field_by_name(key)?.kind();
        Some(kind.as_enum()?.get_value(number)?.name().into())
    }

    fn integer(&self, key: &str, range: RangeInclusive<i32>) -> Result<i32> {
        let (value, least, most) =
            (self.value(key).as_i32().expect("an integer key"), range.start(), range.end());
        ensure!(
            range.contains(&value),
            InvalidInput,
            "{key} is {value}, outside {least} to {most}"
        );
        Ok(value)
    }

    fn size(&self, key: &str) -> Result<usize> {
        Ok(self.integer(key, SIZE)? as usize)
    }

    fn real(&self, key: &str) -> Result<f32> {
        let value = self.value(key).as_f32().expect("a real key");
        ensure!(value.is_finite(), InvalidInput, "{key} is {value}, and must be finite");
        Ok(value)
    }

    /// The keys that are `stem` and a digit.
    fn integers<const N: usize>(&self, stem: &str, range: RangeInclusive<i32>) -> Result<[f32; N]> {
        each(|index| Ok(self.integer(&format!("{stem}{index}"), range.clone())? as f32))
    }

    fn side(&self, letter: char, edges: [&str; 2]) -> Result<Side> {
        let size = |stem: &str| self.size(&format!("{stem}_{letter}"));
        let given = |stem| size(stem).map(|size| (size > 0).then_some(size));
        let crop = (size("load_start_pos")?, given("crop_size")?);
        let padding = each(|edge| self.size(&format!("{}_padding_size", edges[edge])))?;
        Ok(Side {
            letter,
            source: given("src_image_size")?,
            crop: self.is_on("crop").then_some(crop),
            padding: if self.is_on("padding") { padding } else { [0; 2] },
        })
    }

    /// YUV has its bias taken off on the way in, or put on on the way out.
    fn colour(&self, from_yuv: bool) -> Result<Colour> {
        let row =
            |row| self.integers(&format!("matrix_r{row}c"), i16::MIN.into()..=i16::MAX.into());
        let bias = |stem, used| if used { self.integers(stem, BYTE) } else { Ok([0.0; 3]) };
        Ok(Colour {
            matrix: each(row)?,
            input_bias: bias("input_bias_", from_yuv)?,
            output_bias: bias("output_bias_", !from_yuv)?,
        })
    }
}

fn each<T: Copy + Default, const N: usize>(read: impl Fn(usize) -> Result<T>) -> Result<[T; N]> {
    let mut values = [T::default(); N];
    for (index, value) in values.iter_mut().enumerate() {
        *value = read(index)?;
    }
    Ok(values)
}

impl Block {
    pub fn new(message: &DynamicMessage) -> Result<Self> {
        let keys = Keys(message);
        match keys.name("aipp_mode").as_deref() {
            Some("static") => {}
            Some(_) => bail!(Unsupported, "dynamic AIPP is not supported; use aipp_mode: static"),
            None => bail!(InvalidInput, "aipp_mode is missing; write aipp_mode: static"),
        }
        let edge = message.has_field_by_name("input_edge_idx").then_some("input_edge_idx");
        if let Some(key) = UNSUPPORTED.into_iter().find(|key| keys.is_on(key)).or(edge) {
            bail!(Unsupported, "{key} is not supported");
        }
        let supported = FORMATS.map(|(name, ..)| name).join(", ");
        let Some(format) = keys.name("input_format") else {
            bail!(InvalidInput, "input_format is missing; it is one of {supported}");
        };
        let Some((_, pixels, is_yuv)) = FORMATS.into_iter().find(|(name, ..)| *name == format)
        else {
            bail!(Unsupported, "input_format {format} is not supported; these are: {supported}");
        };

        let channels = if let Pixels::Packed { channels } = pixels { channels } else { 3 };
        let mut order = Vec::from_iter(0..channels);
        if channels == 4 && keys.is_on("ax_swap_switch") {
            order.rotate_left(1);
        }
        if channels > 1 && keys.is_on("rbuv_swap_switch") {
            order.swap(usize::from(is_yuv), 2);
        }
        let converts = keys.is_on("csc_switch");
        ensure!(
            channels > 1 || !converts,
            InvalidInput,
            "csc_switch needs three channels, and {format} has one"
        );
        let means: [f32; 4] = keys.integers("mean_chn_", BYTE)?;
        Ok(Self {
            input_index: keys.size("related_input_rank")?,
            input_name: keys.value("related_input_name").as_str().unwrap_or_default().into(),
            pixels,
            order,
            sides: [keys.side('h', ["top", "bottom"])?, keys.side('w', ["left", "right"])?],
            colour: converts.then(|| keys.colour(is_yuv)).transpose()?,
            offsets: each(|index| Ok(means[index] + keys.real(&format!("min_chn_{index}"))?))?,
            factors: each(|index| keys.real(&format!("var_reci_chn_{index}")))?,
            padding_value: keys.real("padding_value")?,
        })
    }
}
