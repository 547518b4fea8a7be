//! Runs a model under its checks, and recovers from an alarm.
//!
//! The same inputs give the same bits on any core. So an attempt without an alarm is right, and an
//! alarm that two cores raise alike, on sound weights and with the same answer, is false.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Once};

use despina_compiler::{Program, SlotId};
use despina_kernels::cores::{self, Confinement};
use despina_kernels::{Cpu, PerProcess, Shared};
use despina_ops::{Call, Host};
use despina_runtime::{Guard, KernelRun, Planner};
use despina_tensor::{Error, ErrorKind, Result, TensorView, contain, error};

use crate::alarm::{Alarm, Findings};
use crate::ledger::Ledger;
use crate::scrubber::{self, Scrubbed};
use crate::verify::Verifier;
use crate::watch::{Habits, Watcher};
use crate::{
    Check, Incident, Journal, Outcome, Settings, Symptom, WeightMemory, selftest, strikes,
};

const MAX_RECOMPUTATIONS: usize = 5;

/// One try at a run, on these weights and under this guard.
pub type Attempt<'a, T> = dyn FnMut(&[u8], &mut dyn Guard) -> Result<T> + 'a;

pub struct Checker {
    pub(crate) weights: Arc<Scrubbed>,
    /// Only at the level `watch`. What `verify` has passed is right, whatever its size.
    pub(crate) habits: Option<Habits>,
    pub(crate) journal: Arc<Journal>,
    /// A forked child has a scrubber of its own.
    enlisted: PerProcess<Once>,
    /// Whether its faults are put in on purpose, so that no core is to blame and nothing scrubs.
    is_drill: bool,
    /// How often weights have been restored, by any run.
    repairs: AtomicUsize,
}

/// What became of an attempt.
struct Tried<T> {
    result: Result<T>,
    findings: Findings,
    /// That of the outputs, in a recomputation.
    answer: u32,
    /// For the habits to learn.
    values: Vec<(SlotId, f32)>,
}

/// An attempt on one core that has raised an alarm.
struct Accusation {
    core: usize,
    /// The repairs before it. A later one would explain it.
    repairs: usize,
    /// For an alarm of range, its largest value. Other runs move the limits, so it must have differed.
    peak: Option<f32>,
}

impl<T> Tried<T> {
    fn peak(&self) -> f32 {
        self.values.iter().map(|(_, value)| value.min(f32::INFINITY)).fold(0.0, f32::max)
    }

    fn accusation(&self, core: Option<usize>, repairs: usize) -> Option<Accusation> {
        let peak = match self.findings.first?.symptom {
            Symptom::Checksum | Symptom::Repetition => None,
            Symptom::Range => Some(self.peak()),
            _ => return None,
        };
        Some(Accusation { core: core?, repairs, peak })
    }
}

impl Checker {
    /// `memory` has just been filled, and the program's constants must stay readable.
    pub fn new(
        planner: &Planner<Host>,
        level: Check,
        memory: Box<dyn WeightMemory>,
        journal: Arc<Journal>,
    ) -> Result<Self> {
        let mut this = Self::for_drill(planner, level, memory)?;
        (this.journal, this.is_drill) = (journal, false);
        this.enlist();
        Ok(this)
    }

    pub(crate) fn for_drill(
        planner: &Planner<Host>,
        level: Check,
        memory: Box<dyn WeightMemory>,
    ) -> Result<Self> {
        let ledger = Shared::new(Ledger::new(planner, memory, level == Check::Verify)?);
        let habits = || Habits::new(&planner.program, Settings::from_env(drop).rule);
        Ok(Self {
            weights: Arc::new(Scrubbed { ledger, is_suspect: false.into() }),
            habits: (level != Check::Verify).then(habits),
            journal: Arc::default(),
            enlisted: PerProcess::new(),
            is_drill: true,
            repairs: 0.into(),
        })
    }

    fn enlist(&self) {
        if !self.is_drill {
            self.enlisted.get(Once::new).call_once(|| scrubber::enlist(&self.weights));
        }
    }

    /// Does now what the background does every few seconds.
    pub fn scrub(&self) {
        self.weights.scrub();
    }

