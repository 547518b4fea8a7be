//! `despina check`: what a server would make of a repository.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use despina_serving::check::{self, Comparison, Difference, Finding, Loadable, Reference};
use despina_serving::{Quoted, logging};

use crate::serve::{ModelArgs, Origin};
use crate::terminal::{self, printable};

pub const DIFFERS: u8 = 3;

const EXIT_STATUS: &str = "\
Exit status:
  0  Every model will load, with or without warnings
  1  A model will not load, or the check could not be made
  2  The command line is wrong
  3  Every model will load, but one differs from ONNX Runtime by more than the tolerance";

/// Say which models of a Triton repository will load, and why the others will not
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Args {
    /// A folder or a bucket, laid out as REPOSITORY/NAME/1/model.onnx. Its Python models are started
    #[arg(value_name = "REPOSITORY", required = true)]
    repositories: Vec<PathBuf>,

    /// Check only this model, and any that it calls as an ensemble; may be repeated
    #[arg(long, value_name = "NAME")]
    load_model: Vec<String>,

    /// Also run each ONNX model on ONNX Runtime, and compare the results and the speed
    #[arg(long)]
    compare: bool,

    /// The largest difference that passes, as a share of an output's largest magnitude
    #[arg(long, value_name = "SHARE", default_value = "1e-3", requires = "compare")]
    #[arg(value_parser = share)]
    tolerance: f64,

    /// Show the log that a server would write
    #[arg(long)]
    verbose: bool,

    #[command(flatten)]
    models: ModelArgs,
}

pub fn share(text: &str) -> Result<f64> {
    let share: f64 = text.parse()?;
    ensure!(share >= 0.0, "it must be 0 or more");
    Ok(share)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    logging::install();
    let origin = Origin::repositories(&args.repositories)?;
    let mut settings = origin.settings(&args.models)?;
    settings.startup_models = Vec::from_iter(BTreeSet::from_iter(args.load_model.iter().cloned()));
    if !args.verbose {
        // From here on, the report says what the log would.
        logging::update(|log| (log.info, log.warning, log.error) = (false, false, false));
    }
    let library = args.models.onnxruntime_library.as_deref();
    let reference = args.compare.then(|| Reference::load(library, &settings)).transpose()?;
    let findings = check::load_all(settings.clone())?;
    ensure!(
        !findings.is_empty(),
        "the repository holds no model. The layout is <repository>/<model>/1/model.onnx"
    );
    let mut tally = Tally::default();
    for finding in &findings {
        let lines = match &finding.outcome {
            Ok(model) => {
                let mut lines = loadable(&finding.name, model);
                tally.warnings += model.warnings.len();
                let compared = reference.as_ref().and_then(|reference| reference.compare(model));
                lines.extend(compared.iter().flat_map(|c| tally.comparison(c, args.tolerance)));
                lines
            }
            Err(error) => {
                let reasons = error.message.lines().map(String::from);
                [format!("{}: WILL NOT LOAD", finding.name)].into_iter().chain(reasons).collect()
            }
        };
        let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
        terminal::print(&(lines.join("\n  ") + "\n"))?;
    }
    terminal::print(&format!("\n{}\n", tally.summary(&findings, args.compare)))?;
    Ok(if findings.iter().any(|finding| finding.outcome.is_err()) {
        ExitCode::FAILURE
    } else if tally.differing > 0 {
        DIFFERS.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn loadable(name: &str, model: &Loadable) -> Vec<String> {
    let mut lines =
        vec![format!("{name}, version {}: will load ({})", model.version, model.runner)];
    for warning in &model.warnings {
        lines.extend(format!("warning: {warning}").lines().map(String::from));
    }
    lines.extend(model.embeddings.iter().map(|recipe| format!("embeddings: {recipe}")));
    lines
}

#[derive(Default)]
struct Tally {
    warnings: usize,
    agreeing: usize,
    differing: usize,
    uncompared: usize,
}

impl Tally {
    fn comparison(
        &mut self,
        compared: &despina_serving::Result<Comparison>,
        tolerance: f64,
    ) -> Vec<String> {
        let Comparison { inputs, threads, difference, times } = match compared {
            Ok(comparison) => comparison,
            Err(error) => {
                self.uncompared += 1;
                return vec![format!("not compared: {error}")];
            }
        };
        let (count, verdict) = match difference {
            Difference::Relative { size, .. } if *size <= tolerance => {
                (&mut self.agreeing, format!("difference: {size:.1e}"))
            }
            Difference::Relative { size, output } => (
                &mut self.differing,
                format!("DIFFERS: by {size:.1e} in output {}", Quoted(output)),
            ),
            Difference::Mismatch(how) => (&mut self.differing, format!("DIFFERS: {how}")),
            Difference::Random => {
                (&mut self.uncompared, "not compared: it draws random numbers".to_owned())
            }
        };
        *count += 1;
        let shapes: Vec<_> =
            inputs.iter().map(|(name, shape)| format!("{name} {shape:?}")).collect();
        let mut lines = vec![format!("inputs: {}", shapes.join(", ")), verdict];
        lines.extend(times.map(|[ours, theirs]| {
            let ratio = theirs.as_secs_f64() / ours.as_secs_f64();
            format!(
                "speed: {ratio:.2} times ONNX Runtime's ({ours:.1?} a run against {theirs:.1?}; \
                 threads: {threads})"
            )
        }));
        lines
    }

    fn summary(&self, findings: &[Finding], has_compared: bool) -> String {
        let Self { warnings, agreeing, differing, uncompared } = self;
        let failed = findings.iter().filter(|finding| finding.outcome.is_err()).count();
        let loaded = findings.len() - failed;
        let mut text =
            format!("will load: {loaded}; will not load: {failed}; warnings: {warnings}");
        if has_compared {
            text +=
                &format!("\nagree: {agreeing}; differ: {differing}; not compared: {uncompared}");
        }
        text
    }
}
