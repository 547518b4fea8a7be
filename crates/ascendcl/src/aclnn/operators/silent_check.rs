//! The checks of a gradient for silent data corruption.

use despina_integrity::{AverageRule, Finding, JumpRule, Limits, Response, Verdict};
use despina_nn::silent_check::{Rule, expect_floats, silent_check};
use despina_tensor::error;

use crate::aclnn::prelude::*;
use crate::log;

/// What logs a finding, and fails the work, at a level of `NPU_ASD_ENABLE`.
fn responder(call: &'static str, level: i32) -> Result<impl Fn(Finding, i64) -> Result<()>> {
    let response = Response::from_level(level.into())
        .ok_or_else(|| error!(InvalidInput, "npuAsdDetect is {level}, not from 0 to 3"))?;
    Ok(move |finding: Finding, step| {
        if response.logs(&finding) {
            let level = match finding.verdict {
                Verdict::Healthy => log::INFO,
                Verdict::Warning => log::WARNING,
                Verdict::Error => log::ERROR,
            };
            log::write(level, &format!("{call}: at step {step}, val {finding}"));
        }
        ensure!(
            !response.stops(&finding),
            InvalidInput,
            "silent data corruption is suspected: at step {step}, val {finding}"
        );
        Ok(())
    })
}

fn limits(name: &str, error: f32, warning: f32) -> Result<Limits> {
    // A NaN would turn the check off without a word.
    ensure!(
        error >= 0.0 && warning >= 0.0,
        InvalidInput,
        "{name}L1 and {name}L2 must be at least 0, not {error} and {warning}"
    );
    Ok(Limits { error, warning })
}

fn check_geometry(sizes: &[i64], strides: &[i64], offset: &[i64]) -> Result<()> {
    ensure!(
        sizes.len() == strides.len() && offset.len() == 1,
        InvalidInput,
        "dstSize and dstStride must be equally long, and dstOffset one number; \
         they are {sizes:?}, {strides:?} and {offset:?}"
    );
    for (name, values) in [("dstSize", sizes), ("dstStride", strides), ("dstOffset", offset)] {
        ensure!(values.iter().all(|&n| n >= 0), InvalidInput, "{name} is negative: {values:?}");
    }
    Ok(())
}

operators! { |g|
    /// Checks `val`, a gradient's L2 norm, against limits and its last value. `sfdaRef` holds the
    /// previous value, the least and the greatest. `result` is 0, 1 for an error or 2 for a warning
    "silent_check" SilentCheck(
        val: Tensor, inputGradRef: InPlace, sfdaRef: InPlace, stepRef: InPlace, cMinSteps: i32,
        cThreshL1: f32, cCoeffL1: f32, cThreshL2: f32, cCoeffL2: f32, npuAsdDetect: i32,
        result: Output
    ) => {
        g.float_type(inputGradRef.value)?;
        g.expect_type(sfdaRef.value, &[DType::F32])?;
        ensure!(cMinSteps >= 0, InvalidInput, "cMinSteps is negative: {cMinSteps}");
        let rule = Rule::Jump(JumpRule {
            upper: limits("cThresh", cThreshL1, cThreshL2)?,
            jump: limits("cCoeff", cCoeffL1, cCoeffL2)?,
            min_steps: cMinSteps.into(),
        });
        let respond = responder("aclnnSilentCheck", npuAsdDetect)?;
        silent_check(g, rule, val, [sfdaRef, stepRef], result, respond)
    };
    /// Checks `val`, a gradient's largest square, against its moving average. `result` is 0, 1 for
    /// an error or 2 for a warning
    "silent_check_v2" SilentCheckV2(
        val: Tensor, max: Tensor, avgRef: InPlace, inputGradRef: InPlace, stepRef: InPlace,
        dstSize: Ints, dstStride: Ints, dstOffset: Ints, cThreshL1: f32, cThreshL2: f32, beta1: f32,
        npuAsdDetect: i32, result: Output
    ) => {
        expect_floats(g, max, 1)?;
        g.float_type(inputGradRef.value)?;
        check_geometry(&dstSize, &dstStride, &dstOffset)?;
        ensure!(
            (0.0..1.0).contains(&beta1),
            InvalidInput,
            "beta1 must be at least 0 and less than 1, not {beta1}"
        );
        let ratio = limits("cThresh", cThreshL1, cThreshL2)?;
        let rule = Rule::Average(AverageRule { ratio, beta: beta1 });
        let respond = responder("aclnnSilentCheckV2", npuAsdDetect)?;
        silent_check(g, rule, val, [avgRef, stepRef], result, respond)
    };
}