    /// Gives the right answer or an error.
    pub fn run<T>(&self, planner: &Planner<Host>, attempt: &mut Attempt<T>) -> Result<T> {
        self.enlist();
        if self.weights.is_suspect.load(Relaxed) {
            self.repair_for_scrubber(planner)?;
        }
        let (core, repairs) = (cores::current(), self.repairs.load(SeqCst));
        let first = self.try_once(&planner.program, attempt, false);
        let Some(alarm) = first.findings.first.filter(|_| !is_cancelled(&first.result)) else {
            return self.accept(first);
        };
        // With other threads' help, or after a move, there is no telling who computed what.
        let core = core.filter(|_| planner.target.threads == 1 && core == cores::current());
        let mut incident = incident(&planner.program, alarm);
        let result = match first.findings.has_changed_input {
            true => Err(error!(Corrupted, "{}", incident.describe_alarm())),
            false => {
                self.recover(planner, attempt, (first.accusation(core, repairs), &mut incident))
            }
        };
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupted) {
            incident.outcome = Outcome::Failed;
            // A caller that writes to its own input says nothing about this machine.
            if !first.findings.has_changed_input {
                self.journal.set_failing(true);
            }
        }
        self.journal.add(incident);
        result
    }

    fn try_once<T>(
        &self,
        program: &Program,
        attempt: &mut Attempt<T>,
        notes_answer: bool,
    ) -> Tried<T> {
        self.weights.ledger.read(|ledger| {
            let mut run = |guard: &mut dyn Guard| {
                let mut noting = Noting { guard, answer: notes_answer.then_some(0) };
                (contain(|| attempt(ledger.memory(), &mut noting)), noting.answer.unwrap_or(0))
            };
            match &self.habits {
                Some(habits) => {
                    let mut watcher = Watcher::new(program, habits);
                    let (result, answer) = run(&mut watcher);
                    Tried { result, answer, findings: watcher.findings, values: watcher.values }
                }
                None => {
                    let mut verifier = Verifier::new(program, ledger);
                    let (result, answer) = run(&mut verifier);
                    Tried { result, answer, findings: verifier.findings, values: Vec::new() }
                }
            }
        })
    }

    fn accept<T>(&self, tried: Tried<T>) -> Result<T> {
        if tried.result.is_ok() {
            self.habits.iter().for_each(|habits| habits.learn(&tried.values));
            self.journal.set_failing(false);
        }
        tried.result
    }

    /// Returns the first weight that was damaged, if any was.
    fn repair(&self, planner: &Planner<Host>) -> Result<Option<usize>> {
        let damaged = self.weights.ledger.read(Ledger::damaged);
        let restored = damaged.iter().try_for_each(|&weight| {
            self.weights.ledger.write(|ledger| {
                self.repairs.fetch_add(1, SeqCst);
                ledger.restore(planner, weight)
            })
        });
        self.weights.is_suspect.store(restored.is_err(), Relaxed);
        restored.map(|()| damaged.first().copied()).map_err(|cause| match cause.kind() {
            // The next run may have the memory for it.
            ErrorKind::Busy => cause,
            _ => Error::new(ErrorKind::Corrupted, cause.to_string()),
        })
    }

    fn repair_for_scrubber(&self, planner: &Planner<Host>) -> Result<()> {
        let mut incident =
            incident(&planner.program, Alarm { symptom: Symptom::Weights, step: None });
        match self.repair(planner) {
            Ok(None) => {}
            Ok(Some(weight)) => {
                incident.name.clone_from(&planner.program.weights[weight].name);
                self.journal.add(Incident { outcome: Outcome::Repaired, ..incident });
            }
            Err(error) if error.kind() == ErrorKind::Busy => {}
            Err(error) => {
                self.journal.set_failing(true);
                self.journal.add(Incident { outcome: Outcome::Failed, ..incident });
                return Err(error);
            }
        }
        Ok(())
    }

    fn recover<T>(
        &self,
        planner: &Planner<Host>,
        attempt: &mut Attempt<T>,
        (suspect, incident): (Option<Accusation>, &mut Incident),
    ) -> Result<T> {
        let is_random = planner.program.steps.iter().any(|step| step.op.is_random());
        let order = order_of_cores(suspect.as_ref().map(|suspect| suspect.core));
        let (mut accused, mut doubtful) = (Vec::from_iter(suspect), Vec::new());
        for &core in order.iter().cycle().take(MAX_RECOMPUTATIONS) {
            if self.repair(planner)?.is_some() {
                incident.outcome = Outcome::Repaired;
                doubtful.clear();
            }
            let (pinned, repairs) = (Confinement::pin(core), self.repairs.load(SeqCst));
            let tried = self.try_once(&planner.program, attempt, true);
            let Some(alarm) = tried.findings.first.filter(|_| !is_cancelled(&tried.result)) else {
                drop(pinned);
                self.blame(accused, &tried, incident);
                return self.accept(tried);
            };
            if tried.findings.has_changed_input {
                break;
            }
            let story = (alarm, (!is_random).then_some(tried.answer));
            // With one core, its known answers stand in for a second opinion.
            let confirms = |(other, told): &(Option<usize>, _)| {
                *told == story
                    && (*other != core
                        || (order.len() == 1 && selftest::passes_here(planner.target.isa)))
            };
            if !tried.findings.is_certain && doubtful.iter().any(confirms) {
                if incident.outcome != Outcome::Repaired {
                    incident.outcome = Outcome::FalseAlarm;
                }
                return self.accept(tried);
            }
            doubtful.extend((!tried.findings.is_certain).then_some((core, story)));
            accused.extend(tried.accusation(core, repairs));
        }
        Err(error!(Corrupted, "{}, and no recomputation was sound", incident.describe_alarm()))
    }

    fn blame<T>(&self, accused: Vec<Accusation>, sound: &Tried<T>, incident: &mut Incident) {
        let holds = |Accusation { repairs, peak, .. }: &Accusation| {
            sound.result.is_ok()
                && *repairs == self.repairs.load(SeqCst)
                && peak.is_none_or(|peak| peak > 2.0 * sound.peak())
        };
        for core in BTreeSet::from_iter(accused.into_iter().filter(holds).map(|one| one.core)) {
            incident.core = Some(core);
            incident.has_retired_core = !self.is_drill && strikes::strike(core);
        }
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        // The scrubber may hold the rest for a moment longer.
        self.weights.ledger.write(Ledger::close);
    }
}

