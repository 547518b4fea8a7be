//! Seeded campaigns of faults. The checker is given the same runs as ever, and is told nothing.

mod damage;
mod harm;
mod intruder;

use std::collections::BTreeMap;

use despina_ops::Host;
use despina_runtime::{Guard, Planner, load_weights, weight_memory};
use despina_tensor::{Datum, Result, contain, ensure};
use fastrand::Rng;

use crate::ledger::Ledger;
use crate::watch::{Habits, Watcher};
use crate::{Check, Checker, Settings};
pub use damage::Kind;
use damage::{Damage, pick_by_size};
use harm::{has_non_finite, is_harmful};
use intruder::{Census, Fault, Intruder};

/// A lane of weights is stuck over this many bytes, and one of activations or sums for a whole step.
const STRETCH: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    Weights,
    /// After the step that writes them.
    Activations,
    /// A product's sums, before its epilogue.
    Accumulators,
    /// The CRCs and checksums of the weights.
    Checker,
}

impl Site {
    pub const ALL: [Self; 4] =
        [Self::Weights, Self::Activations, Self::Accumulators, Self::Checker];

    pub fn name(self) -> &'static str {
        ["weights", "activations", "accumulators", "checker"][self as usize]
    }
}

pub struct Campaign {
    pub level: Check,
    pub faults: u64,
    pub seed: u64,
    /// Each pair of a site and a kind takes its turn.
    pub sites: Vec<Site>,
    pub kinds: Vec<Kind>,
}

/// A fault is harmful if it spoils the answer of a run with no checks, or else of the checked run.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub masked: u64,
    /// Harmful, and the checked run gave a right answer.
    pub caught: u64,
    /// Harmful, and the checked run gave an error.
    pub refused: u64,
    pub silently_wrong: u64,
    /// The harmful ones that each baseline notices: a look for NaN and infinity in the outputs, and
    /// the feature-value rule.
    pub by_nan_check: u64,
    pub by_rule: u64,
}

impl Tally {
    pub fn harmful(&self) -> u64 {
        self.caught + self.refused + self.silently_wrong
    }

    pub fn add(&mut self, other: &Self) {
        self.masked += other.masked;
        self.caught += other.caught;
        self.refused += other.refused;
        self.silently_wrong += other.silently_wrong;
        self.by_nan_check += other.by_nan_check;
        self.by_rule += other.by_rule;
    }
}

#[derive(Default)]
pub struct Report {
    pub tallies: BTreeMap<(Site, Kind), Tally>,
    /// Where each fault was that gave a silently wrong answer.
    pub misses: Vec<String>,
}

/// Computes the model's outputs on these weights and under this guard.
pub type Run<'a> = dyn Fn(&[u8], &mut dyn Guard) -> Result<Vec<Datum>> + 'a;

struct Drill<'a> {
    planner: &'a Planner<Host>,
    run: &'a Run<'a>,
    checker: Checker,
    /// Of the baseline.
    habits: Habits,
    census: Census,
    right: Vec<Datum>,
}

impl Campaign {
    /// It loads weights of its own. `progress` is given the faults that are done.
    pub fn run(
        &self,
        planner: &Planner<Host>,
        run: &Run,
        progress: &dyn Fn(u64),
    ) -> Result<Report> {
        ensure!(
            self.level != Check::Off,
            InvalidInput,
            "a campaign needs the check watch or verify"
        );
        let is_random = planner.program.steps.iter().any(|step| step.op.is_random());
        ensure!(
            !is_random,
            Unsupported,
            "the model draws random numbers, so it has no one right answer"
        );
        let mut memory = weight_memory(&planner.program)?;
        load_weights(planner, &mut memory, &|_, _| {})?;
        let mut census = Census::default();
        let right = run(&memory, &mut census)?;
        let (checker, program) =
            (Checker::for_drill(planner, self.level, Box::new(memory))?, &planner.program);
        let habits = Habits::new(program, Settings::from_env(drop).rule);
        let drill = Drill { planner, run, checker, habits, census, right };
        // The rule knows no jump without a past, so it gets one in which sizes have varied by a tenth.
        let values = drill.unchecked(None).1.values;
        for factor in [0.9, 1.1, 1.0].repeat(3) {
            let varied = Vec::from_iter(values.iter().map(|&(slot, value)| (slot, value * factor)));
            drill.checker.habits.iter().chain([&drill.habits]).for_each(|own| own.learn(&varied));
        }
        drill.checked(None)?;

        let sites = self.sites.iter().filter(|&&site| drill.has_room(site));
        let pairs = Vec::from_iter(
            sites.flat_map(|&site| self.kinds.iter().map(move |&kind| (site, kind))),
        );
        ensure!(!pairs.is_empty(), InvalidInput, "the model has no such place for a fault");
        let mut report = Report::default();
        for (number, &(site, kind)) in (0..self.faults).zip(pairs.iter().cycle()) {
            let mut rng = Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ number);
            let (tally, place) = drill.try_fault(site, Damage::new(kind, &mut rng), &mut rng);
            report.tallies.entry((site, kind)).or_default().add(&tally);
            report.misses.extend(
                (tally.silently_wrong > 0)
                    .then(|| format!("fault {number}: {} in {place}", kind.name())),
            );
            progress(number + 1);
        }
        Ok(report)
    }
}

