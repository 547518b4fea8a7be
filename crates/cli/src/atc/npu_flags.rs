//! ATC's flags that mean nothing without an NPU.

use anyhow::{Result, bail};

use super::words::Word;
use crate::terminal::note;

/// They choose how an NPU, or its compiler, goes about the same computation.
const TUNING: &[&str] = &[
    "ac_parallel_enable",
    "aicore_num",
    "atomic_clean_policy",
    "auto_tune_mode",
    "buffer_optimize",
    "core_type",
    "debug_dir",
    "deterministic",
    "disable_reuse_memory",
    "dump_mode",
    "enable_scope_fusion_passes",
    "enable_single_stream",
    "enable_small_channel",
    "export_compile_stat",
    "external_weight",
    "fusion_switch_file",
    "host_env_cpu",
    "host_env_os",
    "mdl_bank_path",
    "oo_constant_folding",
    "oo_dead_code_elimination",
    "oo_level",
    "op_bank_path",
    "op_compiler_cache_dir",
    "op_compiler_cache_mode",
    "op_debug_config",
    "op_debug_level",
    "quant_dumpable",
    "shape_generalized_build_mode",
    "sparsity",
    "tiling_schedule_optimize",
    "topo_sorting_mode",
    "virtual_type",
];

/// They choose which operators an NPU may compute less precisely than the model says.
const PRECISION: &[&str] = &[
    "allow_hf32",
    "customize_dtypes",
    "keep_dtype",
    "modify_mixlist",
    "op_precision_mode",
    "optypelist_for_implmode",
];

/// They change what a model takes, gives or computes, unless they are switched off.
const REFUSED: &[(&str, &str)] = &[
    ("cluster_config", "a model is not split among devices"),
    ("compress_weight_conf", "weights are not compressed; quantise the ONNX model instead"),
    ("compression_optimize_conf", "weights are not compressed; quantise the ONNX model instead"),
    ("distributed_cluster_build", "a model is not split among devices"),
    ("enable_compress_weight", "weights are not compressed; quantise the ONNX model instead"),
    ("enable_graph_parallel", "a model is not split among devices"),
    ("is_input_adjust_hw_layout", "inputs cannot have the NPU's NC1HWC0 layout"),
    ("is_output_adjust_hw_layout", "outputs cannot have the NPU's NC1HWC0 layout"),
    ("op_name_map", "there are no custom operators"),
    (
        "singleop",
        "there are no single-operator models; call the aclnn operators, or wrap the operator in an ONNX model",
    ),
    ("status_check", "no overflow checks are compiled into a model"),
    ("weight", "it is for Caffe, and an ONNX model names its own weights"),
];

pub fn includes(word: &Word) -> bool {
    let Word::Flag { name, .. } = word else { return false };
    let mut known = TUNING.iter().chain(PRECISION).chain(REFUSED.iter().map(|(name, _)| name));
    known.any(|known| known == name)
}

/// Refuses each flag, or says that it has no effect.
pub fn review(words: &[Word]) -> Result<()> {
    let mut notes = Vec::new();
    for word in words {
        let Word::Flag { name, value } = word else { continue };
        if let Some((_, reason)) = REFUSED.iter().find(|(refused, _)| refused == name) {
            let value = value.as_ref().and_then(|value| value.to_str()).unwrap_or("true");
            if !value.split(',').all(|switch| matches!(switch.trim(), "false" | "0")) {
                bail!("--{name} is not supported: {reason}");
            }
        } else if PRECISION.contains(&name.as_str()) {
            notes
                .push(format!("note: --{name} has no effect: precision is not chosen by operator"));
        } else {
            notes.push(format!("note: --{name} has no effect: it only tunes an NPU"));
        }
    }
    notes.iter().for_each(|text| note(text));
    Ok(())
}