/// Each incident starts at another core, so that a bad one among many is met sooner or later.
fn order_of_cores(suspect: Option<usize>) -> Vec<Option<usize>> {
    static INCIDENTS: AtomicUsize = AtomicUsize::new(0);
    let mut order = Vec::from_iter(cores::usable().into_iter().map(Some));
    if order.is_empty() {
        return vec![None];
    }
    let start = INCIDENTS.fetch_add(1, Relaxed) % order.len();
    order.rotate_left(start);
    order.sort_by_key(|&core| core == suspect);
    order
}

fn is_cancelled<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled)
}

fn incident(program: &Program, Alarm { symptom, step }: Alarm) -> Incident {
    let step = step.map(|step| &program.steps[step]);
    let operator = step.map(|step| step.label.clone()).unwrap_or_default();
    let name = step.and_then(|step| Some(step.origins.last()?.name.clone())).unwrap_or_default();
    Incident {
        symptom,
        operator,
        name,
        core: None,
        has_retired_core: false,
        outcome: Outcome::Recomputed,
    }
}

/// Takes a CRC of the outputs on their way out, if `answer` is there to hold it.
struct Noting<'a> {
    guard: &'a mut dyn Guard,
    answer: Option<u32>,
}

impl Guard for Noting<'_> {
    fn take(&mut self, cpu: &Cpu, slot: SlotId, input: TensorView) {
        self.guard.take(cpu, slot, input);
    }

    fn run(&mut self, step: usize, kernel: &KernelRun, call: Call) -> Result<()> {
        self.guard.run(step, kernel, call)
    }

    fn give(&mut self, cpu: &Cpu, slot: SlotId, output: &[u8]) {
        self.answer = self.answer.map(|before| crc32c::crc32c_append(before, output));
        self.guard.give(cpu, slot, output);
    }
}
