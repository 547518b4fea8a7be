//! `despina inject`.

use std::iter::once;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use despina::{Check, Model};
use despina_integrity::inject::{Campaign, Kind, Report, Site, Tally};
use serde_json::{Value, json};

use crate::check::DIFFERS;
use crate::inputs::{InputArgs, views};
use crate::made_up::make_up;
use crate::options::SessionArgs;
use crate::progress::Progress;
use crate::terminal::{self, printable, table};

/// Put seeded faults into a model's runs, and count how many the checks catch
///
/// A fault is harmful if it moves an output by more than 1e-3 in relative L2, or changes a top class.
/// The check is verify unless --check says watch. Inputs without a file are made up. The exit status
/// is 3 if any answer was silently wrong.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  despina inject resnet50.onnx --inputs in --faults 2000
  despina inject bert.onnx --check watch --site weights --kind bit --json")]
#[command(mut_arg("check", |flag| flag.help("watch or verify [default: verify]")))]
pub struct Args {
    /// How many faults, each in a run of its own
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    faults: u64,

    /// Only here; may be repeated
    #[arg(long, value_parser = named(&Site::ALL, Site::name))]
    site: Vec<Site>,

    /// Only this kind; may be repeated
    #[arg(long, value_parser = named(&Kind::ALL, Kind::name))]
    kind: Vec<Kind>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    inputs: InputArgs,

    #[command(flatten)]
    session: SessionArgs,
}

fn named<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find =
        move |text: String| *all.iter().find(|&&one| name(one) == text).expect("one of these");
    PossibleValuesParser::new(all.iter().map(|&one| name(one))).map(find)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let model = Model::open(&args.session.model.path, &args.session.options()?.check(Check::Off))?;
    let (inputs, _) = make_up(&args.inputs, &model)?;
    let campaign = Campaign {
        level: args.session.check.unwrap_or(Check::Verify),
        faults: args.faults,
        seed: args.session.seed.unwrap_or(0),
        sites: if args.site.is_empty() { Site::ALL.into() } else { args.site.clone() },
        kinds: if args.kind.is_empty() { Kind::ALL.into() } else { args.kind.clone() },
    };
    let progress = Progress::share("Injecting");
    let show = progress.reporter();
    let report = model.inject(&campaign, &views(&inputs), &|done| show(done, args.faults))?;
    drop(progress);
    terminal::print(&if args.json {
        format!("{:#}\n", as_json(&campaign, &report))
    } else {
        as_text(&report)
    })?;
    Ok(if report.misses.is_empty() { ExitCode::SUCCESS } else { DIFFERS.into() })
}

/// The sums for each site, for each kind, and of all.
fn totals(report: &Report) -> [Vec<(&'static str, Tally)>; 3] {
    let total = |name, is_its: &dyn Fn(Site, Kind) -> bool| {
        let mut own =
            report.tallies.iter().filter(|((site, kind), _)| is_its(*site, *kind)).peekable();
        own.peek()?;
        let mut sum = Tally::default();
        own.for_each(|(_, tally)| sum.add(tally));
        Some((name, sum))
    };
    [
        Site::ALL.into_iter().filter_map(|own| total(own.name(), &|site, _| site == own)).collect(),
        Kind::ALL.into_iter().filter_map(|own| total(own.name(), &|_, kind| kind == own)).collect(),
        vec![total("all", &|_, _| true).unwrap_or(("all", Tally::default()))],
    ]
}

fn as_json(campaign: &Campaign, report: &Report) -> Value {
    let describe = |tally: &Tally| {
        json!({
            "faults": tally.masked + tally.harmful(), "masked": tally.masked, "harmful": tally.harmful(),
            "caught": tally.caught, "refused": tally.refused, "silently_wrong": tally.silently_wrong,
            "by_nan_check": tally.by_nan_check, "by_rule": tally.by_rule,
        })
    };
    let [sites, kinds, all] = totals(report)
        .map(|rows| Value::from_iter(rows.iter().map(|(name, t)| (*name, describe(t)))));
    json!({
        "check": campaign.level.to_string(), "seed": campaign.seed,
        "all": all["all"], "sites": sites, "kinds": kinds, "misses": report.misses,
    })
}

fn as_text(report: &Report) -> String {
    let heading = [
        "faults",
        "masked",
        "harmful",
        "caught",
        "refused",
        "silently wrong",
        "NaN check",
        "rule alone",
        "",
    ];
    let rows = totals(report).into_iter().flatten().map(|(name, tally)| {
        let Tally { masked, caught, refused, silently_wrong, by_nan_check, by_rule } = tally;
        let harmful = tally.harmful();
        let counts = [
            masked + harmful,
            masked,
            harmful,
            caught,
            refused,
            silently_wrong,
            by_nan_check,
            by_rule,
        ];
        std::array::from_fn(|column| counts.get(column).map_or(name.into(), u64::to_string))
    });
    let misses = report.misses.iter().map(|miss| printable(&format!("missed {miss}")) + "\n");
    table(8, once(heading.map(String::from)).chain(rows)) + &String::from_iter(misses)
}