fn parts_of(site: Site, ledger: &mut Ledger) -> Vec<&mut [u8]> {
    if site == Site::Weights { ledger.weights_mut() } else { ledger.state_mut() }
}

impl Drill<'_> {
    fn has_room(&self, site: Site) -> bool {
        match site {
            Site::Weights | Site::Checker => self.planner.program.weight_size > 0,
            Site::Activations => self.census.has_outputs(),
            Site::Accumulators => self.census.has_sums(),
        }
    }

    /// The watcher is only a bystander.
    fn unchecked(&self, fault: Option<&Fault>) -> (Result<Vec<Datum>>, Watcher<'_>) {
        let mut watcher = Watcher::new(&self.planner.program, &self.habits);
        let run = |ledger: &Ledger| {
            contain(|| (self.run)(ledger.memory(), &mut Intruder::new(&mut watcher, fault)))
        };
        (self.checker.weights.ledger.read(run), watcher)
    }

    /// The fault strikes once, in the first attempt.
    fn checked(&self, mut fault: Option<&Fault>) -> Result<Vec<Datum>> {
        self.checker.run(self.planner, &mut |weights, guard| {
            (self.run)(weights, &mut Intruder::new(guard, fault.take()))
        })
    }

    /// Also says where it was.
    fn try_fault(&self, site: Site, damage: Damage, rng: &mut Rng) -> (Tally, String) {
        let program = &self.planner.program;
        if let Site::Activations | Site::Accumulators = site {
            let (fault, step) = self.census.pick(site == Site::Accumulators, damage, rng);
            return (
                self.judge(Some(&fault), false),
                format!("the {} of {}", site.name(), program.steps[step]),
            );
        }
        let ledger = &self.checker.weights.ledger;
        let (part, stretch, before) = ledger.write(|ledger| {
            let mut parts = parts_of(site, ledger);
            let (part, at) = pick_by_size(parts.iter().map(|part| part.len()), rng);
            let stretch = at - at % STRETCH..parts[part].len().min(at - at % STRETCH + STRETCH);
            let before = parts[part][stretch.clone()].to_vec();
            damage.apply(&mut parts[part][stretch.clone()], at % STRETCH);
            (part, stretch, before)
        });
        let tally = self.judge(None, site == Site::Checker);
        ledger.write(|ledger| parts_of(site, ledger)[part][stretch].copy_from_slice(&before));
        let name =
            program.weights.get(part).filter(|_| site == Site::Weights).map(|weight| &weight.name);
        (tally, name.map_or("the checker".into(), |name| format!("the weights {name:?}")))
    }

    /// A fault in the checker can harm only the checked run, and any other is tried there only if it
    /// has harmed the plain one.
    fn judge(&self, fault: Option<&Fault>, is_in_checker: bool) -> Tally {
        let mut tally = Tally::default();
        if !is_in_checker {
            let (plain, watcher) = self.unchecked(fault);
            if plain.as_ref().is_ok_and(|outputs| !is_harmful(outputs, &self.right)) {
                return Tally { masked: 1, ..tally };
            }
            // A run that fails is not silent, whatever watches it.
            let is_loud =
                |outputs: &Vec<Datum>| has_non_finite(outputs) && !has_non_finite(&self.right);
            tally.by_nan_check = plain.as_ref().map_or(true, is_loud).into();
            tally.by_rule = (plain.is_err() || watcher.findings.first.is_some()).into();
        }
        match self.checked(fault) {
            Err(_) => tally.refused = 1,
            Ok(outputs) if is_harmful(&outputs, &self.right) => tally.silently_wrong = 1,
            Ok(_) if is_in_checker => tally.masked = 1,
            Ok(_) => tally.caught = 1,
        }
        self.checker.journal.take();
        tally
    }
}
