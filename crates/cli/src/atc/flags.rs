//! ATC's flags, and the options that they stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, ValueEnum};
use despina::{Aipp, DType, Format, GearKind, Interface, Options, Precision};

use super::values::{self, entries};

const PRECISION_MODES: [&str; 9] = [
    "force_fp32",
    "force_fp16",
    "must_keep_origin_dtype",
    "allow_fp32_to_fp16",
    "allow_fp32_to_bf16",
    "allow_mix_precision",
    "allow_mix_precision_fp16",
    "allow_mix_precision_bf16",
    "cube_fp16in_fp32out",
];
const PRECISION_MODES_V2: [&str; 7] = [
    "origin",
    "fp16",
    "mixed_float16",
    "mixed_bfloat16",
    "mixed_hif8",
    "cube_hif8",
    "cube_fp16in_fp32out",
];
/// Those of either list that choose [`Precision::Bf16`].
const BF16_MODES: [&str; 3] = ["allow_fp32_to_bf16", "allow_mix_precision_bf16", "mixed_bfloat16"];
const IMPLEMENTATION_MODES: [&str; 4] =
    ["high_precision", "high_performance", "high_precision_for_all", "high_performance_for_all"];

/// Compile an ONNX model to an .om file for Despina's AscendCL library
///
/// This is Despina's compiler with the flags of ATC. Its files run on every CPU, and on no NPU. A
/// flag that only tunes an NPU is accepted with a note.
#[derive(clap::Parser)]
#[command(
    name = "atc",
    version,
    max_term_width = 100,
    rename_all = "snake_case",
    args_override_self = true,
    after_help = "Example:\n  atc --model=resnet50.onnx --framework=5 --output=resnet50 \\\n      \
                  --input_shape='input:-1,3,224,224' --dynamic_batch_size=1,2,4,8"
)]
pub struct Flags {
    /// What to do
    #[arg(long, default_value = "0")]
    pub mode: Mode,

    /// The ONNX model
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,

    /// The format of the model: 5 is ONNX, and no other is supported
    #[arg(long, value_name = "NUMBER")]
    framework: Option<String>,

    /// The file to write, less its ending .om; its folder is made
    #[arg(long, value_name = "NAME")]
    pub output: Option<PathBuf>,

    /// Any name: the file is the same for all
    #[arg(long, value_name = "NAME")]
    soc_version: Option<String>,

    /// Shapes in the place of the model's, as in 'a:1,3,224,224;b:-1,8~20'
    #[arg(long, value_name = "NAME:SIZES;...", help_heading = "Inputs")]
    input_shape: Option<String>,

    /// The same, as in 'a:[8~20,3,5,-1]'
    #[arg(long, value_name = "NAME:[SIZES];...", help_heading = "Inputs")]
    input_shape_range: Option<String>,

    /// The batch sizes that fill each -1, as in 1,2,4,8
    #[arg(long, value_name = "SIZES", group = "gears", help_heading = "Inputs")]
    dynamic_batch_size: Option<String>,

    /// The heights and widths that fill each pair of -1, as in '416,416;832,832'
    #[arg(long, value_name = "H,W;...", group = "gears", help_heading = "Inputs")]
    dynamic_image_size: Option<String>,

    /// Lists with a size for every -1, as in '1,64;4,128'
    #[arg(long, value_name = "SIZES;...", group = "gears", help_heading = "Inputs")]
    dynamic_dims: Option<String>,

    /// What the axes of the inputs mean: NCHW, NHWC, ND, NCDHW or NDHWC
    #[arg(long, value_name = "FORMAT", default_value = "NCHW", help_heading = "Inputs")]
    input_format: Format,

    /// Inputs that arrive as float16
    #[arg(long, value_name = "NAME;...", help_heading = "Inputs")]
    input_fp16_nodes: Option<String>,

    /// A static AIPP file: image preprocessing to build into the model
    #[arg(long, value_name = "FILE", help_heading = "Inputs")]
    insert_op_conf: Option<PathBuf>,

    /// Outputs in the place of the model's: 'Conv_434:0;Conv_418:0', or names of tensors
    #[arg(long, value_name = "NODE:INDEX;...", help_heading = "Outputs")]
    out_nodes: Option<String>,

    /// The type of every output, as in FP16, or of some, as in 'Conv_434:0:FP16'
    #[arg(long, value_name = "TYPE", help_heading = "Outputs")]
    output_type: Option<String>,

    /// A mode that names bf16 computes products in it, and any other lowers no precision
    #[arg(long, value_name = "MODE", value_parser = PRECISION_MODES, help_heading = "Precision")]
    precision_mode: Option<String>,

    /// Likewise
    #[arg(long, value_name = "MODE", value_parser = PRECISION_MODES_V2)]
    #[arg(conflicts_with = "precision_mode", help_heading = "Precision")]
    precision_mode_v2: Option<String>,

    /// Checked, and lowers no precision
    #[arg(long, value_name = "MODE", value_parser = IMPLEMENTATION_MODES)]
    #[arg(help_heading = "Precision")]
    op_select_implmode: Option<String>,

    /// With info or debug, show the model's sizes and operators too
    #[arg(long, value_name = "LEVEL", help_heading = "Reports")]
    #[arg(value_parser = ["debug", "info", "warning", "error", "null"])]
    log: Option<String>,

    /// With 1, the same as --log=info
    #[arg(long, value_name = "0|1", value_parser = BoolishValueParser::new())]
    #[arg(hide_possible_values = true, help_heading = "Reports")]
    display_model_info: Option<bool>,

    /// Write, as JSON, whether the model can run and all that it lacks
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub check_report: Option<PathBuf>,

    /// Also write the model with its own inputs and outputs, as NAME_original.om
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(default_value = "false", help_heading = "Reports")]
    pub save_original_model: bool,

    /// The .om or .onnx file to describe, in modes 1 and 6
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub om: Option<PathBuf>,

    /// The file that mode 1 writes
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    /// Compile --model
    #[value(name = "0")]
    Compile,
    /// Describe --om in the file --json
    #[value(name = "1")]
    Json,
    /// Only check --model, and write --check_report (check_result.json by default)
    #[value(name = "3")]
    Check,
    /// Describe --om
    #[value(name = "6")]
    Show,
}

impl Flags {
    pub fn model(&self) -> Result<&Path> {
        self.model.as_deref().context("--model is missing: the ONNX file to compile")
    }

    pub fn is_verbose(&self) -> bool {
        matches!(self.log.as_deref(), Some("debug" | "info"))
            || self.display_model_info == Some(true)
    }

    pub fn precision_asked_for(&self) -> Option<String> {
        let modes = [&self.precision_mode, &self.precision_mode_v2, &self.op_select_implmode];
        let modes = Vec::from_iter(modes.into_iter().flatten().map(String::as_str));
        (!modes.is_empty()).then(|| modes.join(" or "))
    }

    pub fn refuse_other_frameworks(&self) -> Result<()> {
        let (name, advice) = match self.framework.as_deref() {
            None | Some("5") => return Ok(()),
            Some("0") => ("Caffe", "convert the .prototxt and .caffemodel files with caffe2onnx"),
            Some("1") => {
                ("MindSpore", "export it again with mindspore.export(..., file_format=\"ONNX\")")
            }
            Some("3") => (
                "TensorFlow",
                "convert it with `python -m tf2onnx.convert --graphdef MODEL.pb --inputs NAME:0 \
                 --outputs NAME:0 --output MODEL.onnx`",
            ),
            Some(other) => bail!("--framework {other:?} is unknown; ONNX is 5"),
        };
        bail!("{name} models are not supported, only ONNX: {advice}, and then use --framework=5")
    }

    pub fn options(&self) -> Result<Options> {
        let mut interface = Interface::default();
        let shapes = [
            ("--input_shape", &self.input_shape),
            ("--input_shape_range", &self.input_shape_range),
        ];
        for (flag, text) in shapes {
            for entry in entries(text) {
                let shape = values::shape(entry).with_context(|| format!("{flag} {entry:?}"))?;
                interface.input_shapes.push(shape);
            }
        }
        interface.gears = self.gears()?;
        interface.input_format = self.input_format;
        interface.input_types =
            entries(&self.input_fp16_nodes).map(|name| (name.into(), DType::F16)).collect();
        interface.aipp = self.insert_op_conf.as_ref().map(Aipp::open).transpose()?;
        interface.outputs = entries(&self.out_nodes).map(values::output).collect();
        for entry in entries(&self.output_type) {
            let dtype = |text| values::dtype(text).context("--output_type");
            match entry.rsplit_once(':') {
                Some((output, name)) => {
                    interface.output_types.push((values::output(output), dtype(name)?));
                }
                None if interface.output_type.is_none() => {
                    interface.output_type = Some(dtype(entry)?);
                }
                None => bail!("--output_type has two types for all outputs; write NODE:0:TYPE"),
            }
        }
        let options = Options::new().interface(interface);
        let mode = self.precision_mode.as_deref().or(self.precision_mode_v2.as_deref());
        let is_bf16 = mode.is_some_and(|mode| BF16_MODES.contains(&mode));
        Ok(if is_bf16 { options.precision(Precision::Bf16) } else { options })
    }

    fn gears(&self) -> Result<Option<(GearKind, Vec<Vec<usize>>)>> {
        let flags = [
            ("--dynamic_batch_size", GearKind::Batch, &self.dynamic_batch_size),
            ("--dynamic_image_size", GearKind::ImageSize, &self.dynamic_image_size),
            ("--dynamic_dims", GearKind::Dims, &self.dynamic_dims),
        ];
        let Some((flag, kind, text)) = flags.into_iter().find(|(.., text)| text.is_some()) else {
            return Ok(None);
        };
        let mut gears =
            entries(text).map(values::sizes).collect::<Result<Vec<_>>>().context(flag)?;
        if kind == GearKind::Batch {
            gears = gears.into_iter().flatten().map(|size| vec![size]).collect();
        }
        Ok(Some((kind, gears)))
    }
}
